"""gc, df, verify and recover, as a user runs them."""

import json

import pytest
from support import KIB, MIB, random_bytes, text_bytes, wait_until


def chunks(eb, etcd):
    return etcd.keys(f"{eb.prefix}/default/data/")


@pytest.mark.each_etcd
def test_df_and_gc_agree_on_what_is_garbage(eb, etcd):
    eb("ns", "create", "default", "--keep", 2)
    for seed in range(3):
        eb.put("d/f", random_bytes(100 * KIB, seed))
    eb.put("text", text_bytes(MIB))

    usage = eb.json("df")
    assert (usage["files"], usage["directories"], usage["generations"]) == (2, 1, 3)
    assert usage["logical_bytes"] == MIB + 100 * KIB
    assert usage["history_bytes"] == pytest.approx(100 * KIB, rel=0.01)
    assert usage["reclaimable_bytes"] == pytest.approx(100 * KIB, rel=0.01)
    values = etcd.values(f"{eb.prefix}/default/data/").values()
    assert usage["stored_bytes"] == sum(map(len, values))
    assert usage["cluster"]["quota_bytes"] == 2048 * MIB
    assert 0 < usage["available_bytes"] == usage["cluster"]["headroom_bytes"] < 2048 * MIB
    assert "reclaimable" in eb("df").text

    revision = etcd.revision_at_rest()
    assert eb.json("gc", "--dry-run")["deleted_bytes"] == usage["reclaimable_bytes"]
    assert etcd.revision() == revision
    assert "Deleted 1 chunk " in eb("gc").text
    assert eb.json("df")["reclaimable_bytes"] == 0
    # Nothing was compacted unasked.
    assert etcd.ctl("get", "--rev", revision, "--prefix", "--keys-only", eb.prefix)


def test_nobody_has_to_run_gc(eb, etcd):
    eb("ns", "create", "default", "--keep", 1)
    for seed in range(3):
        eb.put("f", random_bytes(3 * MIB, seed))
    assert eb.json("df")["stored_bytes"] < 4 * MIB
    eb("rm", "--purge", "f")
    assert chunks(eb, etcd) == []


def test_verify_names_the_damage_and_saving_again_repairs_it(eb, etcd):
    name = "d/odd\x1b[31m name"
    eb.put(name, b"first")
    before = set(chunks(eb, etcd))
    eb.put(name, b"second")
    eb.put("other", b"first")
    assert "no damage" in eb("verify").text

    (key,) = set(chunks(eb, etcd)) - before
    etcd.put(key, b"rubbish")
    eb.fails(6, "get", name)
    result = eb("verify", status=6)
    assert "last good generation 1" in result.text and "\x1b" not in result.text
    (damage,) = eb.json("verify", "d", status=6)["damaged"]
    assert (damage["path"], damage["generations"], damage["current"]) == (name, [2], True)
    eb("verify", "other")
    eb.fails(3, "verify", "missing")

    eb.put(name, b"second")
    assert eb.get(name, "--generation", 2) == b"second"
    eb("verify")


@pytest.mark.parametrize("line", ["gc --defrag", "gc --dry-run --compact", "verify .."])
def test_wrong_usage_needs_no_etcd(offline, line):
    offline.fails(2, *line.split())


def test_recover_with_nothing_to_recover(offline):
    assert json.loads(offline("recover", "--json").stdout) == []
    for command in ("get", "publish", "drop"):
        assert "recover ls" in offline.fails(3, "recover", command, "../config")


def test_a_sealed_draft_is_read_with_etcd_down_and_published_later(offline, make_etcd, mount):
    etcd = make_etcd()
    eb = offline.on(etcd).with_env(ETCDBLOB_KEY_FILE="key")
    eb("keygen", "key")
    eb("ns", "create", "vault", "--encrypt")
    eb.put("d/f", b"old", "-n", "vault")
    secret = random_bytes(10 * KIB)
    (eb.cwd / "secret").write_bytes(secret)

    host = mount("-n", "vault", "--timeout", "2s", runner=eb)
    script = 'exec 3>d/f; cat "$1" >&3; kill -STOP "$2"; sync /dev/fd/3 || exec 3>&-'
    host.sh(script, eb.cwd / "secret", etcd.members[0].process.pid, status=None)
    (draft,) = wait_until(lambda: eb.json("recover", "ls"), "the rescue")
    host.stop()
    etcd.kill()

    assert (draft["namespace"], draft["path"], draft["encrypted"]) == ("vault", "d/f", True)
    (file,) = (eb.state_folder / "rescue").iterdir()
    assert secret[:32] not in file.read_bytes() and file.stat().st_mode & 0o077 == 0
    assert "--key-file" in offline.fails(1, "recover", "get", draft["id"])
    assert offline("recover", "get", draft["id"], "--key-file", "key").stdout == secret

    etcd.start()
    eb.put("d/f", b"later", "-n", "vault")
    assert "--force" in eb.fails(4, "recover", "publish", draft["id"])
    eb("keygen", "new-key")
    eb("ns", "rekey", "-n", "vault", "--new-key-file", "new-key")
    eb = eb.with_env(ETCDBLOB_KEY_FILE="new-key")
    assert eb("recover", "get", draft["id"]).stdout == secret
    eb("recover", "publish", draft["id"], "--force")
    assert eb.get("d/f", "-n", "vault") == secret
    assert eb.json("recover") == []


def test_an_unreadable_rescue_file_is_listed_and_can_be_dropped(offline):
    offline("recover", "ls")
    (offline.state_folder / "rescue" / "1-a.draft").write_bytes(b"x" * 100)
    (draft,) = offline.json("recover")
    assert (draft["id"], draft["state"]) == ("1-a", "unreadable")
    offline.fails(6, "recover", "get", "1-a", "out")
    assert not (offline.cwd / "out").exists()
    offline("recover", "drop", "1-a")
    assert offline.json("recover") == []
