"""A namespace of format 1 is read as it is, and upgraded by its first change."""

import fcntl
import subprocess
import time

import pytest
from support import PATIENCE, REPOSITORY, require_tool
from test_format_1 import EXPECTED, STATE, assert_holds_the_sample, load_keys, within

__all__ = ["within"]

SETTINGS = "/etcdblob/plain/meta/settings"


def stored_format(eb):
    (found,) = eb.json("ns", "ls", eb.env["ETCDBLOB_NAMESPACE"])
    return found["format"]


def protoc(verb, message, data):
    line = [require_tool("protoc"), f"--{verb}=etcdblob.{message}", "store.proto"]
    options = {"capture_output": True, "check": True, "timeout": PATIENCE}
    return subprocess.run(line, cwd=REPOSITORY / "proto", input=data, **options).stdout


@pytest.mark.parametrize("name", EXPECTED["namespaces"])
def test_every_generation_outlasts_the_upgrade(etcd, within, name):
    load_keys(etcd)
    eb = within(name)
    assert_holds_the_sample(eb, name)
    eb("gc")
    eb("backup", "save", "--dir", "backups")
    eb.fails(4, "put", "--if-generation", 99, "-", STATE, input=b"refused")
    assert stored_format(eb) == 1

    eb.put("new", b"the first change")
    assert stored_format(eb) == 2
    assert etcd.keys(f"/etcdblob/{name}/generation/")
    assert_holds_the_sample(eb, name)


def test_a_lock_of_an_older_client_holds_the_upgrade_back(etcd, within, mount):
    load_keys(etcd)
    eb = within("plain")
    lock = protoc("encode", "Lock", b'id: "old" kind: 3 ranges { last: 1 exclusive: true }')
    etcd.put("/etcdblob/plain/meta/lock/0000000000000001/other/0000000100000000", lock)
    for change in (["put", "-", "new"], ["rm", "random"], ["ns", "set", "--keep", 5]):
        assert "an older etcdblob holds a lock" in eb(*change, input=b"new", status=4).stderr

    eb("unlock", "other", "old")
    assert stored_format(eb) == 1
    with open(mount(runner=eb) / "random") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        assert stored_format(eb) == 2
        eb.put("new", b"new")


def test_the_old_defaults_become_the_new_ones_and_a_long_record_is_split(etcd, within):
    load_keys(etcd)
    eb = within("plain")
    text = protoc("decode", "Settings", etcd.values(SETTINGS)[SETTINGS])
    text += b"keep: 10 keep_removed_ms: 86400000"
    lines = [line for line in text.splitlines()[:-1] if not line.startswith(b"keep")]
    etcd.put(SETTINGS, protoc("encode", "Settings", b"\n".join([*lines, text.splitlines()[-1]])))
    (found,) = eb.json("ns", "ls", "plain")
    assert (found["keep_for_seconds"], found["keep_removed_seconds"]) == (7 * 86400, 90 * 86400)

    key = "/etcdblob/plain/history/0000000000000001/long"
    generations = b"".join(b"generations { number: %d id: %d }" % (n, n) for n in range(900, 0, -1))
    etcd.put(key, protoc("encode", "History", generations + b"removed: 1"))
    eb.put("long", b"again")
    assert eb.generations("long") == list(range(901, 0, -1))
    assert len(etcd.values(key)[key]) < 400


def test_a_generation_purged_from_a_record_of_format_1_leaves_a_gap_in_time(etcd, within):
    load_keys(etcd)
    eb = within("plain")
    then = time.strftime("%FT%TZ", time.gmtime(time.time() - 1))
    first = eb.get(STATE, "--generation=1")
    chunks = etcd.values("/etcdblob/plain/data/")
    for key in chunks:
        etcd.put(key, b"rubbish")
    eb.put(STATE, b"third", "--force")
    eb("rm", "--purge", "--generation=2", STATE)
    for key, value in chunks.items():
        etcd.put(key, value)
    assert eb.generations(STATE) == [3, 1] and eb.get(STATE, "--generation=1") == first
    assert "no longer retained" in eb.fails(3, "get", STATE, "--at", then)
