"""-A, for df, gc, verify, locks and backup status."""

import json

import pytest
from support import KIB, random_bytes, wait_until

KEYS = ["--key-file", "one.key", "--other-key-file", "two.key"]
COMMANDS = ["df", "gc", "verify", "locks", "backup status"]


@pytest.fixture
def several(eb):
    """The plain namespaces a and b, and one and two under a key each."""
    for name in ("one", "two"):
        eb("keygen", f"{name}.key")
        eb("ns", "create", name, "--encrypt", "--key-file", f"{name}.key")
        eb.put("f", name.encode(), "-n", name, "--key-file", f"{name}.key")
    eb.put("f", b"x", "-n", "a")
    eb.put("f", random_bytes(20 * KIB), "-n", "b")
    return eb


def field(items, name):
    return {item["namespace"]: item.get(name) for item in items}


def rows(result):
    return [line.split() for line in result.text.splitlines()]


def test_df_has_an_item_and_a_row_for_each(several):
    items = several.json("df", "-A", *KEYS)
    assert field(items, "logical_bytes") == {"a": 1, "b": 20 * KIB, "one": 3, "two": 3}
    assert set(items[0]) == {*several.json("df", "-n", "a"), "problem"}
    assert [row[:2] for row in rows(several("df", "--all-namespaces", *KEYS))] == [
        ["NAMESPACE", "FILES"],
        *([name, "1"] for name in ("a", "b", "one", "two")),
    ]


def test_one_that_cannot_be_opened_fails_the_command_and_stops_no_other(several, etcd):
    for command in COMMANDS:
        result = several(*command.split(), "-A", "--json", "--key-file", "one.key", status=1)
        problems = field(json.loads(result.stdout), "problem")
        assert list(problems) == ["a", "b", "one", "two"] and "key" in problems["two"]
        assert f"etcdblob: namespace two: {problems['two']}" in result.stderr
        assert command == "backup status" or not any(problems[name] for name in ("a", "b", "one"))

    etcd.ctl("put", f"{several.prefix}/b/meta/settings", "rubbish")
    assert field(several.json("df", "-A", status=6), "files") == {"a": 1, "b": None, "one": None, "two": None}


def test_gc_collects_in_each_and_compacts_once(offline, make_etcd):
    eb = offline.on(make_etcd())
    for name in ("a", "b"):
        eb.put("f", random_bytes(20 * KIB), "-n", name)
        eb.put("g", b"stays", "-n", name)
        eb("rm", "--purge", "f", "-n", name)
    garbage = field(eb.json("gc", "-A", "--dry-run"), "deleted_bytes")
    assert garbage == field(eb.json("df", "-A"), "reclaimable_bytes")
    result = eb("gc", "-A", "--compact", "--json")
    assert field(json.loads(result.stdout), "deleted_bytes") == garbage
    assert field(json.loads(result.stdout), "compacted") == {"a": True, "b": True}
    assert result.stderr.count("compacting") == 1
    assert all(size < KIB for size in field(eb.json("df", "-A"), "stored_bytes").values())
    assert [row[0] for row in rows(eb("gc", "-A"))] == ["NAMESPACE", "a", "b"]


def test_verify_exits_with_6_for_damage_in_any(several, etcd):
    several("verify", "-A", *KEYS)
    etcd.ctl("put", etcd.keys(f"{several.prefix}/two/data/")[0], "rubbish")
    result = several("verify", "-A", "--key-file", "two.key", status=6)
    assert {row[0]: row[-1] for row in rows(result)[1:]} == {"a": "0", "b": "0", "two": "1"}
    assert "namespace two: f is damaged" in result.stderr


def test_locks_are_listed_by_namespace(several):
    assert several("locks", "-A", *KEYS).stderr == "No locks are held.\n"
    holder = several.start("lock", "-n", "b", "f", "--", "sleep", "600")
    wait_until(lambda: several.json("locks", "-n", "b"))
    locks = field(several.json("locks", "-A", *KEYS), "locks")
    assert [lock["path"] for lock in locks.pop("b")] == ["f"] and locks == {"a": [], "one": [], "two": []}
    assert [row[:2] for row in rows(several("locks", "-A", *KEYS))] == [["NAMESPACE", "PATH"], ["b", "f"]]
    holder.terminate()
    holder.wait()


def test_backup_status_passes_only_if_each_has_a_backup(eb):
    assert eb.json("backup", "status", "-A", status=1) == eb.json("df", "-A") == []
    for name in ("a", "b"):
        eb.put("f", b"x", "-n", name)
    eb("backup", "save", "-n", "a", "--dir", ".")
    assert field(eb.json("backup", "status", "-A", status=1), "state") == {"a": "ok", "b": "none"}
    eb("backup", "save", "-n", "b", "--dir", ".")
    assert [row[:2] for row in rows(eb("backup", "status", "-A"))[1:]] == [["a", "ok"], ["b", "ok"]]
    assert eb("backup", "status", "-A", "--max-age=1ms", status=1).stderr.count("overdue") == 2


def test_what_does_not_go_with_it_is_refused(offline):
    assert "--namespace" in offline.fails(2, "df", "-A", "-n", "a")
    assert "PATH" in offline.fails(2, "verify", "-A", "f")
    assert "absent.key" in offline("gc", "-A", "--other-key-file", "absent.key", status=None).stderr
