"""For the backup tests: a real MinIO, a stand-in for S3 that misbehaves, and the archive format."""

from __future__ import annotations

import hashlib
import os
import ssl
import struct
import subprocess
import tempfile
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Callable, Iterator
from urllib.parse import parse_qsl, quote_plus, unquote, urlsplit
from xml.sax.saxutils import escape

import pytest
from support import Etcdblob, clean_environment, free_port, require_tool, wait_until

ACCESS_KEY = "backup-user"
SECRET_KEY = "s3cr3t/with+odd:chars="
MAGIC = b"etcdblob backup\n"
ZSTD = b"\x28\xb5\x2f\xfd"

Frame = tuple[bytes, bytes]


def with_clock(eb: Etcdblob, offset: str) -> Etcdblob:
    """Another runner, as on a host whose date is wrong by an offset such as "+365d"."""
    line = [require_tool("faketime"), "-m", "-f", offset, "printenv", "LD_PRELOAD"]
    return eb.with_env(
        LD_PRELOAD=subprocess.check_output(line, env=clean_environment(), text=True).strip(),
        FAKETIME=offset,
        FAKETIME_DONT_FAKE_MONOTONIC="1",
        # To release memory, ASan reads the clock inside malloc, where libfaketime's set-up deadlocks.
        ASAN_OPTIONS=eb.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0:allocator_release_to_os_interval_ms=-1",
    )


def frames_of(archive: bytes) -> list[Frame]:
    """Each frame's type and payload, read as docs/backup.md says."""
    frames, at = [], len(MAGIC)
    while at < len(archive):
        kind, size = struct.unpack_from(">cI", archive, at)
        frames.append((kind, archive[at + 5 : at + 5 + size]))
        at += 5 + size + 32
    assert archive_of(frames) == archive
    return frames


def archive_of(frames: list[Frame]) -> bytes:
    parts, checksum = [MAGIC], bytes(32)
    for kind, payload in frames:
        frame = struct.pack(">cI", kind, len(payload)) + payload
        checksum = hashlib.sha256(checksum + frame).digest()
        parts += [frame, checksum]
    return b"".join(parts)


def readable(archive: bytes) -> bytes:
    """All that someone with the archive and zstd can read."""
    parts = [archive]
    for _, payload in frames_of(archive):
        if ZSTD in payload:
            stored = payload[payload.index(ZSTD) :]
            parts.append(subprocess.run([require_tool("zstd"), "-dc"], input=stored, capture_output=True).stdout)
    return b"".join(parts)


@dataclass
class Bucket:
    endpoint: str
    name: str

    def settings(self, **changes: Any) -> dict[str, Any]:
        usual = {"endpoint": self.endpoint, "bucket": self.name, "insecure": True}
        merged = {**usual, "access_key": ACCESS_KEY, "secret_key": SECRET_KEY, **changes}
        return {key.replace("_", "-"): value for key, value in merged.items() if value is not None}

    def flags(self, **changes: Any) -> list[str]:
        pairs = self.settings(**changes).items()
        return [f"--s3-{key}" + ("" if value is True else f"={value}") for key, value in pairs]

    def config(self, **changes: Any) -> bytes:
        pairs = self.settings(**changes).items()
        return "".join(f"etcd-s3-{key} = {value}\n" for key, value in pairs).encode()


@pytest.fixture(scope="session")
def minio() -> Iterator[tuple[str, Path]]:
    """Its endpoint, and the folder in which each subfolder is a bucket."""
    endpoint = f"127.0.0.1:{free_port()}"
    env = {
        **clean_environment(),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_DOMAIN": "localhost",
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CI_CD": "1",  # or it refuses a disk that also holds the system
    }
    line = ["setpriv", "--pdeathsig", "KILL", require_tool("minio"), "server", "--quiet"]
    with tempfile.TemporaryDirectory(prefix="eb-minio-") as home:
        data = Path(home, "data")
        with subprocess.Popen(
            [*line, "--address", endpoint, data], env={**env, "HOME": home}
        ) as server:
            try:
                wait_until(lambda: server.poll() is not None or put_empty(endpoint, "first"))
                assert server.poll() is None
                yield endpoint, data
            finally:
                server.kill()


def put_empty(endpoint: str, path: str) -> bool:
    """Makes a bucket, or empty objects: curl expands a range such as [1-9] in the path."""
    line = [require_tool("curl"), "-q", "-sfZ", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3"]
    line += ["-H", f"x-amz-content-sha256: {hashlib.sha256().hexdigest()}", "-H", "Content-Length: 0"]
    line += ["-u", f"{ACCESS_KEY}:{SECRET_KEY}", f"http://{endpoint}/{path}"]
    return subprocess.run(line, env=clean_environment(), capture_output=True).returncode == 0


@pytest.fixture
def bucket(minio: tuple[str, Path]) -> Bucket:
    name = f"b{uuid.uuid4().hex[:12]}"
    assert put_empty(minio[0], name)
    return Bucket(minio[0], name)


@dataclass
class Request:
    step: str  # list, get, put, delete, start, part, complete or abort
    target: str
    key: str
    query: dict[str, str]
    headers: Any
    body: bytes


Answer = tuple[int, bytes, dict[str, str]]
HANG_UP: Answer = (0, b"", {})


def s3_error(status: int, code: str, message: str = "No.") -> Answer:
    body = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
    return status, body.encode(), {}


@dataclass
class MockBucket(Bucket):
    """Checks no signature, and lists two keys to a page.

    `faults[step]` holds what to do with the next requests of that kind: an answer; a function of
    the request, which gives an answer or None; or None. With None it is served as usual.
    """

    objects: dict[str, bytes] = field(default_factory=dict)
    uploads: dict[str, dict[int, bytes]] = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)
    faults: dict[str, list[Any]] = field(default_factory=dict)

    def steps(self) -> list[str]:
        return [request.step for request in self.requests]

    def answer(self, request: Request) -> Answer:
        self.requests.append(request)
        fault = (self.faults.get(request.step) or [None]).pop(0)
        return (fault(request) if callable(fault) else fault) or self.serve(request)

    def serve(self, request: Request) -> Answer:
        if "uploadId" in request.query and request.query["uploadId"] not in self.uploads:
            return s3_error(404, "NoSuchUpload")
        return getattr(self, f"_{request.step}")(request) or (200, b"", {"ETag": '"<&>"'})

    def _list(self, request: Request) -> Answer:
        after = request.query.get("continuation-token", "").removeprefix("a+b/c= &")
        keys = sorted(k for k in self.objects if k.startswith(request.query["prefix"]) and k > after)
        xml = "<ListBucketResult>"
        for key in keys[:2]:
            size = len(self.objects[key])
            xml += f"<Contents><Key>{quote_plus(key)}</Key><Size>{size}</Size></Contents>"
        if keys[2:]:
            token = escape("a+b/c= &" + keys[1])
            xml += f"<NextContinuationToken>{token}</NextContinuationToken>"
        xml += f"<IsTruncated>{str(bool(keys[2:])).lower()}</IsTruncated>"
        return 200, f"{xml}<EncodingType>url</EncodingType></ListBucketResult>".encode(), {}

    def _get(self, request: Request) -> Answer:
        if request.key not in self.objects:
            return s3_error(404, "NoSuchKey")
        whole = self.objects[request.key]
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        last = min(last, len(whole) - 1)
        if first > last:
            return s3_error(416, "InvalidRange")
        return 206, whole[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(whole)}"}

    def _put(self, request: Request) -> None:
        self.objects[request.key] = request.body

    def _delete(self, request: Request) -> None:
        self.objects.pop(request.key, None)

    def _start(self, request: Request) -> Answer:
        upload = f"id/+ {len(self.requests)}"
        self.uploads[upload] = {}
        root = "InitiateMultipartUploadResult"
        return 200, f"<{root}><UploadId>{upload}</UploadId></{root}>".encode(), {}

    def _part(self, request: Request) -> None:
        self.uploads[request.query["uploadId"]][int(request.query["partNumber"])] = request.body

    def _complete(self, request: Request) -> Answer:
        parts = self.uploads.pop(request.query["uploadId"])
        self.objects[request.key] = b"".join(parts[number] for number in sorted(parts))
        return 200, b'  \n<?xml version="1.0"?><CompleteMultipartUploadResult/>', {}

    def _abort(self, request: Request) -> None:
        del self.uploads[request.query["uploadId"]]


class MockHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self) -> None:
        url = urlsplit(self.path)
        key = unquote(url.path).split("/", 2)[2]
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        if "uploadId" in query:
            step = {"PUT": "part", "POST": "complete", "DELETE": "abort"}[self.command]
        else:
            step = "start" if "uploads" in query else self.command.lower() if key else "list"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(step, self.path, key, query, self.headers, body)
        status, body, headers = self.server.bucket.answer(request)
        self.close_connection = not status
        if status:
            self.send_response(status)
            for name, value in {"Content-Length": str(len(body)), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *_: Any) -> None:
        pass


@pytest.fixture
def make_mock_bucket() -> Iterator[Callable[..., MockBucket]]:
    servers = []

    def make(certificate: os.PathLike | None = None, key: os.PathLike | None = None) -> MockBucket:
        server = ThreadingHTTPServer(("127.0.0.1", 0), MockHandler)
        server.handle_error = lambda *_: None  # clients hang up on purpose
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.bucket = MockBucket(f"127.0.0.1:{server.server_port}", "mock")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server.bucket

    yield make
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def mock_bucket(make_mock_bucket: Callable[..., MockBucket]) -> MockBucket:
    return make_mock_bucket()
