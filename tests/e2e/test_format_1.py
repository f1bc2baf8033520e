"""Opens all that release 0.1.0 stored. No later release may change this file or its samples."""

import base64
import hashlib
import json
import os
import shutil
import stat
import urllib.request

import pytest
from support import PATIENCE, REPOSITORY

SAMPLES = REPOSITORY / "tests" / "samples" / "format-1"
SAMPLES_SHA256 = "c86fe59b01b883bda5218c8ee3d6574029aa66952b5cd6d3f70b323d83d5a446"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
STATE = "states/prod/app.tfstate"


def describe(content):
    return len(content), hashlib.sha256(content).hexdigest()


def load_keys(etcd):
    etcd.ctl("del", "--prefix", "/etcdblob/")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    items = [json.loads(line) for line in (SAMPLES / "keys.jsonl").read_text().splitlines()]
    puts = [
        {"request_put": {"key": base64.b64encode(item["key"].encode()).decode(), "value": item["value"]}}
        for item in items
    ]
    for first in range(0, len(puts), 100):
        body = json.dumps({"success": puts[first : first + 100]}).encode()
        direct.open(f"{etcd.endpoints}/v3/kv/txn", body, PATIENCE).close()


@pytest.fixture
def within(eb, tmp_path):
    """within("vault") runs the program in that namespace, with its key."""
    key = shutil.copy(SAMPLES / "test-only.key", tmp_path)
    os.chmod(key, 0o600)
    return lambda name: eb.with_env(
        ETCDBLOB_PREFIX=None, ETCDBLOB_NAMESPACE=name, ETCDBLOB_KEY_FILE=key if name == "vault" else None
    )


def assert_holds_the_sample(eb, name):
    for path, file in EXPECTED["namespaces"][name].items():
        history = eb.json("history", path)
        assert [(each["generation"], each["size"], each["author"]) for each in history] == [
            (each["generation"], each["size"], "root@example") for each in file["generations"]
        ]
        assert history[0]["current"] != file["removed"]
        for each in file["generations"]:
            content = eb.get(path, "--generation", each["generation"])
            assert describe(content) == (each["size"], each["sha256"]), path
    assert (eb.json("stat", STATE)["patched_chunks"] > 0) == (name != "gzip")
    (held,) = eb.json("hold", "ls")
    assert (held["path"], [each["path"] for each in held["holders"]]) == ("credential", [STATE])
    assert held["pending_deletion"]
    eb("verify")


def test_the_samples_are_the_frozen_ones():
    digest = hashlib.sha256()
    for file in sorted(path for path in SAMPLES.rglob("*") if path.is_file()):
        digest.update(f"{file.relative_to(SAMPLES)} {describe(file.read_bytes())}\n".encode())
    assert digest.hexdigest() == SAMPLES_SHA256


@pytest.mark.parametrize("name", ["plain", "gzip", "vault"])
def test_the_keys_open_whole_after_a_collection(etcd, within, name):
    load_keys(etcd)
    eb = within(name)
    eb("gc")
    assert_holds_the_sample(eb, name)
    (settings,) = eb.json("ns", "ls", name)
    assert (settings["keep"], settings["labels"]["kind"]) == (7, "sample")
    assert settings["codec"] == ("gzip" if name == "gzip" else "zstd")


@pytest.mark.parametrize("name", ["plain", "gzip", "vault"])
def test_the_keys_mount_and_take_new_saves(etcd, within, mount, name):
    load_keys(etcd)
    eb = within(name)
    top = mount("-o", f"uid={os.getuid()}", runner=eb)  # the files are root's
    files = EXPECTED["namespaces"][name]
    present = {path.split("/")[0] for path, file in files.items() if not file["removed"]}
    assert set(os.listdir(top)) == present | {"hollow", "link", "pipe"}
    assert os.readlink(top / "link") == STATE
    assert stat.S_ISFIFO(os.stat(top / "pipe").st_mode)
    assert os.stat(top / "hollow").st_mode == stat.S_IFDIR | 0o750
    random = os.stat(top / "random")
    assert (random.st_mode, random.st_mtime_ns) == (stat.S_IFREG | 0o640, 1_700_000_000_123_456_789)
    assert os.getxattr(top / "random", "user.sample") == b"\0\xff binary"
    assert eb.json("stat", "random")["uid"] == 0

    old = eb.get(STATE)
    eb.put(STATE, old + b"more", "--if-generation=2")
    assert eb.get("link") == old + b"more"
    eb("rollback", "gone/inside", 1)
    assert eb.get("gone/inside") == b"under a removed directory\n"
    eb("mv", "states", "hollow/states")
    eb("verify")


def test_a_sync_rule_and_its_copy_are_known(etcd, within):
    load_keys(etcd)
    (rule,) = within("plain").json("sync", "status")
    assert (rule["path"], rule["selector"]) == ("shared", "copies=yes")
    assert "plain" in within("gzip")("stat", "shared").text


@pytest.mark.parametrize("name", ["plain", "vault"])
def test_a_backup_restores_whole(etcd, within, name):
    etcd.ctl("del", "--prefix", "/etcdblob/")
    eb = within(name)
    eb("backup", "restore", "--file", SAMPLES / f"{name}.backup")
    assert_holds_the_sample(eb, name)


@pytest.mark.parametrize("draft", EXPECTED["drafts"], ids=lambda each: f"{each['namespace']}-{each['state']}")
def test_a_rescued_draft_is_read_and_published(etcd, within, draft):
    load_keys(etcd)
    eb = within(draft["namespace"])
    eb.state_folder.mkdir(mode=0o700, parents=True)
    shutil.copytree(SAMPLES / "rescue", eb.state_folder / "rescue")
    (eb.state_folder / "rescue").chmod(0o700)
    fields = ("namespace", "path", "state", "size")
    (found,) = [each for each in eb.json("recover", "ls") if all(each[f] == draft[f] for f in fields)]
    assert found["encrypted"] == (draft["namespace"] == "vault")
    assert describe(eb("recover", "get", found["id"]).stdout) == (draft["size"], draft["sha256"])
    eb("recover", "publish", found["id"], "--force")
    assert describe(eb.get(draft["path"])) == (draft["size"], draft["sha256"])
