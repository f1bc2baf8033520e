"""Opens all of stored format 2. No later release may change this file or its samples."""

import base64
import hashlib
import json
import os
import shutil
import urllib.request

import pytest
from support import PATIENCE, REPOSITORY

SAMPLES = REPOSITORY / "tests" / "samples" / "format-2"
SAMPLES_SHA256 = "e304865fba3a113b032d3ba1c4d216c40b8a337cba4ea0b54c2155a3f54a47a1"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


def describe(content):
    return {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def recorded(item):
    return {"size": item["size"], "sha256": item["sha256"]}


def load_keys(etcd):
    etcd.ctl("del", "--prefix", "/etcdblob/")
    gateway = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    items = sorted(map(json.loads, (SAMPLES / "keys.jsonl").read_text().splitlines()), key=lambda item: item["revision"])
    for item in items:
        put = {"key": base64.b64encode(item["key"].encode()).decode(), "value": item["value"]}
        gateway.open(f"{etcd.endpoints}/v3/kv/put", json.dumps(put).encode(), PATIENCE).close()


@pytest.fixture
def within(eb, tmp_path):
    key = tmp_path / "key"
    key.touch(0o600)
    key.write_bytes((SAMPLES / "test-only.key").read_bytes())
    return lambda name: eb.with_env(
        ETCDBLOB_PREFIX=None, ETCDBLOB_NAMESPACE=name, ETCDBLOB_KEY_FILE=key if name == "vault" else None
    )


def assert_holds_the_sample(eb, name, tmp_path):
    for path, file in EXPECTED["namespaces"][name].items():
        assert eb.generations(path) == [each["generation"] for each in file["generations"]]
        for each in file["generations"]:
            assert describe(eb.get(path, "--generation", each["generation"])) == recorded(each), path
        assert eb("stat", path, status=None).status == (3 if file["removed"] else 0)
    for path, trees in EXPECTED["bundles"].items():
        for number, tree in enumerate(trees, 1):
            eb("get", "-r", path, tmp_path / str(number), "--generation", number)
            assert {file: describe((tmp_path / str(number) / file).read_bytes()) for file in tree} == tree
            assert os.readlink(tmp_path / str(number) / "link") == "tls.crt"
    exported = json.loads(eb("export-k8s", "imported").stdout)
    assert (exported["kind"], exported["type"], exported["data"]) == ("Secret", "example/sample", {"a": "Yg=="})
    assert eb.get("tagged", "--generation", "good") == b"good\n"
    done, half_way, good = eb.json("history", "tagged")
    assert done["run"] == half_way["run"] != good.get("run") and good["message"] == "before the change"
    assert eb.json("hold", "ls")[0]["pending_deletion"]
    eb("verify")
    assert eb.json("put", "-", "purged", input=b"again")["generation"] == 2


def test_the_samples_are_the_frozen_ones():
    files = sorted(path for path in SAMPLES.rglob("*") if path.is_file())
    listing = "".join(f"{describe(file.read_bytes())['sha256']}  {file.relative_to(SAMPLES)}\n" for file in files)
    assert describe(listing.encode())["sha256"] == SAMPLES_SHA256


@pytest.mark.parametrize("name", EXPECTED["namespaces"])
def test_the_keys_open_whole_after_a_collection(etcd, within, name, tmp_path):
    load_keys(etcd)
    within(name)("gc")
    assert_holds_the_sample(within(name), name, tmp_path)


@pytest.mark.parametrize("name", ["plain", "vault"])
def test_a_backup_restores_whole(etcd, within, name, tmp_path):
    etcd.ctl("del", "--prefix", "/etcdblob/")
    within(name)("backup", "restore", "--file", SAMPLES / f"{name}.backup")
    assert_holds_the_sample(within(name), name, tmp_path)


def test_each_rescued_draft_is_read(etcd, within):
    load_keys(etcd)
    rescue = within("plain").state_folder / "rescue"
    rescue.parent.mkdir(mode=0o700, parents=True)
    shutil.copytree(SAMPLES / "rescue", rescue).chmod(0o700)
    for draft in EXPECTED["drafts"]:
        eb = within(draft["namespace"])
        (found,) = [each for each in eb.json("recover", "ls") if all(each[key] == draft[key] for key in ("namespace", "path"))]
        assert describe(eb("recover", "get", found["id"]).stdout) == recorded(draft)
