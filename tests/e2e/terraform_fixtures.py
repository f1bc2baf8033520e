"""`etcdblob serve`, and the real Terraform and OpenTofu."""

from __future__ import annotations

import base64
import hashlib
import http.client
import json
import re
import subprocess
from typing import Any, NamedTuple

import pytest

from support import PATIENCE, Argument, Etcdblob, command_line, require_tool, wait_until

USERS = "alice:wonderland\nbob:builder:team,other\n"


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    def json(self) -> Any:
        return json.loads(self.body)


def basic(user: str) -> str:
    return "Basic " + base64.b64encode(user.encode()).decode()


def content_md5(body: bytes) -> str:
    return base64.b64encode(hashlib.md5(body).digest()).decode()


def lock_info(lock_id: str) -> dict:
    return {"ID": lock_id, "Operation": "OperationTypeApply", "Who": "ann@laptop", "Version": "1.9"}


class Server:
    """A running `serve` on a free port. Calling it makes one request, as alice."""

    def __init__(self, runner: Etcdblob, *words: Argument) -> None:
        self.users = runner.cwd / "users"
        if not self.users.exists():
            self.users.write_text(USERS)
            self.users.chmod(0o600)
        self.log = runner.cwd / f"serve-{len(runner.started)}.log"
        self.tls = None
        with self.log.open("wb") as log:
            self.process = runner.start(
                "serve", "--auth-file", self.users, "--listen", "127.0.0.1:0", *words, stderr=log
            )
        self.url = wait_until(self._listening, "serve to listen")[1]
        self.port = int(self.url.rpartition(":")[2])

    def _listening(self) -> re.Match[str] | None:
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"listening on (\S+)\n", self.log.read_text())

    def connect(self) -> http.client.HTTPConnection:
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=PATIENCE, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def __call__(
        self,
        method: str,
        path: str,
        body: Any = None,
        user: str | None = "alice:wonderland",
        headers: dict[str, str] | None = None,
    ) -> Reply:
        usual = {"Authorization": basic(user)} if user else {}
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        if isinstance(body, bytes):
            usual["Content-MD5"] = content_md5(body)
        connection = self.connect()
        try:
            connection.request(method, path, body, {**usual, **(headers or {})})
            response = connection.getresponse()
            return Reply(response.status, response.read(), response.headers)
        finally:
            connection.close()

    def stop(self) -> None:
        """An orderly stop, which is also when the leak checker looks."""
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log.read_text()


@pytest.fixture
def serve(offline):
    """serve(runner, *options) starts a server."""
    servers = []

    def start(runner: Etcdblob, *words: Argument) -> Server:
        servers.append(Server(runner, *words))
        return servers[-1]

    yield start
    for server in servers:
        if server.process.poll() is None:
            server.stop()


class Project:
    """A folder with a configuration, in which calling it runs the tool.

    Its resources are terraform_data.item[NAME], for each name in var.items. While the folder has a
    file `gate`, making the item named "gated" touches `waiting` and does not finish.
    """

    CONFIG = """
        variable "items" {
          type    = list(string)
          default = []
        }
        resource "terraform_data" "item" {
          for_each = toset([for name in var.items : name if name != "gated"])
          input    = each.key
        }
        resource "terraform_data" "gated" {
          count      = contains(var.items, "gated") ? 1 : 0
          depends_on = [terraform_data.item]
          provisioner "local-exec" {
            command = "touch waiting; while [ -e gate ]; do sleep 0.05; done"
          }
        }
    """

    def __init__(self, tool: str, runner: Etcdblob, name: str, backend: str, **settings: Any):
        self.tool = require_tool(tool)
        self.folder = runner.cwd / name
        self.runner = runner
        self.folder.mkdir()
        block = {"terraform": {"backend": {backend: settings}}}
        (self.folder / "backend.tf.json").write_text(json.dumps(block, default=str))
        (self.folder / "main.tf").write_text(self.CONFIG)
        self("init")

    def start(self, *words: Argument) -> subprocess.Popen[bytes]:
        env = {**self.runner.env, "CHECKPOINT_DISABLE": "1", "TF_CLI_ARGS": "-no-color", "TF_INPUT": "0"}
        process = subprocess.Popen(
            command_line(self.tool, *words),
            cwd=self.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.runner.started.append(process)
        return process

    @staticmethod
    def finish(process: subprocess.Popen[bytes], status: int = 0) -> str:
        output = process.communicate(timeout=PATIENCE)[0].decode()
        assert process.returncode == status, output[-4000:]
        return output

    def __call__(self, *words: Argument, status: int = 0) -> str:
        return self.finish(self.start(*words), status)

    @staticmethod
    def applying(items: list[str], *words: Argument) -> list[Argument]:
        return ["apply", "-auto-approve", f"-var=items={json.dumps(items)}", *words]

    def apply(self, items: list[str], *words: Argument, status: int = 0) -> str:
        return self(*self.applying(items, *words), status=status)

    def start_gated(self, items: list[str], *words: Argument) -> subprocess.Popen[bytes]:
        """Returns an apply that has made these items and holds the lock until open_gate()."""
        (self.folder / "gate").touch()
        process = self.start(*self.applying([*items, "gated"], *words))

        def waiting() -> bool:
            assert process.poll() is None, process.communicate()[0].decode()
            return (self.folder / "waiting").exists()

        wait_until(waiting, "the apply to reach its gate")
        return process

    def open_gate(self) -> None:
        (self.folder / "gate").unlink(missing_ok=True)


def state_of(serial: int, resources: dict[str, dict[str, Any]], **fields: Any) -> bytes:
    """A state with one resource thing.NAME for each name, which has those attributes."""
    listed = [
        {"mode": "managed", "type": "thing", "name": name, "instances": [{"attributes": attributes}]}
        for name, attributes in resources.items()
    ]
    head = {"version": 4, "terraform_version": "1.9.0", "serial": serial, "lineage": "line", "outputs": {}}
    return json.dumps({**head, "resources": listed, **fields}, indent=2).encode() + b"\n"


def items_in(state: bytes | str) -> set[str]:
    return {
        instance["index_key"] if resource["name"] == "item" else resource["name"]
        for resource in json.loads(state)["resources"]
        for instance in resource["instances"]
    }


@pytest.fixture(params=["terraform", "tofu"])
def project(request, offline):
    """project(name, backend, **settings) makes an initialised Project, once with each tool."""
    projects = []

    def make(name: str, backend: str, **settings: Any) -> Project:
        projects.append(Project(request.param, offline, name, backend, **settings))
        return projects[-1]

    make.tool = request.param
    yield make
    for each in projects:
        each.open_gate()


def http_backend(server: Server, path: str) -> dict[str, str]:
    address = server.url + path
    return {
        **dict.fromkeys(["address", "lock_address", "unlock_address"], address),
        "username": "alice",
        "password": "wonderland",
    }
