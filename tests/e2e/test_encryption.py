"""Encrypted namespaces, as their users and as someone with access to etcd see them."""

import hashlib
import os
import stat

import pytest
from support import MIB, random_bytes


@pytest.fixture
def vault(eb):
    eb("keygen", "key")
    eb("ns", "create", "default", "--encrypt", "--key-file", "key")
    return eb.with_env(ETCDBLOB_KEY_FILE="key")


def area(vault, etcd, name):
    return etcd.values(f"{vault.prefix}/default/{name}/")


def test_keygen_makes_a_private_file_and_never_overwrites(offline, tmp_path):
    first = offline.json("keygen", "key")
    key = (tmp_path / "key").read_bytes()
    assert stat.S_IMODE((tmp_path / "key").stat().st_mode) == 0o600
    offline.fails(4, "keygen", "key")
    assert (tmp_path / "key").read_bytes() == key
    assert offline.json("keygen", "other")["key_fingerprint"] != first["key_fingerprint"]


def test_nothing_of_the_content_reaches_etcd(vault, etcd):
    small, large = random_bytes(1000, 1), random_bytes(2 * MIB, 2)

    def leaks(namespace):
        values = etcd.values(f"{vault.prefix}/{namespace}/")
        seen = "".join(values).encode() + b"".join(values.values())
        hashes = [hashlib.sha256(bytes([tag]) + small) for tag in range(256)]
        return {
            "content": small[100:132] in seen or large[MIB : MIB + 32] in seen,
            "hash": any(h.digest() in seen or h.hexdigest().encode() in seen for h in hashes),
        }

    plain = vault.with_env(ETCDBLOB_KEY_FILE=None, ETCDBLOB_NAMESPACE="plain")
    for runner in (vault, plain):
        runner.put("small", small)
        runner.put("large", large)
    assert leaks("plain") == {"content": True, "hash": True}
    assert leaks("default") == {"content": False, "hash": False}


def test_deduplication_patches_history_and_gc_keep_working(vault, etcd):
    first = random_bytes(3 * MIB)
    second = first[:5000] + b"an edit" + first[5007:]
    vault.put("f", first)
    stored = sum(map(len, area(vault, etcd, "data").values()))
    vault.put("copy", first)
    vault.put("f", second)
    assert sum(map(len, area(vault, etcd, "data").values())) < stored + 0.02 * MIB
    assert vault.json("stat", "f")["patched_chunks"] > 0
    vault("gc")
    assert (vault.get("f"), vault.get("f", "--generation=1")) == (second, first)
    vault("rm", "--purge", "f", "copy")
    vault("gc")
    assert area(vault, etcd, "data") == {}


@pytest.mark.parametrize("name", ["data", "meta/entry", "history"])
@pytest.mark.parametrize("change", ["alter", "swap", "cut"])
def test_tampering_is_detected(vault, etcd, name, change):
    vault.put("a", b"pay alice")
    vault.put("b", b"pay bob")
    records = {key: value for key, value in area(vault, etcd, name).items() if key[-1] != "/"}
    assert len(records) == 2
    for key, other in zip(records, reversed(records.values())):
        value = bytearray(records[key])
        value[len(value) // 2] ^= 1
        etcd.put(key, {"alter": bytes(value), "swap": other, "cut": records[key][:-1]}[change])
    for path in "ab":
        vault.fails(6, "history" if name == "history" else "get", path)


def test_a_plain_entry_cannot_be_slipped_in(vault, etcd):
    vault.with_env(ETCDBLOB_KEY_FILE=None).put("f", b"forged", "-n", "plain")
    for key, value in etcd.values(f"{vault.prefix}/plain/").items():
        if not key.endswith("/settings"):
            etcd.put(key.replace("/plain/", "/default/"), value)
    result = vault("get", "f", status=None)
    assert result.status in (1, 6) and result.stdout == b""


def test_a_bad_key_is_refused_before_anything_is_written(vault, etcd, tmp_path):
    vault("keygen", "wrong")
    (tmp_path / "junk").touch(mode=0o600)
    (tmp_path / "open").write_bytes((tmp_path / "key").read_bytes())
    (tmp_path / "open").chmod(0o644)
    revision = etcd.revision_at_rest()

    def refusal(key):
        return vault.with_env(ETCDBLOB_KEY_FILE=key).fails(1, "put", "-", "dir/f", input=b"x")

    assert "--key-file" in refusal(None)
    for name in ("wrong", "absent", "junk", "open"):
        assert str(tmp_path / name) in refusal(name)
    assert "chmod" in refusal("open")
    assert etcd.revision() == revision


def test_a_key_in_a_pipe_serves_once_and_says_so(vault, tmp_path):
    key = (tmp_path / "key").read_bytes()
    piped = vault.with_env(ETCDBLOB_KEY_FILE="/dev/stdin")
    vault.put("f", b"secret")
    assert piped("get", "f", input=key).stdout == b"secret"
    twice = piped.fails(1, "ns", "rekey", "--new-key-file", "/dev/stdin", input=key)
    assert "a pipe with nothing left" in twice


def test_a_client_with_a_key_refuses_a_plain_namespace(vault, etcd):
    vault.with_env(ETCDBLOB_KEY_FILE=None)("ns", "create", "plain")
    revision = etcd.revision_at_rest()
    assert "not encrypted" in vault.fails(1, "put", "-", "f", "-n", "plain", input=b"secret")
    assert etcd.revision() == revision


def test_a_first_write_with_a_key_makes_an_encrypted_namespace(vault):
    vault.put("f", b"secret", "-n", "new")
    assert vault.json("ns", "ls", "new")[0]["encrypted"]


def test_a_key_file_may_be_readable_by_a_group_of_ours(vault, tmp_path):
    (tmp_path / "key").chmod(0o440)
    vault.put("f", b"secret")
    for mode in (0o444, 0o460):
        (tmp_path / "key").chmod(mode)
        assert "chmod" in vault.fails(1, "get", "f")
    if os.geteuid() == 0:  # only root can give a file to any group
        os.chown(tmp_path / "key", -1, max([os.getegid(), *os.getgroups()]) + 1)
        (tmp_path / "key").chmod(0o440)
        assert "chmod" in vault.fails(1, "get", "f")


def test_sizes_do_not_identify_a_file_and_cost_little(vault, etcd):
    def sizes(runner, namespace):
        runner.put("f", content, "-n", namespace)
        return sorted(map(len, etcd.values(f"{vault.prefix}/{namespace}/data/").values()))

    content = random_bytes(6 * MIB)
    plain = sizes(vault.with_env(ETCDBLOB_KEY_FILE=None), "plain")
    one, other = sizes(vault, "one"), sizes(vault, "other")
    assert one != other
    assert set(one) & set(other)  # only padding makes chunks that are cut differently equal in size
    assert sum(plain) * 1.005 < sum(one) < sum(plain) * 1.05
