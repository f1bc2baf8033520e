"""`ns rekey`: the old key is revoked, and nothing is lost on the way."""

import json
import os
import subprocess
import urllib.request

import pytest
from support import KIB, MIB, PATIENCE, random_bytes, text_bytes, wait_until
from test_format_1 import SAMPLES, assert_holds_the_sample, load_keys, within

__all__ = ["within"]

REKEY = ("ns", "rekey", "--key-file", "old", "--new-key-file", "new")


def make_vault(eb):
    """Returns runners with the old key and with the new."""
    eb("keygen", "old")
    eb("keygen", "new")
    eb("ns", "create", "default", "--encrypt", "--key-file", "old")
    return eb.with_env(ETCDBLOB_KEY_FILE="old"), eb.with_env(ETCDBLOB_KEY_FILE="new")


def sealed(etcd, root):
    """The values whose first byte is a seal's version. No plain record starts like that."""
    values = etcd.values(root)
    return {key: value for key, value in values.items() if len(value) >= 33 and value[0] in (1, 2)}


def data_keys(etcd, root):
    return {value[1:5] for value in sealed(etcd, root).values()}


def rekeying(eb):
    return eb.json("ns", "ls", "default")[0]["rekeying"]


def replace_key(eb, name):
    (eb.cwd / "next").touch(mode=0o600)
    (eb.cwd / "next").write_bytes((eb.cwd / name).read_bytes())
    (eb.cwd / "next").rename(eb.cwd / "live")


def test_the_old_key_and_old_settings_open_nothing(eb, etcd):
    old, new = make_vault(eb)
    root = f"{eb.prefix}/default/"
    first = random_bytes(MIB)
    second = first[:500] + b"an edit" + first[500:]
    for path, content in [("d/f", first), ("d/f", second), ("removed", b"was here")]:
        old.put(path, content)
    old("rm", "removed")
    old("backup", "save", "--file", "before.ebk")
    snapshot, before = etcd.values(root), sealed(etcd, root)

    assert "Re-encrypted" in eb(*REKEY).stderr
    assert sealed(etcd, root).keys() == before.keys()
    assert not data_keys(etcd, root) & {value[1:5] for value in before.values()}
    assert (new.get("d/f", "--generation=1"), new.get("d/f")) == (first, second)
    assert new.get("removed", "--generation=1") == b"was here"
    new("verify")
    assert "wrong key" in old.fails(1, "get", "d/f")
    revision = etcd.revision_at_rest()
    assert "already" in eb(*REKEY).stderr and etcd.revision() == revision

    # The same bytes get another id, so the old key cannot confirm them.
    chunks = len(etcd.keys(root + "data/"))
    new.put("later", b"was here")
    assert len(etcd.keys(root + "data/")) == chunks + 1

    settings = etcd.values(root)[root + "meta/settings"]
    etcd.put(root + "meta/settings", snapshot[root + "meta/settings"])
    for path in ("later", "d/f"):
        assert old("get", path, status=6).stdout == b""
    etcd.put(root + "meta/settings", settings)

    # Nor is a record believed that only the old key vouches for.
    (entry,) = (key for key in before if "/meta/entry/" in key and key.endswith("/f"))
    etcd.put(entry, snapshot[entry])
    new.fails(6, "get", "d/f")

    old("backup", "restore", "-n", "copy", "--file", "before.ebk")
    assert old.get("d/f", "-n", "copy") == second


def test_a_rekey_that_is_killed_again_and_again_finishes_beside_saves_and_gc(eb, etcd):
    old, new = make_vault(eb)
    root = f"{eb.prefix}/default/"
    content = random_bytes(12 * MIB)
    old.put("large", content)
    before = data_keys(etcd, root)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def header():
        with direct.open(f"{etcd.endpoints}/v3/kv/range", b'{"key":"AA=="}', PATIENCE) as reply:
            return reply.read()

    for round_ in range(3):
        etcd.revision_at_rest()
        at_start = header()
        process = eb.start(*REKEY, stderr=subprocess.DEVNULL)
        while process.poll() is None and header() == at_start:
            pass
        process.kill()
        process.wait(PATIENCE)
        new.put(f"between{round_}", text_bytes(KIB, round_))
        assert new.get("large") == content

    others = [new.start("gc"), new.start("verify"), eb.start(*REKEY), eb.start(*REKEY)]
    new.put("large", content + b"more")
    assert [process.wait(PATIENCE) for process in others] == [0, 0, 0, 0]
    assert not rekeying(eb) and not data_keys(etcd, root) & before
    assert (new.get("large", "--generation=1"), new.get("large")) == (content, content + b"more")
    new("verify")


def test_a_rekey_stops_before_space_is_short_and_half_of_one_is_usable(offline, make_etcd, etcd):
    small = make_etcd(flags=[f"--quota-backend-bytes={24 * MIB}"])
    eb = offline.on(small)
    old, new = make_vault(eb)
    root = f"{eb.prefix}/default/"
    generations = [random_bytes(3 * MIB, seed) for seed in range(3)]
    for content in generations:
        old.put("f", content)
    before = data_keys(small, root)

    assert "--compact" in eb.fails(5, *REKEY)
    assert rekeying(eb) and len(data_keys(small, root)) == 2
    assert small.ctl("alarm", "list") == b""
    old.fails(1, "get", "f")
    new.put("g", b"saved halfway")
    new("gc")
    new("backup", "save", "--file", "half.ebk")

    restored = new.on(etcd)
    restored("backup", "restore", "--file", "half.ebk")
    assert rekeying(restored) and restored.get("f") == generations[-1]

    (eb.cwd / "old").unlink()
    for runner, cluster, words in [(new, small, ["--compact"]), (restored, etcd, [])]:
        runner("ns", "rekey", "--new-key-file", "new", *words)
        assert not rekeying(runner) and not data_keys(cluster, root) & before
        assert [runner.get("f", f"--generation={n}") for n in (1, 2, 3)] == generations
        assert runner.get("g") == b"saved halfway"


@pytest.mark.parametrize("replaced", [True, False])
def test_a_save_that_is_under_way_stores_nothing_under_the_old_key(eb, etcd, replaced):
    _, new = make_vault(eb)
    root = f"{eb.prefix}/default/"
    replace_key(eb, "old")
    before = data_keys(etcd, root)
    content = random_bytes(12 * MIB)
    put = eb.start("put", "--key-file", "live", "-", "f", stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    put.stdin.write(content[: 8 * MIB])
    put.stdin.flush()
    wait_until(lambda: etcd.keys(root + "stamp/"), "the first chunks")
    if replaced:
        replace_key(eb, "new")
    eb(*REKEY)
    stderr = put.communicate(content[8 * MIB :], PATIENCE)[1]

    assert not data_keys(etcd, root) & before
    if replaced:
        assert put.returncode == 0 and new.get("f") == content
    else:
        assert put.returncode == 1 and b"was rekeyed" in stderr


def test_a_mount_is_refused_without_loss_until_its_key_file_is_replaced(eb, etcd, mount):
    old, new = make_vault(eb)
    root = f"{eb.prefix}/default/"
    content = random_bytes(6 * MIB)
    old.put("large", content)
    replace_key(eb, "old")
    before = data_keys(etcd, root)
    host = mount("--key-file", eb.cwd / "live")

    with open(host / "large", "rb", buffering=0) as reader, open(host / "kept", "wb", buffering=0) as kept:
        kept.write(b"open all along")
        refused = os.open(host / "refused", os.O_WRONLY | os.O_CREAT)
        os.write(refused, b"not lost")
        eb(*REKEY)
        with pytest.raises(OSError):
            os.close(refused)
        with pytest.raises(OSError, match="Input/output"):
            os.pread(reader.fileno(), 100, 5 * MIB)
        assert "was rekeyed" in host.log
        assert etcd.keys(root + "damaged/") == [] and not data_keys(etcd, root) & before

        replace_key(eb, "new")
        assert reader.read() == content
    assert new.get("kept") == b"open all along"
    (draft,) = eb.json("recover", "ls")
    assert old("recover", "get", draft["id"]).stdout == b"not lost"
    new("recover", "publish", draft["id"])
    assert host.sh("cat refused") == "not lost"


def test_a_pin_that_is_put_again_has_the_new_key(eb, etcd, mount):
    old, _ = make_vault(eb)
    root = f"{eb.prefix}/default/"
    old.put("large", random_bytes(6 * MIB))
    replace_key(eb, "old")
    before = data_keys(etcd, root)
    host = mount("--key-file", eb.cwd / "live", "--lease", "4s")
    with open(host / "large", "rb") as reader:
        reader.read(1)
        (pin,) = wait_until(lambda: etcd.keys(root + "leased/pin/"), "the pin")
        replace_key(eb, "new")
        eb(*REKEY)
        (found,) = json.loads(etcd.ctl("get", pin, "-w", "json"))["kvs"]
        etcd.ctl("lease", "revoke", f"{found['lease']:x}")
        wait_until(lambda: etcd.keys(pin), "the pin to come back")
        assert not data_keys(etcd, root) & before


@pytest.mark.parametrize("compacted", [False, True])
def test_a_backup_that_a_rekey_overtakes_restores_or_fails(offline, make_etcd, compacted):
    eb = offline.on(make_etcd())
    old, _ = make_vault(eb)
    content = random_bytes(12 * MIB)
    old.put("f", content)
    replace_key(eb, "old")
    backup = eb.start("backup", "save", "--key-file", "live", "--file", "-", stdout=subprocess.PIPE)
    archive = backup.stdout.read(KIB)
    replace_key(eb, "new")
    eb(*REKEY)
    if compacted:
        eb("gc", "--compact", "--key-file", "new")
    archive += backup.stdout.read()
    assert backup.wait(PATIENCE) == (4 if compacted else 0)
    if not compacted:
        old("backup", "restore", "-n", "copy", "--file", "-", input=archive)
        assert old.get("f", "-n", "copy") == content


def test_a_server_and_an_agent_go_on_with_a_replaced_key_file(eb, serve, agent):
    _, new = make_vault(eb)
    replace_key(eb, "old")
    server = serve(eb, "--key-file", "live")
    agent("--key-file", "live", "--backup-dir", "backups", "--backup-interval", "1s")
    assert server("POST", "/default/s", {"serial": 1}).status == 200
    assert server("LOCK", "/default/s", {"ID": "mine"}).status == 200
    eb(*REKEY)
    assert server("GET", "/default/s").status == 500

    replace_key(eb, "new")
    assert server("POST", "/default/s?ID=mine", {"serial": 2}).status == 200
    assert server("UNLOCK", "/default/s", {"ID": "mine"}).status == 200
    assert server("GET", "/default/s").json() == {"serial": 2}
    verify = ("backup", "verify", "latest", "--dir", "backups")
    wait_until(lambda: new(*verify, status=None).status == 0, "a backup under the new key")


def test_a_namespace_of_format_1_is_rekeyed_twice_and_its_old_backup_restores(etcd, within):
    load_keys(etcd)
    first = eb = within("vault")
    root = "/etcdblob/vault/"
    for key in ("second", "third"):
        before = data_keys(etcd, root)
        eb("keygen", key)
        eb("ns", "rekey", "--new-key-file", key)
        eb = eb.with_env(ETCDBLOB_KEY_FILE=key)
        assert not data_keys(etcd, root) & before
    assert_holds_the_sample(eb, "vault")
    eb("verify")
    assert eb.json("df")["stored_bytes"] == sum(map(len, etcd.values(root + "data/").values()))
    eb("ns", "rm", "vault", "--force")
    first("backup", "restore", "--file", SAMPLES / "vault.backup")
    assert_holds_the_sample(first, "vault")
