"""What was withdrawn stays so: a purge reaches the copies, and a restore hands nothing out."""

import pytest

from support import REPOSITORY, random_bytes, wait_until
from test_format_1 import within
from test_sync import content, namespace

__all__ = ["within"]


def past(eb, path="d/f", name="t"):
    """All that the history of a copy gives away, newest first."""
    if eb("-n", name, "history", path, status=None).status == 3:
        return []
    return [eb.get(path, "-n", name, "--generation", n) for n in eb.generations(path, "-n", name)]


def copy_two_secrets(eb):
    eb.put("d/f", b"first")
    eb("sync", "set", "d/f", "--selector", "wanted")
    eb.put("d/f", b"second")
    eb("agent", "--once")


@pytest.fixture
def copied(eb):
    namespace(eb, "t", "wanted=yes")
    copy_two_secrets(eb)


@pytest.mark.parametrize(
    "steps",
    [
        [],
        ["rm d/f", "agent --once"],
        ["sync unset d/f"],
        ["sync set d/f --selector nobody"],
    ],
    ids=["current", "removed", "unset", "deselected"],
)
def test_a_purge_reaches_the_copies_later(eb, etcd, copied, steps):
    for step in steps:
        eb(*step.split())
    assert past(eb) == [b"second", b"first"]
    eb("rm", "-r", "--purge", "d")
    eb("sync", "status", "--check", status=4)
    assert past(eb) == [b"second", b"first"]
    eb("agent", "--once")
    assert past(eb) == []
    eb("sync", "status", "--check")
    assert not etcd.keys(f"{eb.prefix}/default/meta/note/sync-past/")
    eb("-n", "t", "verify")


def test_a_purge_spares_later_copies_and_the_targets_own_files(eb, etcd):
    eb.put("d/f", b"own", "-n", "t")
    eb("-n", "t", "rm", "d/f")
    eb("ns", "label", "t", "wanted=yes")
    copy_two_secrets(eb)
    eb("rm", "--purge", "d/f")
    eb.put("d/f", b"rotated")
    eb("agent", "--once")
    assert past(eb) == [b"rotated", b"own"]
    revision = etcd.revision_at_rest()
    eb("agent", "--once")
    assert etcd.revision() == revision

    eb("rm", "--purge", "d/f")
    eb("agent", "--once")
    assert past(eb) == [b"own"]
    eb("-n", "t", "verify")
    eb("-n", "t", "rollback", "d/f", 1)
    assert content(eb, "t", "d/f") == b"own"


def test_a_held_copy_is_purged_once_it_is_free(eb, copied):
    eb.put("app", b"", "-n", "t")
    eb("-n", "t", "hold", "add", "d/f", "--for", "app")
    eb("rm", "--purge", "d/f")
    eb("sync", "unset", "d/f")
    assert past(eb) == [b"second"]
    eb("-n", "t", "rm", "app")
    eb("agent", "--once")
    assert past(eb) == []


def test_a_running_agent_notices_the_purge_of_a_removed_source(eb, copied, agent):
    running = agent()
    eb("rm", "d/f")
    wait_until(lambda: content(eb, "t", "d/f") is None)
    eb("rm", "--purge", "d/f")
    wait_until(lambda: eb("-n", "t", "history", "d/f", status=None).status == 3, timeout=30)
    running.stop()


def test_a_purge_in_a_full_cluster_reaches_another(offline, etcd, make_etcd):
    full = make_etcd(flags=["--quota-backend-bytes=2000000"])
    offline.write_config(f"[far]\nendpoints = {etcd.endpoints}\n")
    eb, far = offline.on(full), offline.on(etcd)
    eb.put("f", b"secret")
    eb("sync", "set", "f", "--contexts", "far")
    assert past(far, "f", "default") == [b"secret"]

    def fill():
        full.ctl("put", "filler", input=random_bytes(900_000), check=False)
        return b"NOSPACE" in full.ctl("alarm", "list")

    wait_until(fill)
    eb("rm", "--purge", "f")
    eb("agent", "--once", status=None)
    assert past(far, "f", "default") == []


def paused(eb):
    return {rule["path"]: rule["paused"] for rule in eb.json("sync", "status")}


def test_a_drill_hands_out_nothing_until_it_is_resumed(eb, copied):
    eb.put("g", b"other")
    eb("sync", "set", "g", "--selector", "wanted")
    eb("backup", "save", "--file", "b.ebk")
    for path in ("d/f", "g"):
        eb("sync", "unset", path)
    drill = eb.with_env(ETCDBLOB_NAMESPACE="drill")
    assert "sync resume" in drill("backup", "restore", "--file", "b.ebk").stderr
    eb("agent", "--once")
    assert (content(eb, "t", "d/f"), content(eb, "t", "g")) == (None, None)
    assert "paused" in drill("sync", "status", "--check", status=4).text

    drill.fails(3, "sync", "resume", "nothing")
    drill("sync", "resume", "g")
    assert paused(drill) == {"d/f": True, "g": False}
    assert (content(eb, "t", "d/f"), content(eb, "t", "g")) == (None, b"other")
    drill("sync", "resume")
    assert content(eb, "t", "d/f") == b"second"
    drill("sync", "status", "--check")


def test_a_restore_in_place_without_the_key_leaves_the_copies_alone(eb):
    eb("keygen", "key")
    keyed = eb.with_env(ETCDBLOB_KEY_FILE="key")
    keyed("ns", "create", "t", "--encrypt")
    for path in ("f", "unwanted", "later"):
        keyed.put(path, b"old")
        keyed("sync", "set", path, "--all-namespaces")
        if path == "unwanted":
            keyed("backup", "save", "--file", "b.ebk")
    keyed.put("f", b"new")
    keyed("agent", "--once")
    keyed("ns", "rm", "default", "--force")
    eb("backup", "restore", "--file", "b.ebk")

    def copies():
        return [content(keyed, "t", path) for path in ("f", "unwanted", "later")]

    keyed("sync", "unset", "unwanted")
    keyed("agent", "--once")
    assert copies() == [b"new", None, b"old"] and paused(keyed) == {"f": True}
    keyed("verify")
    keyed("sync", "resume")
    assert copies() == [b"old", None, None]


def test_the_rules_of_the_first_releases_backup_are_paused_too(etcd, within):
    etcd.ctl("del", "--prefix", "/etcdblob/")
    eb = within("plain")
    namespace(eb, "t", "copies=yes")
    eb("backup", "restore", "--file", REPOSITORY / "tests/samples/format-1/plain.backup")
    eb("agent", "--once")
    assert content(eb, "t", "shared") is None and paused(eb) == {"shared": True}
    eb("sync", "resume")
    assert content(eb, "t", "shared") == eb.get("shared")
