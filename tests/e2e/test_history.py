"""What history keeps, for how long, and under which numbers."""

import ctypes
import json
import os
import time

import pytest
from backup_fixtures import with_clock
from support import KIB, MIB, random_bytes, wait_until


def save_many(path, count):
    for number in range(count):
        path.write_text(f"bad {number}")


def test_a_file_that_stood_survives_a_loop_of_saves(eb, mount):
    top = mount()
    (top / "f").write_text("good")
    time.sleep(3)
    save_many(top / "f", 1500)
    assert len(eb.generations("f")) == 1000
    eb("gc")
    numbers = eb.generations("f")
    assert (len(numbers), numbers[:10], numbers[-1]) == (1000, list(range(1501, 1491, -1)), 1)
    assert eb.json("df")["generations"] == 1000
    assert (top / ".history/f/1").read_text() == "good"
    eb("rollback", "f", 1)
    assert eb.get("f") == b"good"


@pytest.mark.parametrize("retention", [["--keep-for", "7d"], ["--keep", 300]])
def test_a_save_writes_no_more_for_a_long_history(eb, etcd, mount, retention):
    def bytes_written_by_a_save():
        before = etcd.revision()
        (top / "f").write_text(f"at {before}")
        items = json.loads(etcd.ctl("get", "--prefix", "-w", "json", eb.prefix))["kvs"]
        new = [item for item in items if item["mod_revision"] > before and "value" in item]
        return sum(len(item["value"]) for item in new)

    eb("ns", "create", "default", *retention)
    top = mount()
    (top / "f").write_text("first")
    short = bytes_written_by_a_save()
    save_many(top / "f", 400)
    assert bytes_written_by_a_save() < 1.5 * short
    assert len(eb.generations("f")) == (300 if "--keep" in retention else 403)


def test_equal_bytes_in_a_row_count_once_and_keep_their_numbers(eb):
    for content in (b"one", b"two", b"two", b"two", b"one"):
        eb.put("f", content)
    assert eb.generations("f") == [5, 4, 1]
    assert [eb.get("f", "--generation", n) for n in (1, 2, 3, 4)] == [b"one", *[b"two"] * 3]


def test_history_beyond_ten_goes_when_its_period_ends(eb):
    for number in range(14):
        eb.put("f", b"%d" % number)
    eb("gc")
    assert len(eb.generations("f")) == 14
    eb("ns", "set", "--keep-for", "1s")
    # Midnight may fall among the saves, and then the day's last one stays too.
    wait_until(lambda: eb("gc") and len(eb.generations("f")) <= 11)
    assert eb.generations("f")[:10] == list(range(14, 4, -1))


def test_keep_alone_is_exact_and_keep_for_ends_that(eb):
    def retention():
        (found,) = eb.json("ns", "ls")
        return found["keep"], found["keep_for_seconds"], found["keep_removed_seconds"] // 86400

    eb("ns", "create", "default")
    assert retention() == (10, 7 * 86400, 90)
    eb("ns", "set", "--keep", 3)
    assert retention() == (3, None, 90)
    for _ in range(6):
        eb.put("f", b"the same")
    assert eb.generations("f") == [6, 5, 4]
    eb("ns", "set", "--keep-for", "365d")
    assert retention() == (10, 365 * 86400, 365)
    eb("ns", "set", "--keep-for", "1h", "--keep", 2)
    assert retention() == (2, 3600, 90)
    assert "--keep-for" in eb.fails(2, "ns", "set", "--keep", "365d")


@pytest.mark.parametrize("shift", ["+365d", "-365d"])
def test_a_host_with_a_wrong_clock_destroys_no_history(eb, shift):
    wrong = with_clock(eb, shift)
    for number in range(12):
        eb.put("f", b"%d" % number)
    eb.put("removed", b"here")
    eb.put("removed there", b"there")
    eb("rm", "removed")
    wrong("rm", "removed there")
    for _ in range(2):
        eb("gc")
        wrong("gc")
    assert len(eb.generations("f")) == 12
    assert eb.get("removed", "--generation", 1) == b"here"
    assert eb.get("removed there", "--generation", 1) == b"there"


@pytest.mark.parametrize(
    "loss", [["rm", "--purge", "d/e/f"], ["rm", "-r", "--purge", "d"], ["rm", "-r", "d"]], ids=" ".join
)
def test_a_name_does_not_use_a_number_again(eb, etcd, loss):
    eb("ns", "create", "default", "--keep-removed", "0s")
    eb.put("d/e/f", b"the first file")
    eb(*loss)
    eb("gc")
    eb.fails(3, "history", "d/e/f")
    assert not [key for key in etcd.keys(eb.prefix) if key.endswith("/f")]
    eb.put("d/e/f", b"another file")
    eb.fails(4, "put", "--if-generation", 1, "-", "d/e/f", input=b"stale")
    assert eb.generations("d/e/f") == [2]


def test_under_a_limit_the_shortest_lived_go_before_a_save_is_refused(eb):
    eb("ns", "create", "default", "--limit", "4MiB")
    good = random_bytes(200 * KIB)
    eb.put("f", good)
    time.sleep(3)
    for seed in range(1, 40):
        eb.put("f", random_bytes(200 * KIB, seed))
    assert 10 < len(eb.generations("f")) < 21
    assert eb.get("f", "--generation", 1) == good

    eb("put", "-", "large", input=random_bytes(5 * MIB, 99), status=5)
    assert eb.generations("f") == list(range(40, 30, -1))


@pytest.mark.each_etcd
def test_on_a_shared_cluster_history_gives_way_before_it_is_full(offline, make_etcd):
    etcd = make_etcd(flags=[f"--quota-backend-bytes={32 * MIB}"])
    eb = offline.on(etcd)
    for seed in range(50):
        eb.put("f", random_bytes(700 * KIB, seed))
        if seed % 2 == 0:
            etcd.ctl("compact", "--physical", etcd.revision())
    assert 15 < len(eb.generations("f")) < 35


def exchange(a, b):
    libc = ctypes.CDLL(None, use_errno=True)
    assert libc.renameat2(-100, os.fsencode(a), -100, os.fsencode(b), 2) == 0, ctypes.get_errno()


RENEWALS = {
    "exchange": lambda top: (exchange(top / "new", top / "d"), top.sh("rm -r new")),
    "move aside": lambda top: top.sh("mv d old; mv new d; rm -r old"),
    "remove": lambda top: top.sh("rm -r d; mv new d"),
}


@pytest.mark.parametrize("renewal", RENEWALS)
def test_a_renewed_directory_keeps_every_version_at_its_path(eb, mount, renewal):
    top = mount()
    top.sh("mkdir -p d/sub; echo 1 > d/key; echo 1 > d/sub/key; echo 1 > d/dropped")
    for version in range(2, 6):
        top.sh('mkdir -p new/sub; echo "$1" > new/key; echo "$1" > new/sub/key', version)
        RENEWALS[renewal](top)
    for path in ("d/key", "d/sub/key"):
        numbers = eb.generations(path)
        assert [eb.get(path, "--generation", n) for n in numbers] == [b"%d\n" % n for n in range(5, 0, -1)]
        assert (top / path).read_text() == "5\n"
    assert eb.get("d/dropped", "--generation", 1) == b"1\n"
    eb("gc")
    eb("verify")


def test_a_directory_with_a_history_of_its_own_keeps_it_at_a_used_name(eb):
    for path, content in (("d/f", b"old"), ("project/f", b"one"), ("project/f", b"two")):
        eb.put(path, content)
    eb("rm", "-r", "d")
    eb("mv", "project", "d")
    assert [eb.get("d/f", "--generation", n) for n in eb.generations("d/f")] == [b"two", b"one"]


def test_a_temporary_leaves_the_history_of_earlier_files_of_its_name(eb, mount):
    top = mount()
    top.sh("echo a > f; echo 1 > t; echo 2 > t; rm t; : > t; echo b > t; mv t f")
    assert [eb.get("t", "--generation", n) for n in eb.generations("t")] == [b"2\n", b"1\n"]
    eb("verify")
