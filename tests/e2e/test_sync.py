"""Sync, and the agent that drives it."""

import time

import pytest

from agent_fixtures import Agent
from support import MIB, random_bytes, wait_until


def content(eb, namespace, path="f"):
    result = eb("-n", namespace, "get", path, status=None)
    assert result.status in (0, 3), result.stderr
    return result.stdout if result.status == 0 else None


def arrives(eb, namespace, expected, path="f"):
    wait_until(lambda: content(eb, namespace, path) == expected, f"{path} in {namespace}", 30)


def states(eb, *words):
    return {
        (copy["context"], copy["namespace"]): copy["state"]
        for rule in eb.json("sync", "status", *words)
        for copy in rule["copies"]
    }


def namespace(eb, name, *labels):
    eb("ns", "create", name)
    if labels:
        eb("ns", "label", name, *labels)


@pytest.fixture(scope="module")
def others(make_module_etcd):
    return make_module_etcd(), make_module_etcd()


@pytest.fixture
def east_west(eb, etcd, others):
    east, west = others
    eb.write_config(
        eb.config_file.read_text()
        + f"[east]\nendpoints = {east.endpoints}\n[twin]\nendpoints = {east.endpoints}\n"
        + f"[west]\nendpoints = {west.endpoints}\nnamespace = inbox\ntimeout = 10m\n"
        + f"[here]\nendpoints = {etcd.endpoints}\n"
    )
    return eb.on(east), eb.on(west)


def test_copies_go_where_labels_match_and_record_their_origin(eb, etcd):
    big = random_bytes(2 * MIB)
    eb.put("d/f", b"old")
    eb.put("d/f", big)
    namespace(eb, "prod", "env=prod")
    namespace(eb, "dev", "env=dev")
    eb("sync", "set", "/d//f", "--selector", "env in (prod)")
    assert content(eb, "prod", "d/f") == big and content(eb, "dev", "d/f") is None
    origin = eb.json("-n", "prod", "stat", "d/f")["origin"]
    assert (origin["namespace"], origin["path"], origin["generation"]) == ("default", "d/f", 2)
    assert int(origin["cluster"], 16) != 0

    eb("agent", "--once")
    revision = etcd.revision_at_rest()
    eb("agent", "--once")
    eb("sync", "set", "d/f", "--selector", "env in (prod)")
    eb("sync", "status", "--check")
    assert etcd.revision() == revision

    eb.put("d/f", b"new")
    assert states(eb) == {(None, "prod"): "pending"}
    eb("sync", "status", "--check", status=4)
    eb("sync", "unset", "d/f")
    assert content(eb, "prod", "d/f") is None and eb.get("d/f") == b"new"
    assert eb.json("sync", "status") == []
    assert not [key for key in etcd.keys(eb.prefix) if "note/" in key and "past/" not in key]


@pytest.mark.threads
def test_two_agents_follow_saves_labels_and_new_namespaces(eb, agent):
    eb.put("f", b"1")
    namespace(eb, "m", "env=prod")
    agents = [agent(), agent("-n", "default")]
    eb("sync", "set", "f", "--selector", "env!=dev")
    eb.put("f", b"2")
    arrives(eb, "m", b"2")
    for name in ("a", "m-", "m0", "z"):
        namespace(eb, name)
        arrives(eb, name, b"2")
    eb("ns", "label", "m", "env=dev")
    arrives(eb, "m", None)
    eb("ns", "rm", "z", "--force")
    namespace(eb, "z")
    arrives(eb, "z", b"2")
    assert eb.generations("f", "-n", "z") == [1]

    agents[0].process.kill()
    eb.put("f", b"edited", "-n", "a")
    arrives(eb, "a", b"2")
    eb("rm", "f")
    arrives(eb, "a", None)
    assert eb.json("sync", "status")[0]["source"] == "missing"
    agents[1].stop()


def test_saves_on_a_mount_remove_no_copy_and_edits_are_repaired(eb, mount):
    eb.put("f", b"0\n")
    namespace(eb, "t")
    eb("sync", "set", "f", "--all-namespaces")
    source, target = mount(), mount("-n", "t")
    for away in ("mv f f~", "rm f"):
        source.sh(away)
        eb("agent", "--once")
        assert content(eb, "t") == b"0\n"
        source.sh("echo 0 > f; chmod 640 f")
    for edit in ("echo x >> f", "sed -i s/0/x/ f", "rm f; echo x > f", "rm f", "chmod 666 f"):
        target.sh(edit)
        eb("agent", "--once")
        assert content(eb, "t") == b"0\n"
        assert eb.json("-n", "t", "stat", "f")["mode"] == "0640"


def test_a_directory_that_makes_way_on_a_mount_is_awaited(eb, a):
    eb.put("d/e/f", b"0\n")
    namespace(eb, "t")
    eb("sync", "set", "d/e/f", "--all-namespaces")
    a.sh("mkdir -p new/e; echo 1 > new/e/f")
    for away, back in (("mv d old", "mv new d"), ("mv d older; mkdir -p d/e", "echo 2 > d/e/f")):
        before, start = content(eb, "t", "d/e/f"), time.monotonic()
        a.sh(away)
        eb("agent", "--once")
        if time.monotonic() - start < 10:  # after that it is rightly taken for gone
            assert content(eb, "t", "d/e/f") == before
        a.sh(back)
        eb("agent", "--once")
        assert content(eb, "t", "d/e/f") == eb.get("d/e/f") != before
    eb("mv", "d", "elsewhere")
    eb("agent", "--once")
    assert content(eb, "t", "d/e/f") is None


def test_what_sync_did_not_make_is_a_conflict_until_it_goes(eb, agent):
    for name in ("default", "second", "t"):
        eb.put("f", name.encode(), "-n", name)
    eb("ns", "label", "t", "wanted=yes")
    assert "conflict" in eb("sync", "set", "f", "--selector", "wanted").stderr
    eb("sync", "unset", "f")
    eb("sync", "set", "f", "--selector", "wanted")
    assert states(eb) == {(None, "t"): "conflict"} and content(eb, "t") == b"t"

    running = agent()
    eb("-n", "t", "rm", "f")
    arrives(eb, "t", b"default")
    eb("-n", "second", "sync", "set", "f", "--selector", "wanted")
    assert "a copy of f in namespace default" in eb("-n", "second", "sync", "status").text
    assert "itself a copy" in eb.fails(4, "-n", "t", "sync", "set", "f", "--all-namespaces")
    eb("sync", "unset", "f")
    arrives(eb, "t", b"second")
    running.stop()

    eb("-n", "t", "rm", "f")
    eb.put("f", b"mine", "-n", "t")
    eb("-n", "second", "sync", "unset", "f")
    assert content(eb, "t") == b"mine"


def test_a_file_saved_in_a_copys_renamed_directory_is_not_removed(eb):
    namespace(eb, "t")
    for path in ("d/f", "d/g"):
        eb.put(path, b"source")
        eb("sync", "set", path, "--all-namespaces")
    eb("-n", "t", "mv", "d", "mine")
    eb.put("mine/f", b"my own", "-n", "t")
    eb("agent", "--once")
    found = [content(eb, "t", path) for path in ("d/f", "mine/f", "mine/g")]
    assert found == [b"source", b"my own", None]
    eb.fails(3, "-n", "t", "history", "mine/g")
    eb("sync", "unset", "d/f")
    assert (content(eb, "t", "d/f"), content(eb, "t", "mine/f")) == (None, b"my own")


def test_a_held_copy_stays_until_it_is_free(eb):
    eb.put("f", b"1")
    eb.put("app", b"", "-n", "t")
    eb("sync", "set", "f", "--all-namespaces")
    eb("-n", "t", "hold", "add", "f", "--for", "app")
    assert "held for app" in eb("sync", "unset", "f").stderr
    assert content(eb, "t") == b"1"
    eb("-n", "t", "rm", "app")
    eb("agent", "--once")
    assert content(eb, "t") is None


def test_bad_rules_are_refused_before_any_change(eb, etcd, others, east_west):
    eb.put("d/f", b"1")
    before = [each.revision_at_rest() for each in (etcd, *others)]
    for status, words, message in (
        (2, ["d/f", "--selector", "a in (b"], "bad selector"),
        (2, ["d/f", "--contexts", "west,nowhere"], "nowhere"),
        (2, ["d/f", "--contexts", "east,west,twin"], "same cluster"),
        (2, ["d/f", "--contexts", "east,EAST"], "same cluster"),
        (2, ["d/f", "--contexts", "here"], "own cluster"),
        (2, ["d/f", "--contexts", "east,"], "commas"),
        (2, ["d/f"], "no target"),
        (2, ["d/f", "--allow-plaintext"], "no target"),
        (2, ["d/f", "--selector", " "], "empty selector"),
        (2, ["d/f", "--selector", "a", "--all-namespaces"], "not both"),
        (3, ["nothing", "--all-namespaces"], "no such file"),
    ):
        assert message in eb.fails(status, "sync", "set", *words)
    eb.fails(3, "sync", "unset", "d/f")
    assert [each.revision() for each in (etcd, *others)] == before


@pytest.mark.threads
def test_a_hanging_cluster_delays_no_other(eb, agent, others, east_west):
    east, west = east_west
    eb.put("f", b"1")
    namespace(eb, "local")
    eb("sync", "set", "f", "--contexts", "east,west")
    assert (content(east, "default"), content(west, "inbox")) == (b"1", b"1")
    assert content(eb, "local") is None

    running = agent()
    others[1].freeze()
    try:
        for version in (b"2", b"3"):
            eb.put("f", version)
            arrives(east, "default", version)
    finally:
        others[1].thaw()
    arrives(west, "inbox", b"3")

    namespace(east, "prod", "env=prod")
    eb("sync", "set", "f", "--contexts", "east", "--selector", "env=prod")
    namespace(east, "late", "env=prod")
    arrives(east, "late", b"3")
    arrives(east, "default", None)
    arrives(west, "inbox", None)
    others[0].freeze()
    try:
        running.stop()
    finally:
        others[0].thaw()


def test_copies_in_an_unreachable_cluster_are_remembered(eb, others, east_west):
    east, _ = east_west
    eb.put("f", b"1")
    eb("sync", "set", "f", "--contexts", "east")
    config = eb.config_file.read_text()
    eb.write_config(config.replace(others[0].endpoints, f"unix:{eb.cwd}/gone\ntimeout = 200ms"))
    assert states(eb) == {("east", None): "unreachable"}
    assert "still synced" in eb.fails(4, "sync", "forget", "east")
    assert "unreachable" in eb("sync", "unset", "f").stderr
    eb("agent", "--once", status=1)

    eb.write_config(config)
    eb("agent", "--once")
    assert content(east, "default") is None

    eb("sync", "set", "f", "--contexts", "east")
    eb.write_config(config.replace("[east]", "[renamed]"))
    eb("sync", "unset", "f")
    eb("sync", "forget", "east")
    eb("agent", "--once")
    assert content(east, "default") == b"1"


def test_an_encrypted_source_stays_encrypted_unless_asked(eb, east_west):
    east, _ = east_west
    for key in ("k1", "k2"):
        eb("keygen", key)
    first, second = (eb.with_env(ETCDBLOB_KEY_FILE=key) for key in ("k1", "k2"))
    first.put("f", b"secret")
    first("ns", "create", "same", "--encrypt")
    second("ns", "create", "other", "--encrypt")
    namespace(eb, "plain")

    first("sync", "set", "f", "--all-namespaces")
    assert states(first) == {
        (None, "other"): "failed",
        (None, "plain"): "refused",
        (None, "same"): "current",
    }
    first("agent", "--once", "--other-key-file", "k2")
    assert (content(second, "other"), content(eb, "plain")) == (b"secret", None)
    first("sync", "set", "f", "--all-namespaces", "--allow-plaintext")
    assert content(eb, "plain") == b"secret"
    first("sync", "set", "f", "--all-namespaces")
    assert content(eb, "plain") is None

    first("sync", "set", "f", "--contexts", "east")
    assert content(east.with_env(ETCDBLOB_KEY_FILE="k1"), "default") == b"secret"
    assert "--key-file" in eb.fails(1, "agent", "-n", "default")
    assert "passed over" in eb("agent", "--once").stderr


def test_a_plain_source_enters_an_encrypted_namespace_only_where_it_is_trusted(eb):
    eb("keygen", "key")
    keyed = eb.with_env(ETCDBLOB_KEY_FILE="key")
    keyed("ns", "create", "vault", "--encrypt")
    eb.put("f", b"by anyone")
    eb("sync", "set", "f", "--all-namespaces")

    assert "--trust-plain" in keyed("agent", "--once").stderr
    assert content(keyed, "vault") is None
    assert states(keyed) == {(None, "vault"): "refused"}
    keyed("agent", "--once", "--trust-plain")
    assert content(keyed, "vault") == b"by anyone"
    assert states(keyed) == {(None, "vault"): "current"}

    eb.put("f", b"changed")
    keyed("agent", "--once")
    assert content(keyed, "vault") == b"by anyone"
    eb.put("planted", b"x")
    eb("sync", "set", "planted", "--all-namespaces")
    eb("sync", "set", "f", "--all-namespaces", "--other-key-file", "key", "--trust-plain")
    assert (content(keyed, "vault"), content(keyed, "vault", "planted")) == (b"changed", None)


def test_the_agent_collects_and_backs_up(eb, etcd, agent, tmp_path):
    eb.put("f", random_bytes(MIB))
    eb("rm", "f")
    eb("ns", "set", "default", "--keep-removed", "0s")
    (tmp_path / "backups").mkdir()
    running = agent("--backup-dir", "backups", "--backup-interval", "1h")
    wait_until(lambda: not etcd.keys(f"{eb.prefix}/default/stamp/"))
    wait_until(lambda: eb.json("backup", "ls", "--dir", "backups"))
    running.stop()


def test_rights_to_one_namespace_of_each_cluster_are_enough(offline, make_etcd):
    home, far = make_etcd(flags=["--bcrypt-cost=4"]), make_etcd(flags=["--bcrypt-cost=4"])
    for cluster in (home, far):
        for words in (
            ("user", "add", "root:root"),
            ("user", "grant-role", "root", "root"),
            ("user", "add", "ann:pw"),
            ("role", "add", "one"),
            ("role", "grant-permission", "one", "--prefix", "readwrite", f"{offline.prefix}/default/"),
            ("user", "grant-role", "ann", "one"),
            ("auth", "enable"),
        ):
            cluster.ctl(*words)
    offline.write_config(
        f"[default]\nendpoints = {home.endpoints}\nuser = ann:pw\n"
        f"[far]\nendpoints = {far.endpoints}\nuser = ann:pw\n"
    )
    there = offline.with_env(ETCDBLOB_CONTEXT="far")
    offline.put("f", b"1")
    running = Agent(offline, offline.cwd / "agent.log")
    offline("sync", "set", "f", "--contexts", "far")
    offline.put("f", b"2")
    arrives(there, "default", b"2")
    there.put("f", b"edited")
    arrives(there, "default", b"2")
    running.stop()
