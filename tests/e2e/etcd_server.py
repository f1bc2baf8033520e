"""Real etcd clusters on loopback. The program is $ETCDBLOB_ETCD, or else `etcd`."""

from __future__ import annotations

import base64
import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Sequence

from support import (
    PATIENCE,
    Argument,
    clean_environment,
    command_line,
    free_port,
    require_tool,
    wait_until,
)


class Member:
    def __init__(self, folder: Path, name: str, scheme: str) -> None:
        self.name = name
        self.data = folder / name
        self.log = folder / f"{name}.log"
        self.port = free_port()
        self.endpoint = f"{scheme}://127.0.0.1:{self.port}"
        self.peer_url = f"http://127.0.0.1:{free_port()}"
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def signal(self, number: int) -> None:
        if self.process:
            self.process.send_signal(number)

    def end(self, number: int) -> None:
        if self.process:
            self.signal(number)
            self.signal(signal.SIGCONT)
            self.process.wait(PATIENCE)
            self.process = None

    def serves(self) -> bool:
        log = self.log.read_text(errors="replace")
        if not self.running:
            raise ChildProcessError(f"etcd ended:\n{log[-2000:]}")
        return "serving client" in log


class Etcd:
    """A cluster. Methods that take `member` act on every member if it is left out.

    With `tls`, name the server's certificates in `flags`. `ctl_flags` are given to every run of
    etcdctl: its certificates, or a user. Both lists may be changed later.
    """

    def __init__(
        self,
        folder: Path,
        members: int = 1,
        flags: Sequence[Argument] = (),
        tls: bool = False,
        ctl_flags: Sequence[Argument] = (),
    ) -> None:
        self.program = require_tool(os.environ.get("ETCDBLOB_ETCD") or "etcd")
        self.folder = folder
        self.flags = list(flags)
        self.ctl_flags = list(ctl_flags)
        self.members = [Member(folder, f"m{n}", "https" if tls else "http") for n in range(members)]

    @property
    def endpoints(self) -> str:
        return ",".join(member.endpoint for member in self.members)

    def _chosen(self, member: int | None) -> list[Member]:
        return self.members if member is None else [self.members[member]]

    def _launch(self, member: Member) -> None:
        cluster = ",".join(f"{each.name}={each.peer_url}" for each in self.members)
        # A lone member waits out an election before it serves, so let that be short.
        timing = ["--heartbeat-interval=10", "--election-timeout=100"]
        line = command_line(
            *("setpriv", "--pdeathsig", "KILL", self.program),
            f"--name={member.name}",
            f"--data-dir={member.data}",
            f"--listen-client-urls={member.endpoint}",
            f"--advertise-client-urls={member.endpoint}",
            f"--listen-peer-urls={member.peer_url}",
            f"--initial-advertise-peer-urls={member.peer_url}",
            f"--initial-cluster={cluster}",
            f"--initial-cluster-token={self.folder}",
            "--logger=zap",
            *(timing if len(self.members) == 1 else []),
            *self.flags,
        )
        with member.log.open("wb") as log:
            member.process = subprocess.Popen(
                line, env=clean_environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def start(self, member: int | None = None) -> None:
        """Starts stopped members, and waits until they serve if enough run for that."""
        stopped = [each for each in self._chosen(member) if not each.running]
        for each in stopped:
            self._launch(each)
        if 2 * sum(each.process is not None for each in self.members) > len(self.members):
            for each in stopped:
                wait_until(each.serves, f"etcd member {each.name}")

    def stop(self, member: int | None = None) -> None:
        for each in self._chosen(member):
            each.end(signal.SIGTERM)

    def kill(self, member: int | None = None) -> None:
        for each in self._chosen(member):
            each.end(signal.SIGKILL)

    def restart(self, member: int | None = None) -> None:
        self.kill(member)
        self.start(member)

    def freeze(self, member: int | None = None) -> None:
        for each in self._chosen(member):
            assert each.process
            each.signal(signal.SIGSTOP)
            os.waitid(os.P_PID, each.process.pid, os.WSTOPPED | os.WNOWAIT)

    def thaw(self, member: int | None = None) -> None:
        for each in self._chosen(member):
            each.signal(signal.SIGCONT)

    def ctl_line(self, *words: Argument) -> list[str]:
        endpoints = ",".join(each.endpoint for each in self.members if each.running)
        return command_line(
            require_tool("etcdctl"),
            f"--endpoints={endpoints or self.endpoints}",
            "--command-timeout=60s",
            "--dial-timeout=30s",
            *self.ctl_flags,
            *words,
        )

    def ctl(self, *words: Argument, input: bytes = b"", check: bool = True) -> bytes:
        """Runs etcdctl on the running members, and returns its output."""
        line = self.ctl_line(*words)
        done = subprocess.run(
            line, env=clean_environment(), input=input, capture_output=True, timeout=PATIENCE
        )
        assert not check or done.returncode == 0, done.stderr.decode()
        return done.stdout

    def leader(self) -> int:
        """Waits for a leader, and returns which member it is."""

        def find() -> list[str]:
            report = json.loads(self.ctl("endpoint", "status", "-w", "json", check=False) or "[]")
            return [
                item["Endpoint"]
                for item in report or []
                if item["Status"].get("leader") == item["Status"]["header"]["member_id"]
            ]

        return [each.endpoint for each in self.members].index(wait_until(find, "a leader")[0])

    def values(self, prefix: str, *words: Argument) -> dict[str, bytes]:
        """Every key under a prefix, in order, with its value."""
        reply = json.loads(self.ctl("get", "--prefix", "-w", "json", *words, "--", prefix))
        return {
            os.fsdecode(base64.b64decode(item["key"])): base64.b64decode(item.get("value", ""))
            for item in reply.get("kvs", [])
        }

    def keys(self, prefix: str) -> list[str]:
        return list(self.values(prefix, "--keys-only"))

    def put(self, key: str, value: bytes) -> None:
        self.ctl("put", "--", key, *([] if value else [""]), input=value)

    def delete(self, key: str) -> None:
        self.ctl("del", "--", key)

    def revision(self) -> int:
        """Rises with every write to the cluster, so it shows that nothing changed."""
        return json.loads(self.ctl("get", "-w", "json", "any-key"))["header"]["revision"]

    def revision_at_rest(self) -> int:
        """The same, once no lease of a client that an earlier test killed is left to expire."""
        for lease in self.ctl("lease", "list").decode().splitlines()[1:]:
            self.ctl("lease", "revoke", lease, check=False)
        return self.revision()
