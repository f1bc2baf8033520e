"""Helpers for the end-to-end tests. The fixtures are in conftest.py."""

from __future__ import annotations

import json
import os
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, TypeVar

import pytest

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB
REPOSITORY = Path(__file__).resolve().parents[2]

# Generous, because tests also run under sanitizers on busy machines.
PATIENCE = 120.0

T = TypeVar("T")
Argument = str | bytes | int | os.PathLike


def wait_until(condition: Callable[[], T], what: str = "", timeout: float = PATIENCE) -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout:g}s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def require_tool(name: str) -> str:
    """The tool's path. Without it the test is skipped, which in CI is a failure."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def free_port() -> int:
    """A loopback port that is free now, below the range that the kernel hands to clients."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def random_bytes(size: int, seed: int = 0) -> bytes:
    """Incompressible, and the same for the same seed."""
    return random.Random(seed).randbytes(size)


def text_bytes(size: int, seed: int = 0) -> bytes:
    """Lines that compress well and never repeat."""
    line = b'    {"id": "resource-%d-%d", "type": "aws_instance", "mode": "managed"},\n'
    return b"".join(line % (seed, n) for n in range(size // (len(line) - 2) + 1))[:size]


def command_line(*words: Argument) -> list[str]:
    return [str(word) if isinstance(word, int) else os.fsdecode(word) for word in words]


def clean_environment() -> dict[str, str]:
    """None of the user's settings, proxies or credentials."""
    kept = ("PATH", "TMPDIR", "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS", "LSAN_OPTIONS")
    return {"LANG": "C.UTF-8", **{name: os.environ[name] for name in kept if name in os.environ}}


class Result:
    """A finished command: `stdout` is bytes, `text` and `stderr` are strings."""

    def __init__(self, done: subprocess.CompletedProcess[bytes]) -> None:
        self.status = done.returncode
        self.stdout = done.stdout or b""
        self.stderr = (done.stderr or b"").decode(errors="backslashreplace")

    @property
    def text(self) -> str:
        return self.stdout.decode()


class Etcdblob:
    """Runs the program in an environment of its own. `env` also suits tools that call it."""

    def __init__(self, program: str, env: dict[str, str], cwd: Path) -> None:
        self.program = program
        self.env = env
        self.cwd = cwd
        self.started: list[subprocess.Popen[bytes]] = []

    def with_env(self, **changes: str | os.PathLike | None) -> Etcdblob:
        """Another runner with these variables set, or removed where the value is None."""
        merged = {**self.env, **changes}
        env = {name: os.fspath(value) for name, value in merged.items() if value is not None}
        other = Etcdblob(self.program, env, self.cwd)
        other.started = self.started
        return other

    def on(self, etcd: Any) -> Etcdblob:
        """Another runner, aimed at this etcd."""
        return self.with_env(ETCDCTL_ENDPOINTS=etcd.endpoints)

    @property
    def prefix(self) -> str:
        return self.env["ETCDBLOB_PREFIX"]

    @property
    def config_file(self) -> Path:
        return Path(self.env["XDG_CONFIG_HOME"], "etcdblob", "config")

    @property
    def state_folder(self) -> Path:
        return Path(self.env["XDG_STATE_HOME"], "etcdblob")

    def write_config(self, text: str | bytes) -> None:
        self.config_file.parent.mkdir(parents=True, exist_ok=True)
        self.config_file.touch(mode=0o600)
        self.config_file.write_bytes(text.encode() if isinstance(text, str) else text)

    def _options(self, options: dict[str, Any]) -> dict[str, Any]:
        stdin = {} if "input" in options else {"stdin": subprocess.DEVNULL}
        return {
            "env": self.env,
            "cwd": self.cwd,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "start_new_session": True,  # so that a prompt cannot reach the developer's terminal
            **stdin,
            **options,
        }

    def __call__(self, *words: Argument, status: int | None = 0, **options: Any) -> Result:
        """Runs a command, which must exit with `status` unless that is None.

        Further options, such as input=b"...", go to subprocess.run.
        """
        line = command_line(self.program, *words)
        options.setdefault("timeout", PATIENCE)
        result = Result(subprocess.run(line, check=False, **self._options(options)))
        assert status in (None, result.status), f"{line[1:]} exited {result.status}: {result.stderr}"
        return result

    def json(self, *words: Argument, **options: Any) -> Any:
        return json.loads(self("--json", *words, **options).stdout)

    def fails(self, status: int, *words: Argument, **options: Any) -> str:
        """Runs a command that must fail with one line and no output, and returns that line."""
        result = self(*words, status=status, **options)
        assert result.stdout == b""
        assert result.stderr.startswith("etcdblob: "), result.stderr
        assert result.stderr.count("\n") == 1, result.stderr
        return result.stderr

    def start(self, *words: Argument, **options: Any) -> subprocess.Popen[bytes]:
        """Starts a command, which is killed if it outlives the test. Its output is piped."""
        process = subprocess.Popen(command_line(self.program, *words), **self._options(options))
        self.started.append(process)
        return process

    def put(self, path: Argument, content: bytes, *words: Argument) -> None:
        self("put", *words, "--", "-", path, input=content)

    def get(self, path: Argument, *words: Argument) -> bytes:
        return self("get", *words, "--", path).stdout

    def generations(self, path: Argument, *words: Argument) -> list[int]:
        """The numbers that the path retains, newest first."""
        return [item["generation"] for item in self.json("history", *words, "--", path)]
