"""Holds, by the command line and on a mount."""

import errno
import os
import time

import pytest

from support import random_bytes, wait_until


def holds(eb):
    return {item["path"]: [h["path"] for h in item["holders"]] for item in eb.json("hold", "ls")}


def names(eb, *words):
    return [item["name"] for item in eb.json("ls", *words)]


def make(eb, *paths):
    for path in paths:
        eb.put(path, path.encode())


@pytest.fixture
def held(eb):
    make(eb, "key", "app")
    eb("hold", "add", "key", "--for", "app")


def test_a_held_file_is_marked_and_goes_with_its_last_hold(eb, held, etcd):
    make(eb, "dir/db")
    eb("hold", "add", "key", "--for", "dir/db", "--for", "app")
    eb.put("key", b"rotated")
    assert "held for app, dir/db; it is marked" in eb.fails(4, "rm", "key")
    assert eb.get("key") == b"rotated"
    assert eb.json("stat", "key")["pending_deletion"]["purge"] is False
    assert [need["path"] for need in eb.json("stat", "app")["needs"]] == ["key"]
    for shown in (eb("stat", "key").text, eb("hold", "ls").text):
        assert "dir/db" in shown and "pending since" in shown

    eb("hold", "rm", "key", "--for", "app")
    assert holds(eb) == {"key": ["dir/db"]}
    eb("rm", "dir/db")
    assert names(eb) == ["app", "dir"]
    assert etcd.keys(f"{eb.prefix}/default/meta/tie/") == []

    eb("rollback", "key", 2)
    eb("agent", "--once")
    assert eb.get("key") == b"rotated"


def test_a_deletion_can_be_taken_back(eb, held):
    make(eb, "new")
    eb.fails(4, "rm", "key")
    assert "hold keep" in eb.fails(4, "hold", "add", "key", "--for", "new")
    eb("hold", "keep", "key")
    eb.fails(3, "hold", "keep", "key")
    eb("rm", "app")
    assert names(eb) == ["key", "new"] and holds(eb) == {}


@pytest.mark.parametrize(
    "save",
    [
        "echo new > key",
        "echo new > tmp; mv tmp key",
        "mv key key~; echo new > key",
    ],
)
def test_a_save_ends_a_pending_deletion(eb, held, a, save):
    eb.fails(4, "rm", "--purge", "key")
    a.sh(save)
    assert eb.json("stat", "key")["pending_deletion"] is None
    eb("rm", "app")
    eb("agent", "--once")
    assert eb.get("key") == b"new\n" and eb.get("key", "--generation", 1) == b"key"


def test_bad_holds_are_refused(eb, held):
    make(eb, "d/top")
    eb("hold", "add", "app", "--for", "d/top")
    assert "cycle" in eb.fails(4, "hold", "add", "d/top", "--for", "key")
    assert "itself" in eb.fails(2, "hold", "add", "key", "--for", "./key")
    assert "--for" in eb.fails(2, "hold", "add", "key")
    assert "only files" in eb.fails(2, "hold", "add", "d", "--for", "key")
    eb.fails(2, "hold", "add", "key", "--for", "/")
    eb.fails(3, "hold", "add", "key", "--for", "nothing")
    eb.fails(3, "hold", "add", "nothing", "--for", "app")
    eb.fails(3, "hold", "rm", "key", "--for", "d/top")
    assert holds(eb) == {"key": ["app"], "app": ["d/top"]}


def test_a_directory_cannot_hold_what_must_go_before_it(eb):
    make(eb, "d/e/key", "other/key", "outside")
    assert "cycle" in eb.fails(4, "hold", "add", "d/e/key", "--for", "d")
    eb("hold", "add", "other/key", "--for", "d")
    assert "cycle" in eb.fails(4, "hold", "add", "d/e/key", "--for", "other")
    eb("hold", "add", "outside", "--for", "other")
    eb("rm", "-r", "d")
    eb("rm", "-r", "other")
    assert holds(eb) == {} and names(eb) == ["outside"]


def test_verify_finds_damaged_holds(eb, held, etcd):
    by, needs = sorted(etcd.keys(f"{eb.prefix}/default/meta/tie/"), key=lambda key: "/for/" in key)
    eb("verify")
    etcd.delete(needs)
    assert "only one of its two files" in eb("verify", status=6).text
    etcd.put(by, b"junk")
    assert "unreadable" in eb("verify", status=6).text
    eb("hold", "rm", "key", "--for", "app")
    eb("verify")


def test_a_hold_between_the_longest_names_is_backed_up(eb):
    key, app = "k" * 255, "a" * 255
    make(eb, key, app)
    eb("hold", "add", key, "--for", app)
    eb("backup", "save", "--file", "b.ebk")
    eb("-n", "copy", "backup", "restore", "--file", "b.ebk")
    assert holds(eb.with_env(ETCDBLOB_NAMESPACE="copy")) == {key: [app]}


def test_holds_follow_renames(eb, held):
    make(eb, "fresh")
    eb("mv", "fresh", "key")
    eb.fails(4, "rm", "key")
    eb("mv", "key", "d/key2")
    eb("mv", "app", "app2")
    eb("mv", "d", "e")
    assert holds(eb) == {"e/key2": ["app2"]}
    eb("rm", "app2")
    assert names(eb, "e") == []


def test_removing_a_tree_leaves_only_what_outsiders_hold(eb):
    make(eb, "t/a/inner", "t/b/shared", "t/z/app", "outside")
    eb("hold", "add", "t/a/inner", "--for", "t/z")
    eb("hold", "add", "t/b/shared", "--for", "outside")
    assert "shared: held for outside" in eb.fails(4, "rm", "-r", "t")
    assert names(eb, "t") == ["b"] and eb.get("t/b/shared") == b"t/b/shared"
    eb("rm", "-r", "t", "outside")
    assert names(eb) == []


def test_purging_works_when_etcd_is_full(offline, make_etcd):
    etcd = make_etcd(flags=["--quota-backend-bytes=2000000"])
    eb = offline.on(etcd)
    make(eb, "key", "app", "db")
    eb("hold", "add", "key", "--for", "app", "--for", "db")
    eb.fails(4, "rm", "--purge", "key")

    def fill():
        etcd.ctl("put", "filler", input=random_bytes(900_000), check=False)
        return b"NOSPACE" in etcd.ctl("alarm", "list")

    wait_until(fill)
    eb("hold", "rm", "key", "--for", "db")
    eb("rm", "--purge", "app")
    assert names(eb) == ["db"]
    eb.fails(3, "history", "key")


def test_holds_are_sealed_in_an_encrypted_namespace(eb, etcd):
    eb("keygen", "k")
    eb = eb.with_env(ETCDBLOB_KEY_FILE="k")
    make(eb, "key", "app")
    eb("hold", "add", "key", "--for", "app")
    author = eb.json("stat", "key")["holders"][0]["author"].encode()
    ties = etcd.values(f"{eb.prefix}/default/meta/tie/")
    assert len(ties) == 2 and not any(author in value for value in ties.values())


def test_on_a_mount_saves_keep_holds_and_unlink_is_refused(eb, held, a):
    with pytest.raises(OSError) as refusal:
        os.unlink(a / "key")
    assert refusal.value.errno == errno.EBUSY
    assert eb.json("stat", "key")["pending_deletion"] is None
    a.sh("ln -s app link; ! mv link key; rm link")

    eb.fails(4, "rm", "key")
    saves = ['echo 1 > "$1"', 'sed -i s/1/2/ "$1"', 'mv "$1" old; echo 3 > "$1"; rm old']
    for save in saves:
        a.sh(save, "key")
        a.sh(save, "app")
    a.sh("rm app")
    eb("agent", "--once")
    assert eb.json("stat", "key")["holders"][0]["state"] == "awaited"
    a.sh("echo 4 > app")
    eb("agent", "--once")
    assert holds(eb) == {"key": ["app"]} and eb.get("key") == b"3\n"


def test_a_collection_in_the_middle_of_a_save_ends_no_hold(eb, held, a):
    eb("ns", "set", "default", "--keep-removed", "0s")
    eb.fails(4, "rm", "key")
    start = time.monotonic()
    a.sh("rm app")
    eb("gc")
    eb("agent", "--once")
    if time.monotonic() - start < 10:  # after that the holder is rightly taken for gone
        assert holds(eb) == {"key": ["app"]}


def test_what_leaves_a_mount_and_stays_away_is_settled(eb, a, mount, agent):
    """One wait for the grace period serves holds and sync, with an agent and without."""
    for namespace in ("default", "unattended"):
        make(eb.with_env(ETCDBLOB_NAMESPACE=namespace), "key", "app")
        eb("-n", namespace, "hold", "add", "key", "--for", "app")
        eb.fails(4, "-n", namespace, "rm", "key")
    make(eb, "kept", "user", "source", "d/source", "marked", "brief")
    eb("hold", "add", "kept", "--for", "user")
    eb("hold", "add", "marked", "--for", "brief")
    eb.fails(4, "rm", "--purge", "marked")
    for path in ("source", "d/source"):
        eb("sync", "set", path, "--all-namespaces")
    running = agent("-n", "default")
    mount("-n", "unattended").sh("rm app")
    a.sh("rm app source; mv user user2; mv kept kept2")
    a.sh("mv d e; mv marked saved; echo new > saved; rm brief")
    wait_until(lambda: holds(eb) == {"kept2": ["user2"]})
    assert names(eb) == ["e", "kept2", "saved", "user2"]
    wait_until(lambda: names(eb, "-n", "unattended", "d") == [])
    wait_until(lambda: "source" not in names(eb, "-n", "unattended"))
    running.stop()
    assert names(eb, "-n", "unattended") == ["d", "key"]
    eb("agent", "--once")
    assert names(eb, "-n", "unattended") == ["d"]
