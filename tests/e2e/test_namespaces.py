"""ns create, ls, set, label and rm."""

from support import MIB, random_bytes


def settings(eb, name):
    (item,) = eb.json("ns", "ls", name)
    return item


def test_create_and_list(eb):
    assert eb.json("ns", "ls") == []
    eb("ns", "create", "web", "--keep=3", "--codec=gzip", "--label=a=1", "--label", "b=")
    eb.put("f", b"x")
    eb.fails(4, "ns", "create", "web")
    assert [
        (item["name"], item["codec"], item["keep"], item["encrypted"], item["labels"])
        for item in eb.json("ns", "ls")
    ] == [("default", "zstd", 10, False, {}), ("web", "gzip", 3, False, {"a": "1", "b": ""})]
    assert eb("ns").text.splitlines()[2].split() == ["web", "gzip", "3", "-", "90d", "-", "no", "a=1,b="]


def test_namespaces_are_apart_and_stay_under_the_prefix(offline, make_etcd):
    etcd = make_etcd()
    eb = offline.on(etcd).with_env(ETCDBLOB_PREFIX=None)
    eb.put("f", b"one", "-n", "a")
    eb.put("f", b"two", "-n", "ab")
    eb("ns", "rm", "a", "--force")
    assert eb.get("f", "-n", "ab") == b"two"
    assert {key[: len("/etcdblob/ab/")] for key in etcd.keys("/etcdblob/a")} == {"/etcdblob/ab/"}
    assert [key for key in etcd.keys("") if not key.startswith("/etcdblob/ab/")] == ["/etcdblob/.names/ab"]


def test_reading_makes_no_namespace(eb, etcd):
    for line in ("get f", "stat f", "history f", "rm f", "mv a b", "rollback f 1", "ns ls x"):
        assert "namespace" in eb.fails(3, *line.split())
    assert etcd.keys(eb.prefix) == []


def test_set_changes_only_what_is_given(eb):
    eb("ns", "create", "default", "--keep-removed", "7d")
    eb("ns", "set", "--keep", "2")
    for _ in range(4):
        eb.put("f", b"x")
    assert eb.generations("f") == [4, 3]
    assert settings(eb, "default")["keep_removed_seconds"] == 7 * 86400
    eb.fails(3, "ns", "set", "absent", "--keep", "2")


def test_a_limit_refuses_saves_until_it_is_lifted(eb, tmp_path):
    (tmp_path / "source").write_bytes(random_bytes(4 * MIB))
    eb("ns", "create", "default", "--limit", "1MiB")
    eb.fails(5, "put", "source", "dir/f")
    assert eb.json("ls") == []
    eb("ns", "set", "--limit", "none")
    eb("put", "source", "dir/f")


def test_labels_change_all_at_once_or_not_at_all(eb):
    eb("ns", "create", "web")
    eb("ns", "label", "web", "env=dev", "example.com/tier=front")
    eb("ns", "label", "web", "env=prod", "example.com/tier-", "absent-")
    eb.fails(2, "ns", "label", "web", "env=dev", "bad key=x")
    assert settings(eb, "web")["labels"] == {"env": "prod"}


def test_rm_needs_force_for_files(eb, etcd):
    eb.put("f", b"x")
    assert "--force" in eb.fails(1, "ns", "rm", "default")
    assert eb.get("f") == b"x"
    eb("ns", "rm", "default", "--force")
    assert etcd.keys(eb.prefix) == []
    eb.fails(3, "ns", "rm", "default")


def test_a_damaged_namespace_does_not_hide_the_rest(eb, etcd):
    eb("ns", "create", "bad")
    eb("ns", "create", "good")
    etcd.put(f"{eb.prefix}/bad/meta/settings", b"\xff")
    assert [bool(item["problem"]) for item in eb.json("ns", "ls")] == [True, False]
    eb.fails(6, "ls", "-n", "bad")
