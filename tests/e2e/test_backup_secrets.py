"""A backup carries no key to its own bucket, goes nowhere by accident, and skips nothing quietly."""

import pytest
from backup_fixtures import ACCESS_KEY, SECRET_KEY, readable
from support import random_bytes


def test_the_settings_and_their_history_are_left_out(eb, mock_bucket):
    eb.put("conf/s3", mock_bucket.config(secret_key="the-older-secret"))
    eb.put("conf/s3", mock_bucket.config())
    eb.put("conf/other", b"an ordinary file\n" * 20)
    eb("backup", "save", "--s3-config", "conf/s3")

    (archive,) = mock_bucket.objects.values()
    text = readable(archive)
    assert b"an ordinary file" in text
    assert SECRET_KEY.encode() not in text and b"the-older-secret" not in text

    copy = eb.with_env(ETCDBLOB_NAMESPACE="copy")
    assert "'conf/s3'" in copy("backup", "restore", "--file", "-", input=archive).stderr
    assert [entry["name"] for entry in copy.json("ls", "conf")] == ["other"]
    copy.fails(3, "history", "conf/s3")
    copy("verify")


@pytest.mark.parametrize("how", ["never used", "mistyped", "renamed", "removed", "edited into something else"])
def test_settings_are_known_by_their_content(eb, mock_bucket, how):
    filler = b"".join(b"# %s\n" % random_bytes(30, n).hex().encode() for n in range(100))
    eb.put("s3", filler + mock_bucket.config() + (b"etcd-s3-regoin x" if how == "mistyped" else b""))
    if how == "renamed":
        eb("mv", "s3", "kept")
    elif how == "removed":
        eb("rm", "s3")
    elif how.startswith("edited"):
        eb.put("s3", filler)
    archive = eb("backup", "save", "--file", "-").stdout
    assert SECRET_KEY.encode() not in readable(archive)

    eb("backup", "restore", "--file", "-", "-n", "copy", input=archive)
    eb("verify", "-n", "copy")
    if how.startswith("edited"):
        assert eb.get("s3", "-n", "copy") == filler


def test_flags_that_displace_the_settings_must_be_complete(eb, mock_bucket):
    eb.put("s3", mock_bucket.config())
    # Were the guard to fail, this proxy keeps the request on this host.
    shell = eb.with_env(AWS_ACCESS_KEY_ID=ACCESS_KEY, AWS_SECRET_ACCESS_KEY=SECRET_KEY)
    stored = ["backup", "save", "--s3-config", "s3", f"--s3-proxy=http://{mock_bucket.endpoint}"]
    for missing in ("endpoint", "bucket", "access_key", "secret_key"):
        result = shell(*stored, *mock_bucket.flags(**{missing: None}), status=2)
        assert "--s3-" + missing.replace("_", "-") in result.stderr
    assert mock_bucket.requests == []


def make_encrypted(eb, name):
    eb("keygen", f"{name}.key")
    eb("ns", "create", name, "--encrypt", "--key-file", f"{name}.key")
    keyed = eb.with_env(ETCDBLOB_NAMESPACE=name, ETCDBLOB_KEY_FILE=f"{name}.key")
    keyed.put("f", name.encode())
    return keyed


def backed_up(folder):
    return sorted(path.name.split("-")[0] for path in folder.glob("*.ebk"))


def test_a_namespace_that_the_agent_cannot_open_is_a_failure(eb, tmp_path):
    eb.put("f", b"plain")
    vault = make_encrypted(eb, "vault")
    (tmp_path / "out").mkdir()
    assert "vault is not backed up" in eb("agent", "--once", "--backup-dir", "out", status=1).stderr
    assert backed_up(tmp_path / "out") == ["default"]
    assert vault.json("backup", "status", status=1)["state"] == "failing"

    eb("agent", "--once", "--backup-dir", "out", "--other-key-file", "vault.key")
    assert backed_up(tmp_path / "out") == ["default", "vault"]
    assert vault.json("backup", "status")["state"] == "ok"


def test_so_is_one_that_is_made_later(eb, agent, tmp_path):
    eb.put("f", b"plain")
    (tmp_path / "out").mkdir()
    running = agent("--backup-dir", "out")
    late = make_encrypted(eb, "late")
    running.wait_for("late is not backed up")
    assert late.json("backup", "status", status=1)["state"] == "failing"


def test_the_agent_takes_several_keys_beside_named_plain_namespaces(eb, tmp_path):
    for name in ("one", "two"):
        make_encrypted(eb, name)
    for name in ("open", "planted"):
        eb.put("f", b"plain", "-n", name)
    (tmp_path / "out").mkdir()
    keys = ["--key-file=one.key", "--other-key-file=two.key", "--plain-namespace=op*"]
    assert "planted" in eb("agent", "--once", "--backup-dir", "out", *keys, status=1).stderr
    assert backed_up(tmp_path / "out") == ["one", "open", "two"]
