"""We never raise etcd's space alarm, and we keep working when someone else has."""

import errno
import fcntl
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import KIB, MIB, PATIENCE, random_bytes

pytestmark = pytest.mark.each_etcd


def small_etcd(make_etcd, mebibytes):
    return make_etcd(flags=[f"--quota-backend-bytes={mebibytes * MIB}"])


def follow_advice(eb, message):
    """Runs the gc command that the message recommends, word for word."""
    (command,) = re.findall(r"'etcdblob (gc[^']*)'", message)
    return eb(*shlex.split(command))


def test_four_writers_fill_a_cluster_without_harming_it(offline, make_etcd):
    etcd = small_etcd(make_etcd, 256)
    eb = offline.on(etcd)
    size = 8 * MIB

    def fill(writer):
        for count in range(256 * MIB // size):
            content = random_bytes(size, 100 * writer + count)
            result = eb("put", "-", f"w{writer}/{count}", input=content, status=None)
            if result.status != 0:
                assert result.status == 5, result.stderr
                return count * size, result.stderr
        raise AssertionError("never refused")

    eb("ns", "create", "default")
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(fill, range(4)))

    saved = sum(total for total, _ in outcomes)
    print(f"saved {saved // MIB} MiB; {eb.json('df')['cluster']}")
    assert saved > 128 * MIB
    assert etcd.ctl("alarm", "list") == b""
    etcd.put("/neighbour", random_bytes(MIB))
    eb("verify")

    eb("rm", "-r", "--purge", "w0")
    eb("rm", "-r", "--purge", "w1")
    assert "cluster-wide" in follow_advice(eb, outcomes[0][1]).stderr
    eb.put("again", random_bytes(4 * size, 1000))
    assert etcd.ctl("alarm", "list") == b""


def test_a_stream_of_small_saves_stops_short_of_the_alarm(offline, make_etcd):
    etcd = small_etcd(make_etcd, 32)
    eb = offline.on(etcd)
    eb.put("ballast", random_bytes(20 * MIB, 999))
    for count in range(200):
        result = eb("put", "-", "f", input=random_bytes(120 * KIB, count), status=None)
        if result.status != 0:
            break
    assert (result.status, etcd.ctl("alarm", "list")) == (5, b"")

    # Someone else's compaction is enough, with no write after it.
    eb("rm", "--purge", "ballast")
    etcd.ctl("compact", "--physical", etcd.revision())
    eb.put("f", random_bytes(120 * KIB, 1000))


def test_renames_and_locks_stop_short_of_the_alarm_and_removal_still_works(offline, make_etcd, mount):
    def repeat_until_refused(step):
        with pytest.raises(OSError) as refusal:
            for count in range(100_000):
                step(count)
        assert refusal.value.errno in (errno.ENOSPC, errno.ENOLCK)
        assert etcd.ctl("alarm", "list") == b""

    etcd = small_etcd(make_etcd, 8)
    eb = offline.on(etcd)
    names = [letter * 250 for letter in "ab"]
    eb.put("ballast", random_bytes(5 * MIB))
    top = mount(runner=eb)
    top.sh("mkdir d; touch d/{1..50} locked $1", names[0])
    repeat_until_refused(lambda count: os.rename(top / names[count % 2], top / names[1 - count % 2]))
    with open(top / "locked") as file:
        repeat_until_refused(lambda count: fcntl.flock(file, (fcntl.LOCK_EX, fcntl.LOCK_UN)[count % 2]))

    top.sh("rm -r d")
    eb("rm", "--purge", "ballast")
    assert etcd.ctl("alarm", "list") == b""
    eb("gc", "--compact", "--defrag")
    eb.put("again", random_bytes(MIB))


def raise_alarm(etcd):
    for _ in range(100):
        etcd.ctl("put", "/neighbour", input=random_bytes(MIB), check=False)
        if b"NOSPACE" in etcd.ctl("alarm", "list"):
            return
    raise AssertionError("etcd raised no alarm")


def test_under_a_foreign_alarm_we_read_mount_purge_collect_and_advise(offline, make_etcd, mount):
    etcd = small_etcd(make_etcd, 16)
    eb = offline.on(etcd)
    kept = random_bytes(2 * MIB, 1)
    eb.put("kept", kept)
    eb.put("d/doomed", random_bytes(MIB, 2))
    eb.put("purged", b"purged")
    eb.put("removed", b"removed")
    raise_alarm(etcd)

    assert eb.get("kept") == kept
    cat = subprocess.run(["cat", mount(runner=eb) / "kept"], capture_output=True, timeout=PATIENCE)
    assert cat.stdout == kept
    eb("verify")
    assert eb.json("df")["cluster"]["alarm"]
    eb("rm", "-r", "--purge", "d", "purged")
    eb("rm", "removed")
    assert not eb.json("history", "removed")[0]["current"]
    assert eb.json("gc")["deleted_bytes"] > MIB

    refusals = [
        eb.fails(5, "put", "-", "new", input=b"small"),
        eb.fails(5, "put", "-", "new", input=random_bytes(3 * MIB)),
        eb.fails(5, "mv", "kept", "moved"),
    ]
    assert all("gc --compact --defrag" in refusal for refusal in refusals), refusals
    assert "lifted its space alarm" in follow_advice(eb, refusals[0]).text
    eb.put("new", random_bytes(3 * MIB))
    assert eb.json("put", "-", "purged", input=b"another")["generation"] == 2
    eb("gc")
    assert [item["name"] for item in eb.json("ls", "--removed")] == ["removed"]
    eb("rollback", "removed", 1)
    eb("verify")
    etcd.put("/neighbour", b"again")
    assert etcd.ctl("alarm", "list") == b""


def test_the_alarm_stays_while_the_cluster_is_really_full(offline, make_etcd):
    etcd = make_etcd()
    eb = offline.on(etcd)
    eb.put("f", random_bytes(5 * MIB))
    etcd.flags = [f"--quota-backend-bytes={4 * MIB}"]
    etcd.restart()
    raise_alarm(etcd)
    assert "still full" in eb("gc", "--compact", "--defrag", status=5).stderr
    assert b"NOSPACE" in etcd.ctl("alarm", "list")
