"""S3 settings from k3s's Secret, and keys from AWS's files."""

import base64
import json
import re
from pathlib import Path

import pytest
from backup_fixtures import ACCESS_KEY, SECRET_KEY, readable
from certificates import issue
from support import wait_until

STORED = ("--s3-config", "kube-system/s3")
UNSET = ["endpoint-ca", "endpoint-ca-name", "session-token", "bucket-lookup-type", "region", "proxy"]


def keys_of(bucket, **changes):
    usual = {**dict.fromkeys(UNSET, ""), "skip-ssl-verify": "false", "timeout": "5m", "retention": 5}
    settings = {**usual, **bucket.settings(**changes)}
    return {f"etcd-s3-{key}": "true" if value is True else str(value) for key, value in settings.items()}


def encoded(keys):
    return {key: base64.b64encode(value.encode()).decode() for key, value in keys.items()}


def as_json(kind, name, **fields):
    return json.dumps({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}).encode()


def as_yaml(kind, name, field, keys):
    lines = "".join(f"  {key}: {json.dumps(value)}\n" for key, value in keys.items())
    return f"apiVersion: v1\nkind: {kind}\nmetadata:\n  name: {name}\n{field}:\n{lines}".encode()


def store(eb, form, keys):
    if form == "bundle":
        eb("import-k8s", "-", STORED[1], "--force", input=as_yaml("Secret", "s3", "stringData", keys))
        return
    syntax, field = form.split()
    values = encoded(keys) if field == "data" else keys
    text = as_yaml("Secret", "s3", field, values) if syntax == "yaml" else as_json("Secret", "s3", **{field: values})
    eb.put(STORED[1], text)


@pytest.mark.parametrize("form", ["yaml stringData", "yaml data", "json stringData", "json data", "bundle"])
def test_the_secret_works_and_stays_out_of_the_backup(eb, bucket, form):
    eb.put("f", b"an ordinary file")
    store(eb, form, keys_of(bucket, folder="k3s", proxy="none"))
    saved = eb.json("backup", "save", *STORED)
    assert saved["location"].startswith(f"s3://{bucket.name}/k3s/")
    assert eb("backup", "get", "latest", "f", *STORED).stdout == b"an ordinary file"

    text = readable(eb("backup", "save", "--file", "-").stdout)
    assert b"an ordinary file" in text
    assert SECRET_KEY.encode() not in text and base64.b64encode(SECRET_KEY.encode()) not in text


def test_settings_are_left_out_though_unused_but_what_quotes_them_is_not(eb, mock_bucket):
    pem = "-----BEGIN CERTIFICATE-----\n" + "AAAA\n" * 40 + "-----END CERTIFICATE-----"
    eb.put("long", mock_bucket.config(endpoint_ca=pem))
    eb.put("mistyped", as_json("Secret", "s3", stringData={"etcd-s3-bukcet": "b", **keys_of(mock_bucket)}))
    eb.put("page", b"etcd-s3-secret-key = example\n" + b"Some words on it.\n" * 40)
    others = [as_yaml("ConfigMap", f"c{n}", "data", {"a": "b"}) for n in range(9)]
    eb.put("app", b"---\n".join([as_yaml("Secret", "s3", "stringData", {"etcd-s3-secret-key": "x"}), *others]))
    left_out = eb.json("backup", "save", "--file", "b.ebk")["left_out"]
    assert [each["path"] for each in left_out] == ["long", "mistyped"]


@pytest.mark.parametrize("form", ["pem", "manifest", "bundle", "same file"])
def test_the_authority_that_the_secret_names(eb, make_mock_bucket, form):
    for name in ("ca", "unrelated"):
        issue(eb.cwd, name)
    issue(eb.cwd, "server", ca="ca")
    bucket = make_mock_bucket(eb.cwd / "server.pem", eb.cwd / "server.key")
    ca, unrelated = ((eb.cwd / f"{name}.pem").read_text() for name in ("ca", "unrelated"))
    keys = keys_of(bucket, insecure="false", endpoint_ca=unrelated, endpoint_ca_name="s3-ca")
    store(eb, "yaml stringData", keys)
    assert "'kube-system/s3-ca': it is missing" in eb.fails(3, "backup", "ls", *STORED)

    config_map = as_yaml("ConfigMap", "s3-ca", "data", {"a.crt": unrelated.strip(), "b.crt": ca})
    if form == "bundle":
        eb("import-k8s", "-", "kube-system/s3-ca", input=config_map)
    elif form == "same file":
        eb.put(STORED[1], config_map + b"---\n" + eb.get(STORED[1]))
    else:
        eb.put("kube-system/s3-ca", b"no certificate")
        assert "no certificate in PEM" in eb.fails(2, "backup", "ls", *STORED)
        eb.put("kube-system/s3-ca", ca.encode() if form == "pem" else config_map)
    eb("backup", "ls", *STORED)
    assert bucket.steps() == ["list"]

    store(eb, "yaml stringData", {**keys, "etcd-s3-endpoint-ca-name": "../s3-ca"})
    assert "only the name" in eb.fails(2, "backup", "ls", *STORED)


def test_the_secrets_retention_is_the_default_of_the_agent_and_of_prune(eb, agent, mock_bucket):
    store(eb, "bundle", keys_of(mock_bucket, retention=2))
    for _ in range(3):
        eb("backup", "save", *STORED)
    assert len(mock_bucket.objects) == 3
    assert len(eb.json("backup", "prune", *STORED)) == 1

    def kept_after(saves, *words):
        running = agent(*STORED, "--backup-interval=20ms", *words)
        wait_until(lambda: running.log.count("backed up") >= saves)
        running.stop()
        return len(mock_bucket.objects)

    # The agent may be stopped between a save and its pruning.
    assert kept_after(3) in (2, 3)
    assert kept_after(4, "--backup-retention=4") in (4, 5)
    store(eb, "bundle", keys_of(mock_bucket, retention=0))
    assert kept_after(3) >= 7


def signed_by(bucket):
    """The access key, the region and the session token of the last request."""
    headers = bucket.requests[-1].headers
    return *re.search(r"Credential=(.*?)/\d+/(.*?)/", headers["Authorization"]).groups(), headers["x-amz-security-token"]


def test_keys_come_from_aws_profiles(offline, mock_bucket, bucket):
    folder = Path(offline.env["HOME"], ".aws")
    folder.mkdir()
    (folder / "credentials").write_bytes(
        b"\xef\xbb\xbf[default]\r\naws_access_key_id = usual\r\naws_secret_access_key = hush\r\n\r\n"
        b'[tool]\r\ncredential_process = "/my tool" --json\r\n'
        b"[work]\r\nAWS_ACCESS_KEY_ID=work\r\naws_secret_access_key=hush\r\naws_session_token=t/+=\r\n"
    )
    (folder / "config").write_text("[profile work]\nregion = eu-west-1\ns3 =\n  max_concurrent_requests = 2\n")
    flags = mock_bucket.flags(access_key=None, secret_key=None)

    def signer(*words, **variables):
        offline.with_env(**variables)("backup", "ls", *flags, *words)
        return signed_by(mock_bucket)

    assert signer(AWS_SESSION_TOKEN="stray") == ("usual", "us-east-1", None)
    assert signer(AWS_PROFILE="work") == ("work", "eu-west-1", "t/+=")
    assert signer("--s3-region=mine", AWS_PROFILE="work")[1] == "mine"
    assert signer(AWS_PROFILE="work", AWS_ACCESS_KEY_ID="env", AWS_SECRET_ACCESS_KEY="x") == ("env", "us-east-1", None)

    def refusal(*words, **variables):
        return offline.with_env(**variables).fails(2, "backup", "ls", *flags, *words)

    assert "has no [absent]" in refusal(AWS_PROFILE="absent")
    assert "lacks aws_access_key_id" in refusal(AWS_PROFILE="tool")
    assert "absent" in refusal(AWS_SHARED_CREDENTIALS_FILE="absent")
    assert "--s3-secret-key: it is missing" in refusal("--s3-access-key=other")

    (offline.cwd / "keys").write_text(f"[default]\naws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}\n")
    offline.with_env(AWS_SHARED_CREDENTIALS_FILE="keys")("backup", "ls", *bucket.flags(access_key=None, secret_key=None))


def test_the_agent_reads_the_profile_for_each_backup(eb, agent, mock_bucket):
    def rotate(key):
        (eb.cwd / "new").write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key=hush\n")
        (eb.cwd / "new").rename(eb.cwd / "keys")

    eb.put("f", b"x")
    eb.env["AWS_SHARED_CREDENTIALS_FILE"] = "keys"
    rotate("first")
    running = agent("--backup-interval=20ms", *mock_bucket.flags(access_key=None, secret_key=None))
    running.wait_for("backed up")
    rotate("second")
    wait_until(lambda: signed_by(mock_bucket)[0] == "second")
    running.stop()
