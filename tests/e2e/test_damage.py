"""Whichever read meets damage, one save of the right bytes repairs it."""

import errno
import itertools
import json

import pytest
from backup_fixtures import with_clock
from support import MIB, PATIENCE, random_bytes

CONTENT = random_bytes(6 * MIB)


def marks(eb, etcd):
    return etcd.keys(f"{eb.prefix}/default/damaged/")


def save_and_damage(eb, etcd):
    """Spoils every data chunk of a file, and returns how many those are."""
    eb.put("d/f", CONTENT)
    values = etcd.values(f"{eb.prefix}/default/data/")
    keys = [key for key, value in values.items() if len(value) > 8192]
    assert len(keys) > 16  # more than one read fetches
    changes = [f"del {keys[0]}", *(f"put {key} rubbish" for key in keys[1:])]
    etcd.ctl("txn", input="\n".join(["", *changes, "\n\n"]).encode())
    return len(keys)


def assert_a_save_repairs(eb, etcd):
    eb.put("d/f", CONTENT)
    assert eb.get("d/f") == CONTENT
    assert marks(eb, etcd) == []


@pytest.mark.parametrize("line", ["get d/f", "backup save --file b.ebk"])
def test_a_command_marks_all_of_a_file(eb, etcd, line):
    count = save_and_damage(eb, etcd)
    assert "d/f" in eb(*line.split(), status=6).stderr
    assert len(marks(eb, etcd)) == count
    assert_a_save_repairs(eb, etcd)


def test_a_mount_marks_and_names_the_file(eb, etcd, mount):
    save_and_damage(eb, etcd)
    a = mount()
    with open(a / "d/f", "rb") as file, pytest.raises(OSError) as failure:
        file.seek(3 * MIB)
        file.read(1)
    assert failure.value.errno == errno.EIO
    assert "d/f: chunk " in a.log
    (a / "d/f").write_bytes(CONTENT)
    assert eb.get("d/f") == CONTENT


def test_a_save_marks_a_damaged_base(eb, etcd):
    eb.put("f", CONTENT[:20000])
    (key,) = etcd.keys(f"{eb.prefix}/default/data/")
    etcd.put(key, b"rubbish")
    eb.put("f", CONTENT[:20000] + b"more")
    assert marks(eb, etcd) == [key.replace("/data/", "/damaged/")]


def test_a_mark_is_written_once(eb, make_etcd):
    etcd = make_etcd()
    eb = eb.on(etcd)
    eb.put("f", b"1")
    (key,) = etcd.keys(f"{eb.prefix}/default/data/")
    etcd.put(key, b"rubbish")
    eb.fails(6, "get", "f")
    before = etcd.revision_at_rest()
    eb.fails(6, "get", "f")
    assert etcd.revision() == before


def test_marks_count_however_many_there_are(eb, etcd):
    save_and_damage(eb, etcd)
    eb("get", "d/f", status=6)
    area = f"{eb.prefix}/default/damaged/"
    width = len(marks(eb, etcd)[0]) - len(area)
    for first in range(0, 10112, 128):
        puts = "".join(f"put {area}{n:0{width}x} x\n" for n in range(first, first + 128))
        etcd.ctl("txn", input=f"\n{puts}\n\n".encode())
    eb.put("d/f", CONTENT)
    assert eb.get("d/f") == CONTENT
    assert len(marks(eb, etcd)) == 10112


def test_marks_take_no_room_that_a_save_could_not(eb, make_etcd):
    etcd = make_etcd(flags=[f"--quota-backend-bytes={8 * MIB}"])
    eb = eb.on(etcd)
    eb.put("f", b"1")
    (key,) = etcd.keys(f"{eb.prefix}/default/data/")
    etcd.put(key, b"rubbish")
    # The bytes in use go up and down as etcd frees pages, but its file only grows.
    for n in itertools.count():
        size = json.loads(etcd.ctl("endpoint", "status", "-w", "json"))[0]["Status"]["dbSize"]
        if size >= 7 * MIB:
            break
        etcd.put(f"/elsewhere/{n:04}", bytes(MIB // 4 if size < 3 * MIB else MIB // 32))
    eb.fails(5, "put", "-", "g", input=b"2")
    assert "took no mark" in eb.fails(6, "get", "f")
    assert marks(eb, etcd) == [] and etcd.ctl("alarm", "list") == b""


def test_a_reader_who_may_not_write_reports_the_damage(eb, make_etcd):
    etcd = make_etcd()
    eb = eb.on(etcd)
    save_and_damage(eb, etcd)
    for words in (
        "user add root:root",
        "user add reader:pw",
        "role add reader",
        f"role grant-permission --prefix reader read {eb.prefix}/",
        "user grant-role reader reader",
        "auth enable",
    ):
        etcd.ctl(*words.split())
    message = eb("get", "d/f", "--user", "reader:pw", status=6).stderr
    assert "d/f: chunk " in message and "took no mark" in message


def test_agents_scrub_once_a_day_between_them(eb, etcd):
    def scrubs(*hosts):
        agents = [host.start("agent", "--once", "--log-level", "info") for host in hosts]
        logs = "".join(agent.communicate(timeout=PATIENCE)[1].decode() for agent in agents)
        assert [agent.returncode for agent in agents] == [0] * len(hosts), logs
        return logs.count("scrubbed namespace"), logs

    save_and_damage(eb, etcd)
    count, logs = scrubs(eb, eb, eb)
    assert count == 1 and "d/f: chunk " in logs
    assert scrubs(eb)[0] == 0
    assert_a_save_repairs(eb, etcd)
    assert scrubs(eb, eb)[0] == 1  # the repair has outdated the result
    assert scrubs(eb, with_clock(eb, "+365d"), with_clock(eb, "-365d"))[0] == 0

    key = f"{eb.prefix}/default/upkeep/scrub"
    due = int.from_bytes(etcd.values(key)[key], "big")
    etcd.put(key, (due - 24 * 3600).to_bytes(8, "big"))
    count, logs = scrubs(eb, eb)
    assert count == 1 and "no damage" in logs


@pytest.mark.parametrize("command", ["rollback f 1", "rollback f 1 --exact", "undo f"])
def test_no_rollback_to_a_generation_that_is_known_to_be_damaged(eb, etcd, command):
    eb.put("f", b"old")
    (key,) = etcd.keys(f"{eb.prefix}/default/data/")
    eb.put("f", b"good")
    etcd.put(key, b"rubbish")
    eb("verify", status=6)
    assert "generation 1: " in eb.fails(6, *command.split())
    eb.put("f", b"newer")
    eb("rollback", "f", 2)
    assert eb.get("f") == b"good"


def test_only_an_old_damaged_generation_is_purged_alone(eb, etcd):
    area = f"{eb.prefix}/default/data/"
    eb.put("f", b"sound")
    sound = etcd.keys(area)
    for content in b"damaged", b"tagged", b"newest":
        eb.put("f", content)
    eb("tag", "add", "f", "good", "--generation=3")
    for key in set(etcd.keys(area)) - set(sound):
        etcd.put(key, b"rubbish")
    purge = ["rm", "--purge", "f", "--generation"]
    for which, why in (1, "not damaged"), ("good", "has a tag"), (4, "its newest"):
        assert why in eb.fails(4, *purge, which)
    assert "not retained" in eb.fails(3, *purge, 5)
    assert "--purge" in eb.fails(2, "rm", "f", "--generation=2")
    eb.fails(2, *purge, 2, "g")
    eb.fails(2, *purge, "")
    assert "locked" in eb("lock", "f", "--", "env", "-u", "ETCDBLOB_LOCKS", eb.program, *purge, 2, status=4).stderr
    assert eb.generations("f") == [4, 3, 2, 1]
    eb(*purge, 2)
    eb("gc")
    assert eb.generations("f") == [4, 3, 1] and len(etcd.keys(area)) == 3
