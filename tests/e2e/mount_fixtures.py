"""Mounts for the end-to-end tests.

`mount()` mounts a new directory and returns a Mount, which is a path: `mount() / "file"`. The
fixtures `a` and `b` are two mounts of one namespace, standing for two hosts.
"""

from __future__ import annotations

import os
import signal
import subprocess
import threading
from pathlib import Path
from typing import Any, Callable, Iterator

import pytest
from support import PATIENCE, Argument, Etcdblob, command_line, require_tool, wait_until

# A test that is stuck in a mount cannot time out by itself, so its mounts are killed.
WATCHDOG_SECONDS = 3 * PATIENCE


def require_fuse() -> None:
    require_tool("fusermount3")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("/dev/fuse is not available")


def mount_table_line(path: os.PathLike) -> list[str] | None:
    """The fields of the topmost mount on a path. Asks the mount itself nothing."""
    escaped = os.fspath(path).replace(" ", "\\040")
    lines = [line.split(" ") for line in Path("/proc/self/mounts").read_text().splitlines()]
    return next((fields for fields in reversed(lines) if fields[1] == escaped), None)


def is_mounted(path: os.PathLike) -> bool:
    return mount_table_line(path) is not None


def detach(path: os.PathLike) -> None:
    while is_mounted(path):
        subprocess.run(["fusermount3", "-uz", path], check=True, timeout=PATIENCE)


class Mount(os.PathLike):
    """`etcdblob mount -f` on a directory."""

    def __init__(self, runner: Etcdblob, path: Path, words: tuple[Argument, ...]) -> None:
        self.runner = runner
        self.path = path
        self.words = words
        self.log_file = path.with_name(path.name + ".log")
        self.process: subprocess.Popen[bytes]
        self.ended_on_purpose = False

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str | os.PathLike) -> Path:
        return self.path / name

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def start(self, **options: Any) -> None:
        """Also after stop() or kill(). The options go to subprocess.Popen."""
        if not is_mounted(self.path):
            self.path.mkdir(exist_ok=True)
        self.ended_on_purpose = False
        earlier = self.log.count(" is mounted on ") if self.log_file.exists() else 0
        with self.log_file.open("ab") as log:
            self.process = self.runner.start(
                "mount", "-f", self.path, *self.words, stdout=log, stderr=log, **options
            )

        def serves() -> bool:
            assert self.process.poll() is None, self.log
            return self.log.count(" is mounted on ") > earlier

        wait_until(serves, f"the mount on {self.path}")

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.ended_on_purpose = True
        self.thaw()
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self) -> None:
        """Leaves a dead mount point."""
        self.ended_on_purpose = True
        self.process.kill()
        self.process.wait(PATIENCE)

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def sh(self, script: str, *words: Argument, shell: str = "bash", status: int | None = 0) -> str:
        """Runs a script in the mount, with `words` as $1 and so on, and returns its output."""
        line = command_line(require_tool(shell), "-ec", script, shell, *words)
        done = subprocess.run(
            line,
            cwd=self.path,
            env=self.runner.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=PATIENCE,
            check=False,
        )
        output = done.stdout.decode(errors="replace")
        assert status in (None, done.returncode), f"{script}: {done.returncode}: {output}{self.log}"
        return output


@pytest.fixture
def mount(
    request: pytest.FixtureRequest, offline: Etcdblob, tmp_path: Path
) -> Iterator[Callable[..., Mount]]:
    """mount("-o", "ro", runner=...): the runner is `eb` unless one is given.

    A mount that has crashed, or does not stop when told to, fails the test.
    """
    require_fuse()
    mounts: list[Mount] = []

    def start(*words: Argument, runner: Etcdblob | None = None, **options: Any) -> Mount:
        path = tmp_path / f"mount{len(mounts) + 1}"
        started = Mount(runner or request.getfixturevalue("eb"), path, words)
        mounts.append(started)
        started.start(**options)
        return started

    watchdog = threading.Timer(WATCHDOG_SECONDS, lambda: [each.process.kill() for each in mounts])
    watchdog.daemon = True
    watchdog.start()
    yield start
    try:
        running = [each for each in mounts if not each.ended_on_purpose]
        for each in running:
            each.thaw()
            each.process.terminate()
        for each in running:
            assert each.process.wait(PATIENCE) in (0, 1), each.log
    finally:
        watchdog.cancel()
        for each in mounts:
            each.process.kill()
            detach(each)


@pytest.fixture
def a(eb: Etcdblob, mount: Callable[..., Mount]) -> Mount:
    return mount()


@pytest.fixture
def b(eb: Etcdblob, mount: Callable[..., Mount]) -> Mount:
    return mount()
