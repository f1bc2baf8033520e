"""Backups in S3: a real MinIO for the protocol, and a stand-in for what goes wrong."""

import base64
import signal
import subprocess
import threading
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest
from backup_fixtures import ACCESS_KEY, HANG_UP, SECRET_KEY, put_empty, s3_error
from support import MIB, PATIENCE, free_port, random_bytes, require_tool

TWO_PARTS = random_bytes(9 * MIB)


def names(eb, *words):
    return [item["name"] for item in eb.json("backup", *words)]


def save(eb, *words):
    return eb.json("backup", "save", *words)["name"]


@pytest.fixture
def small(eb):
    eb.put("f", b"small")
    return eb


@pytest.fixture
def large(eb):
    eb.put("f", TWO_PARTS)
    return eb


def test_multipart_round_trip_in_a_folder_of_odd_characters(large, offline, bucket):
    flags = bucket.flags(folder="a b+c/%41&=?#<é>\"'*~(x)")
    name = save(large, *flags)
    assert names(offline, "ls", *flags) == [name]
    large("backup", "restore", name, "-n", "copy", *flags)
    assert large.get("f", "-n", "copy") == TWO_PARTS
    assert "backup ls" in offline.fails(3, "backup", "verify", "absent", *flags)
    offline("backup", "rm", name, *flags)
    assert names(offline, "ls", *flags) == []


def test_a_listing_past_1000_objects_with_a_plus_in_its_query(small, bucket):
    flags = bucket.flags(folder="a+b")
    assert put_empty(bucket.endpoint, f"{bucket.name}/a%2Bb/[1000-2000]")
    ours = [save(small, *flags) for _ in range(2)]
    assert small.json("backup", "verify", "latest", *flags)["name"] == ours[1]
    assert names(small, "prune", "--retention", 1, *flags) == ours[:1]
    assert names(small, "ls", *flags) == ours[1:]


def test_retention_keeps_to_exactly_one_folder(small, bucket):
    others = {folder: save(small, *bucket.flags(folder=folder)) for folder in ("ab", "a/b", None)}
    ours = [save(small, *bucket.flags(folder=folder)) for folder in ("a", "a/", "/a//")]
    assert names(small, "prune", "--retention", 1, *bucket.flags(folder="a")) == ours[:2]
    assert names(small, "prune", "--retention", 1, *bucket.flags()) == []
    for folder, name in {**others, "a": ours[2]}.items():
        assert names(small, "ls", *bucket.flags(folder=folder)) == [name]


def test_dns_lookup_and_credentials_from_variables(small, bucket):
    host = bucket.endpoint.replace("127.0.0.1", "localhost")
    flags = bucket.flags(endpoint=host, bucket_lookup_type="dns", access_key=None, secret_key=None)
    assert "AWS_ACCESS_KEY_ID" in small.fails(2, "backup", "save", *flags)
    eb = small.with_env(AWS_ACCESS_KEY_ID=ACCESS_KEY, AWS_SECRET_ACCESS_KEY=SECRET_KEY)
    name = save(eb, *flags)
    assert names(eb, "ls", *flags) == names(small, "ls", *bucket.flags()) == [name]


def test_refusals_name_the_remedy(offline, bucket):
    for change, remedy in [
        ({"secret_key": "not-the-secret"}, "check the secret key"),
        ({"access_key": "nobody"}, "check the access key"),
        ({"bucket": "absent"}, "make the bucket"),
        ({"insecure": None}, "s3-insecure"),
        ({"endpoint": f"127.0.0.1:{free_port()}", "timeout": "300ms"}, "check the endpoint"),
    ]:
        error = offline.fails(1, "backup", "ls", "--log-level=error", *bucket.flags(**change))
        assert remedy in error and "not-the-secret" not in error and SECRET_KEY not in error


def test_stored_settings_are_read_afresh_and_never_merged(eb, bucket):
    stored = ("--s3-config", "s3.conf")
    eb.put("s3.conf", bucket.config(folder="one"))
    first = save(eb, *stored)
    eb.put("s3.conf", bucket.config(folder="two"))
    assert names(eb, "ls", *stored) == []

    result = eb("backup", "save", *stored, *bucket.flags())
    assert "ignoring the S3 settings in 's3.conf'" in result.stderr
    assert len(names(eb, "ls", *bucket.flags())) == 1
    result = eb("backup", "ls", *stored, "--s3-endpoint", bucket.endpoint, status=2)
    assert "--s3-bucket" in result.stderr

    eb.put("s3.conf", bucket.config(secret_key=None))
    with_variable = eb.with_env(AWS_SECRET_ACCESS_KEY=SECRET_KEY)
    assert "etcd-s3-secret-key: it is missing" in with_variable.fails(2, "backup", "save", *stored)
    assert "etcd-s3-secret-key" in eb("backup", "status", status=1).text

    eb.put("s3.conf", bucket.config(folder="one"))
    eb("backup", "restore", first, "-n", "copy", *stored, "--s3-config-namespace", "default")


def test_a_restore_that_brings_back_old_credentials_is_noticed(eb, mock_bucket):
    eb("keygen", "key")
    eb("ns", "create", "default", "--encrypt", "--key-file", "key")
    eb = eb.with_env(ETCDBLOB_KEY_FILE="key")
    eb.put("s3.conf", mock_bucket.config())
    save(eb, "--s3-config", "s3.conf")
    eb("backup", "save", "--file", "b.ebk")
    copy = eb.with_env(ETCDBLOB_NAMESPACE="copy")
    result = copy("backup", "restore", "--file", "b.ebk")
    assert "warning" in result.stderr and "'s3.conf'" in result.stderr

    mock_bucket.faults["put"] = [s3_error(403, "InvalidAccessKeyId")]
    copy.fails(1, "backup", "save", "--s3-config", "s3.conf")
    status = copy.json("backup", "status", status=1)
    assert status["last_success"] is None
    assert "InvalidAccessKeyId" in status["last_error"]["message"]


def test_listings_are_paged(small, mock_bucket):
    flags = mock_bucket.flags(folder="a b")
    ours = [save(small, *flags) for _ in range(5)]
    mock_bucket.objects["a b/deeper/" + ours[0]] = mock_bucket.objects["a b/\x01"] = b""
    mock_bucket.faults["list"] = [None, s3_error(503, "SlowDown")]
    assert names(small, "ls", *flags) == ours[::-1]
    assert names(small, "prune", "--retention", 2, *flags) == ours[:3]
    assert len(mock_bucket.objects) == 4

    again = b"<IsTruncated>true</IsTruncated><NextContinuationToken>x</NextContinuationToken>"
    mock_bucket.faults["list"] = [(200, b"<ListBucketResult>%s</ListBucketResult>" % again, {})] * 3
    assert "come to an end" in small.fails(1, "backup", "prune", "--retention", 1, *flags)


def test_passing_faults_are_retried(large, mock_bucket):
    def complete_and_hang_up(request):
        mock_bucket.serve(request)
        return HANG_UP

    mock_bucket.faults = {
        "start": [s3_error(503, "SlowDown")],
        "part": [HANG_UP, (502, b"<html>Bad gateway", {}), None, s3_error(400, "RequestTimeout")],
        "complete": [s3_error(200, "InternalError"), complete_and_hang_up],
        "get": [None, None, s3_error(500, "InternalError"), HANG_UP],
    }
    name = save(large, *mock_bucket.flags())
    assert large.json("backup", "verify", name, *mock_bucket.flags())["files"] == 1
    assert not any(mock_bucket.faults.values()) and "abort" not in mock_bucket.steps()
    listed = ElementTree.fromstring(mock_bucket.requests[mock_bucket.steps().index("complete")].body)
    assert [tag.text for tag in listed.iter("ETag")] == ['"<&>"'] * 2

    for size in (0, 8 * MIB):
        mock_bucket.objects["cut"] = mock_bucket.objects[name][:size]
        assert "cut off" in large.fails(6, "backup", "verify", "cut", *mock_bucket.flags())


def test_a_failed_or_interrupted_upload_is_aborted(large, mock_bucket):
    flags = mock_bucket.flags(session_token="the-token")
    mock_bucket.faults["part"] = [None, s3_error(403, "ExpiredToken", "the-token has expired")]
    error = large.fails(1, "backup", "save", *flags)
    assert "renew the session token" in error and "the-token" not in error
    assert mock_bucket.steps() == ["list", "start", "part", "part", "abort"]
    assert all("x-amz-security-token" in r.headers["Authorization"] for r in mock_bucket.requests)

    arrived, finished = threading.Event(), threading.Event()
    mock_bucket.faults["part"] = [lambda _: (arrived.set(), finished.wait(PATIENCE), HANG_UP)[2]]
    process = large.start("backup", "save", *flags)
    assert arrived.wait(PATIENCE)
    arguments = Path(f"/proc/{process.pid}/cmdline").read_text()
    assert "--s3-bucket" in arguments and SECRET_KEY not in arguments and "the-token" not in arguments
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) != 0
    finished.set()
    assert mock_bucket.uploads == mock_bucket.objects == {}


def test_a_collection_and_compaction_meanwhile_start_it_again(offline, make_etcd, mock_bucket):
    etcd = make_etcd()
    eb = offline.on(etcd)
    eb.put("big", random_bytes(16 * MIB))
    eb.put("stays", b"x")

    def purge(_):
        eb("rm", "--purge", "big")
        etcd.ctl("del", "--prefix", f"{eb.prefix}/default/data/")
        eb("rm", "--purge", "stays")
        eb.put("new", b"")
        etcd.ctl("compact", "--physical", etcd.revision())

    mock_bucket.faults["part"] = [purge]
    name = save(eb, *mock_bucket.flags())
    assert mock_bucket.steps() == ["list", "start", "part", "abort", "put"]
    assert eb.json("backup", "verify", name, *mock_bucket.flags())["files"] == 1


def test_what_is_not_s3_is_not_believed(small, mock_bucket, make_mock_bucket):
    elsewhere = make_mock_bucket()
    redirect = (307, b"", {"Location": f"http://{elsewhere.endpoint}/mock/x"})
    mock_bucket.faults["put"] = [(200, b"<html>Welcome</html>", {}), redirect]
    assert "no ETag" in small.fails(1, "backup", "save", *mock_bucket.flags())
    assert "no redirect" in small.fails(1, "backup", "save", *mock_bucket.flags())
    assert elsewhere.requests == []

    silence = threading.Event()
    mock_bucket.faults["list"] = [lambda _: (silence.wait(PATIENCE), HANG_UP)[1]]
    assert "s3-timeout" in small.fails(1, "backup", "ls", *mock_bucket.flags(timeout="200ms"))
    silence.set()


@pytest.mark.large
def test_an_endless_listing_does_not_fill_memory(offline, mock_bucket):
    item = b"<Contents><Key>a-20260131T120000.000Z-0123456789abcdef.ebk</Key></Contents>"
    items = b"<ListBucketResult><IsTruncated>true</IsTruncated>" + item * 101_000

    def page(_):
        token = b"<NextContinuationToken>%d</NextContinuationToken>" % len(mock_bucket.requests)
        return 200, items + token + b"</ListBucketResult>", {}

    mock_bucket.faults["list"] = [page] * 8
    assert "over 500000 backups" in offline.fails(1, "backup", "ls", *mock_bucket.flags())
    assert len(mock_bucket.requests) == 5


def test_proxy_variables_count_unless_the_proxy_is_set(eb, mock_bucket, make_mock_bucket):
    proxy, other = make_mock_bucket(), make_mock_bucket()
    url = f"http://{proxy.endpoint}"

    def reached(*words, **variables):
        eb.with_env(**variables)("backup", "ls", *words)
        (server,) = [each for each in (mock_bucket, proxy, other) if each.requests]
        assert server is mock_bucket or server.requests[0].target.startswith(f"http://{mock_bucket.endpoint}/mock/")
        server.requests.clear()
        return server

    flags = mock_bucket.flags()
    assert reached(*flags, http_proxy=url) is reached(*flags, HTTP_PROXY=proxy.endpoint) is proxy
    assert reached(*flags, HTTPS_PROXY=url, http_proxy="") is mock_bucket
    assert reached(*flags, http_proxy=url, NO_PROXY="example.com,127.0.0.1") is mock_bucket
    assert reached(*flags, "--s3-proxy=none", http_proxy=url) is mock_bucket
    assert reached(*flags, f"--s3-proxy=http://{other.endpoint}", http_proxy=url, NO_PROXY="*") is other
    eb.put("s3.conf", mock_bucket.config())
    eb.put("direct.conf", mock_bucket.config(proxy="none"))
    assert reached("--s3-config=s3.conf", http_proxy=url) is proxy
    assert reached("--s3-config=direct.conf", http_proxy=url) is mock_bucket

    # The stand-in does not know CONNECT.
    tunnelled = eb.with_env(HTTPS_PROXY=f"http://me:hush@{proxy.endpoint}")
    error = tunnelled.fails(1, "backup", "ls", *mock_bucket.flags(insecure=None, timeout="300ms"))
    assert "HTTPS_PROXY" in error and "hush" not in error


def test_certificates_are_checked(eb, make_mock_bucket):
    line = "req -x509 -newkey ed25519 -nodes -subj /CN=s3 -addext subjectAltName=IP:127.0.0.1"
    line += " -keyout key.pem -out ca.pem"
    subprocess.run([require_tool("openssl"), *line.split()], cwd=eb.cwd, check=True, capture_output=True)
    bucket = make_mock_bucket(eb.cwd / "ca.pem", eb.cwd / "key.pem")
    pem = (eb.cwd / "ca.pem").read_text()

    assert "s3-endpoint-ca" in eb.fails(1, "backup", "ls", *bucket.flags(insecure=None))
    misnamed = bucket.endpoint.replace("127.0.0.1", "localhost")
    eb.fails(1, "backup", "ls", *bucket.flags(insecure=None, endpoint_ca="ca.pem", endpoint=misnamed))
    assert bucket.requests == []
    eb("backup", "ls", *bucket.flags(insecure=None, skip_ssl_verify=True))
    eb("backup", "ls", *bucket.flags(insecure=None, endpoint_ca="ca.pem"))
    for form in (pem, "|\n  " + pem.replace("\n", "\n  "), base64.b64encode(pem.encode()).decode()):
        eb.put("s3.conf", bucket.config(insecure=None, endpoint_ca=form, folder="after"))
        eb("backup", "ls", "--s3-config", "s3.conf")
    assert len(bucket.requests) == 5
