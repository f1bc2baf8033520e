"""`put -r` and `get -r`, and what other commands make of a bundle."""

import fcntl
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import KIB, MIB, random_bytes, require_tool, text_bytes, wait_until
from terraform_fixtures import state_of
from trees import fetch, kill_halfway, make_tree, mode_of, numbered, publish, read_tree

FIRST = {"cert": b"cert 1", "key": b"key 1", "ca/root": b"root", "current": "ca/root", "spare": None}
SECOND = {"cert": b"cert 2", "key": b"key 2", "ca/root": b"root", "new": b""}


def test_a_tree_comes_back_with_its_links_and_modes(eb, a):
    tree = {**FIRST, "big": text_bytes(3 * MIB), "odd \n\udcff": b"x"}
    source = make_tree(eb.cwd / "source", tree)
    for name, mode in (("key", 0o400), ("cert", 0o644), ("ca", 0o550), (".", 0o750)):
        (source / name).chmod(mode)
    saved = eb.json("put", "-r", source, "certs/web/", "--message", "first")
    assert (saved["type"], saved["bundle"], saved["generation"]) == ("directory", True, 1)
    assert fetch(eb, path="certs/web") == read_tree(a / "certs/web") == tree
    for top in (eb.cwd / "fetched", a / "certs/web"):
        assert [mode_of(top / name) for name in ("key", "cert", "ca", ".")] == [0o400, 0o644, 0o550, 0o750]
    assert mode_of(a / "certs") == 0o750
    assert eb.json("history", "certs/web")[0]["message"] == "first"
    eb("verify")


@pytest.mark.parametrize("keep", [[], ["--keep", 2]])
def test_any_tree_can_follow_any_other(eb, keep):
    def tree(rng, depth=0):
        found = {}
        for name in rng.sample("abcdef", rng.randrange(7)):
            kind = rng.randrange(4)
            inner = tree(rng, depth + 1) if kind == 0 and depth < 2 else {}
            found |= {f"{name}/{path}": content for path, content in inner.items()}
            if not inner:
                found[name] = [None, rng.choice("xy"), b"", b"%d" % rng.randrange(3)][kind]
        return found

    eb("ns", "create", "default", *keep)
    rng = random.Random(1)
    for _ in range(25):
        wanted = tree(rng)
        publish(eb, wanted)
        assert fetch(eb) == wanted
    eb("gc")
    eb("verify")


def test_what_is_unchanged_is_neither_sent_nor_saved(eb, etcd):
    tree = {"big": random_bytes(2 * MIB), "small": random_bytes(50 * KIB, 1), "edited": b"1"}
    publish(eb, tree)
    revision = etcd.revision()
    publish(eb, tree)
    assert etcd.revision() == revision
    publish(eb, {**tree, "edited": b"2"})
    assert eb.json("history", "b")[0]["added_size"] < 2 * KIB
    assert [eb.generations(path) for path in ("b", "b/edited", "b/big")] == [[2, 1], [2, 1], [1]]


@pytest.mark.large
def test_ten_thousand_files(eb):
    for version in (1, 2):
        publish(eb, numbered(version, 10_000))
    assert fetch(eb) == numbered(2, 10_000)
    eb("rm", "-r", "b")
    eb.fails(3, "ls", "b")


@pytest.mark.threads
@pytest.mark.parametrize("count", [3, 60])
def test_racing_publishers_and_readers_never_meet_a_mixture(eb, count):
    def publisher(first):
        for version in range(first, first + 5):
            eb("put", "-r", make_tree(eb.cwd / f"source{first}", numbered(version, count)), "b")

    publish(eb, numbered(0, count))
    with ThreadPoolExecutor(2) as pool:
        publishers = [pool.submit(publisher, first) for first in (10, 20)]
        while not all(each.done() for each in publishers):
            tree = fetch(eb)
            assert tree == numbered(int(tree["d0/f0"].split()[0]), count)
        for each in publishers:
            each.result()
    assert len(eb.generations("b")) == 11


@pytest.fixture
def abandoned(eb, etcd):
    """The publisher of version 2 was killed after its commit, with most names still to do."""
    publish(eb, numbered(1, 900))
    eb.put("outside", b"x")
    return kill_halfway(eb, etcd, "put", "-r", make_tree(eb.cwd / "source", numbered(2, 900)), "b")


def test_a_purge_after_a_killed_removal_leaves_nothing(eb, etcd):
    publish(eb, numbered(1, 900))
    kill_halfway(eb, etcd, "rm", "-r", "b")
    eb("rm", "-r", "--purge", "b")
    eb("gc")
    for area in ("data", "history", "generation", "meta/publication"):
        assert etcd.keys(f"{eb.prefix}/default/{area}") == []


def test_a_killed_publication_is_finished_by_whoever_reads_it(eb, etcd, abandoned, a):
    assert eb.get("outside") == b"x" and fetch(eb) == numbered(2, 900)
    eb("gc")
    eb("backup", "save", "--file", "b.ebk")
    assert etcd.keys(abandoned)

    assert (a / "b/d2/f899").read_bytes() == b"2 899"
    assert not etcd.keys(abandoned)
    assert fetch(eb) == numbered(2, 900)
    eb("backup", "restore", "--file", "b.ebk", "-n", "copy")
    assert eb("ls", "b", "-n", "copy").text.split() == ["d0", "d1", "d2", "only-2"]
    eb("verify", "-n", "copy")


def test_conditions_and_what_is_not_replaced(eb):
    eb.put("plain/old", b"old")
    eb.put("file", b"x")
    assert "--force" in publish(eb, FIRST, path="plain", status=4).stderr
    publish(eb, FIRST, "--force", path="file", status=4)
    publish(eb, FIRST, "--force", path="/", status=2)
    publish(eb, FIRST, "--force", path="plain")
    assert fetch(eb, path="plain") == FIRST and eb.get("plain/old", "--generation", 1) == b"old"

    publish(eb, FIRST, "--if-generation", 0)
    for stale in (0, 2):
        publish(eb, SECOND, "--if-generation", stale, status=4)
    publish(eb, SECOND, "--if-generation", 1)
    os.mkfifo(eb.cwd / "source/pipe")
    assert "pipe" in eb.fails(2, "put", "-r", "source", "b")
    assert "get -r" in eb("get", "b", "--generation", 1, status=None).stderr
    assert fetch(eb) == SECOND


def test_a_kubelets_layout_reads_as_its_files(eb):
    volume = {"..2026_01/tls.crt": b"crt", "..2026_01/sub/key": b"key", "..data": "..2026_01"}
    publish(eb, volume | {"tls.crt": "..data/tls.crt", "sub": "..data/sub"})
    assert fetch(eb) == {"tls.crt": b"crt", "sub/key": b"key"}


def test_locks_holds_and_states_inside_are_respected(eb, a):
    publish(eb, {**FIRST, "state": state_of(1, {})})
    assert "state" in publish(eb, {**FIRST, "state": b""}, status=1).stderr
    with (a / "b/key").open("rb") as locked:
        fcntl.flock(locked, fcntl.LOCK_EX)
        assert "key: locked" in publish(eb, SECOND, status=4).stderr
        eb.fails(4, "rm", "-r", "b")
    wait_until(lambda: not eb.json("locks"))

    eb.put("app", b"x")
    eb("hold", "add", "b/key", "--for", "app")
    assert "held for app" in publish(eb, {"cert": b"alone"}, status=4).stderr
    assert eb.generations("b") == [1]
    publish(eb, SECOND)
    assert eb.json("stat", "b/key")["holders"]


def test_history_diff_tags_and_undo(eb, a):
    publish(eb, FIRST)
    eb("tag", "add", "b", "good")
    publish(eb, SECOND)
    diff = eb.json("diff", "b")
    assert [[item["address"] for item in diff[kind]] for kind in ("added", "changed", "removed")] == [
        ["new"], ["cert", "key"], ["current", "spare"]]
    assert "key 2" not in eb("diff", "b").text
    assert "-key 1" in eb("diff", "b", "--values").text and "+cert 2" in eb("diff", "b", "--values").text
    assert fetch(eb, "--generation", "good") == FIRST

    assert "~ key" in eb("undo", "b").text
    assert fetch(eb) == read_tree(a / "b") == FIRST
    assert (a / "b/.history/key/2").read_bytes() == b"key 2"


def test_an_edit_inside_is_in_the_files_history_and_not_the_bundles(eb, a):
    publish(eb, FIRST)
    (a / "b/key").write_bytes(b"edited")
    assert fetch(eb)["key"] == b"edited" and fetch(eb, "--generation", 1) == FIRST
    assert eb.generations("b") == [1]
    eb("rollback", "b", 1)
    assert fetch(eb) == FIRST and eb.get("b/key", "--generation", 2) == b"edited"


@pytest.mark.parametrize("count", [3, 60])
def test_removing_moving_and_purging(eb, etcd, count):
    publish(eb, numbered(1, count))
    eb("mv", "b", "moved")
    publish(eb, numbered(2, count), path="moved")
    eb("rm", "-r", "moved")
    eb("gc")
    eb("undo", "moved")
    assert fetch(eb, path="moved") == numbered(2, count)
    eb("verify")

    assert "bundle moved" in eb.fails(4, "rm", "--purge", "moved/d0/f0")
    eb("rm", "-r", "--purge", "moved", "b")
    eb("gc")
    for area in ("data", "history", "generation"):
        assert etcd.keys(f"{eb.prefix}/default/{area}/") == []


def test_a_held_bundle_stays_whole_and_goes_with_its_last_hold(eb, a):
    publish(eb, SECOND)
    eb.put("app", b"x")
    eb("hold", "add", "b", "--for", "app")
    assert a.sh("rm -r b || echo refused").endswith("refused\n")
    assert "marked" in eb.fails(4, "rm", "-r", "b")
    assert fetch(eb) == SECOND
    eb("rm", "app")
    eb.fails(3, "ls", "b")


def test_no_name_leaves_a_held_bundle(eb):
    publish(eb, FIRST)
    eb.put("app", b"x")
    eb("hold", "add", "b", "--for", "app")
    for words in ("mv b/key x", "mv b/key b/x", "mv b/ca x", "mv b/current x", "rm b/current", "rm -r b/spare"):
        assert "its bundle b" in eb.fails(4, *words.split())
    assert fetch(eb) == FIRST
    eb.put("b/new", b"saved")
    eb("mv", "b/new", "b/key")
    assert eb.get("b/key") == b"saved"


def test_undo_says_what_is_in_its_way(eb):
    publish(eb, FIRST)
    eb("rm", "-r", "b")
    eb("mkdir", "b")
    message = eb.fails(4, "undo", "b")
    assert "remove that first" in message and "--force" not in message
    eb("rm", "-r", "b")
    eb("undo", "b")
    assert fetch(eb) == FIRST


def test_an_encrypted_bundle_through_a_backup_and_a_rekey(eb, etcd):
    for key in ("old", "new"):
        eb("keygen", key)
    eb = eb.with_env(ETCDBLOB_KEY_FILE="old")
    for tree in (FIRST, SECOND):
        publish(eb, tree)
    assert not any(b"key 2" in value for value in etcd.values(eb.prefix).values())
    eb("ns", "rekey", "default", "--new-key-file", "new")
    eb = eb.with_env(ETCDBLOB_KEY_FILE="new")
    publish(eb, SECOND)
    assert eb.generations("b") == [2, 1]
    eb("backup", "save", "--file", "b.ebk")
    eb("backup", "restore", "--file", "b.ebk", "-n", "copy")
    assert fetch(eb, "-n", "copy", "--generation", 1) == FIRST


def test_publishing_again_repairs_damage(eb, etcd):
    publish(eb, FIRST)
    for key in etcd.keys(f"{eb.prefix}/default/data/"):
        etcd.put(key, b"damaged")
    eb.fails(6, "get", "-r", "b", "out")
    assert not list(eb.cwd.glob("*out*"))
    eb("verify", status=6)
    publish(eb, FIRST)
    assert fetch(eb) == FIRST


def test_get_replaces_only_what_it_wrote(eb):
    out = eb.cwd / "out"
    for tree in (FIRST, SECOND):
        publish(eb, tree)
        eb("get", "-r", "b", out)
        assert read_tree(out) == tree
    assert sorted(path.name for path in eb.cwd.iterdir()) == ["out", "source"]

    (out / "key").unlink()
    eb("get", "-r", "b", out)
    for name in ("mine", "key"):
        (out / name).write_bytes(b"precious")
        eb.fails(4, "get", "-r", "b", out)
        assert (out / name).read_bytes() == b"precious"
        (out / name).unlink()
    eb.fails(4, "get", "-r", "b", "source/key")
    eb.fails(2, "get", "-r", "b")


def test_get_leaves_anothers_directory_theirs_though_the_bytes_match(eb):
    publish(eb, SECOND)
    own = eb.cwd / "source"
    before = own.stat()
    eb("get", "-r", "b", own)
    assert (own.stat().st_ino, own.stat().st_ctime_ns) == (before.st_ino, before.st_ctime_ns)
    eb.put("b/more", b"x")
    eb.fails(4, "get", "-r", "b", own)
    assert read_tree(own) == SECOND


def test_get_into_the_current_directory_after_a_plain_get(eb):
    publish(eb, FIRST)
    eb("get", "-r", "b", "out")
    publish(eb, SECOND)
    subprocess.run([eb.program, "get", "-r", "b", "."], cwd=eb.cwd / "out", env=eb.env, check=True)
    assert read_tree(eb.cwd / "out/..data") == SECOND and (eb.cwd / "out/key").read_bytes() == b"key 2"


def test_a_destination_has_the_bundles_mode_within_what_its_user_gave_it(eb):
    group = 33 if os.geteuid() == 0 else max(os.getgroups(), default=os.getegid())
    prepared = make_tree(eb.cwd / "prepared", {})
    os.chown(prepared, -1, group)
    prepared.chmod(0o2750)
    source = make_tree(eb.cwd / "source", SECOND)
    for mode in (0o700, 0o755):
        source.chmod(mode)
        eb("put", "-r", source, "b")
        for top, expected in ((eb.cwd / "out", mode), (prepared, 0o2000 | mode & 0o750)):
            eb("get", "-r", "b", top)
            assert mode_of(top) == expected
        assert {path.stat().st_gid for path in (prepared, prepared / "key", prepared / "ca/root")} == {group}


def test_modes_that_shut_out_the_owner_do_not_stop_the_next_get(eb):
    bound = [require_tool("setpriv"), "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
    line = [*(bound if os.geteuid() == 0 else []), eb.program, "get", "-r", "b", "out"]
    publish(eb, {"shut/inner/key": b"1"})
    for path in ("b/shut/inner/key", "b/shut/inner", "b/shut"):
        eb("chmod", "000", path)
    for _ in range(2):
        subprocess.run(line, cwd=eb.cwd, env=eb.env, check=True)
        assert mode_of(eb.cwd / "out/shut") == 0
    publish(eb, SECOND)
    subprocess.run(line, cwd=eb.cwd, env=eb.env, check=True)
    assert read_tree(eb.cwd / "out") == SECOND and not list(eb.cwd.glob(".out*"))


def test_a_stored_link_is_never_written_through(eb):
    victim = make_tree(eb.cwd / "victim", {})
    for tree in ({"d": str(victim)}, {"d/f": b"x"}):
        publish(eb, tree)
        eb("get", "-r", "b", "out")
    assert read_tree(victim) == {} and read_tree(eb.cwd / "out") == {"d/f": b"x"}


def test_get_reads_a_plain_directory_into_a_mount_point(eb, mount):
    volume = mount("-n", "volume")
    for content in (b"1", b"2"):
        eb.put("plain/sub/f", content)
        eb("get", "-r", "plain", volume)
        assert (volume / "sub/f").read_bytes() == content
    assert len(list(volume.path.glob("..etcdblob*"))) == 1


def test_mkdir_chmod_and_put_into_a_directory(eb):
    def mode(path):
        return eb.json("stat", path)["mode"]

    eb("mkdir", "d")
    eb.fails(4, "mkdir", "d")
    eb.fails(3, "mkdir", "x/y")
    eb("mkdir", "-p", "d", "x/y", "--mode", "750")
    eb("chmod", "711", "d")
    assert [mode(path) for path in ("d", "x", "x/y")] == ["0711", "0750", "0750"]
    eb.fails(2, "chmod", "u+x", "d")

    (eb.cwd / "file").write_bytes(b"x")
    eb("put", eb.cwd / "file", "open/to/", "--mode", "644")
    eb("put", "file", "private/")
    assert [mode(path) for path in ("open", "open/to", "open/to/file", "private")] == ["0755", "0755", "0644", "0700"]
