"""A network, a hosts file and a name server of a test's own."""

from __future__ import annotations

import functools
import os
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from support import PATIENCE, require_tool

INSIDE = "ETCDBLOB_TEST_ISOLATED"


def isolated(test):
    """Runs the test again in namespaces of its own, where there is only loopback.

    It must take the fixture `dns`.
    """

    @functools.wraps(test)
    def run(**fixtures):
        if INSIDE in os.environ:
            return test(**fixtures)
        require_tool("ip")
        unshare = [require_tool("unshare"), "--map-root-user", "--mount", "--net"]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
            pytest.skip("namespaces cannot be made")
        name = f"{test.__code__.co_filename}::{test.__name__}"
        done = subprocess.run(
            [*unshare, sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", name],
            env={**os.environ, INSIDE: "1", "CI": "true"},
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    return run


class Dns:
    """`hosts` is the hosts file. `services` has each SRV name's (target, port) pairs."""

    def __init__(self, folder: Path) -> None:
        self.hosts = folder / "hosts"
        self.services: dict[str, list[tuple[str, int]] | None] = {}  # None: the server fails
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        for name, text in (
            ("hosts", "127.0.0.1 localhost\n::1 localhost\n"),
            ("resolv.conf", "nameserver 127.0.0.1\n"),
            ("nsswitch.conf", "hosts: files dns\n"),
            ("host.conf", "multi on\n"),
        ):
            (folder / name).write_text(text)
            subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 53))
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            query, client = self.socket.recvfrom(512)
            labels, at = [], 12
            while query[at]:
                labels.append(query[at + 1 : at + 1 + query[at]].decode())
                at += 1 + query[at]
            records = self.services.get(".".join(labels), [])
            code = 2 if records is None else 0 if records else 3
            reply = query[:2] + struct.pack("!5H", 0x8180 | code, 1, len(records or []), 0, 0)
            reply += query[12 : at + 5]
            for target, port in records or []:
                name = b"".join(bytes([len(part)]) + part.encode() for part in target.split("."))
                data = struct.pack("!3H", 0, 0, port) + name + b"\0"
                reply += struct.pack("!3HIH", 0xC00C, 33, 1, 0, len(data)) + data
            self.socket.sendto(reply, client)


@pytest.fixture
def dns(tmp_path_factory) -> Dns | None:
    return Dns(tmp_path_factory.mktemp("etc")) if INSIDE in os.environ else None
