"""A running `etcdblob agent`."""

from __future__ import annotations

import urllib.error
import urllib.request
from pathlib import Path
from typing import Callable

import pytest

from support import PATIENCE, Argument, Etcdblob, free_port, wait_until


class Agent:
    def __init__(self, runner: Etcdblob, log_file: Path, *words: Argument) -> None:
        self.log_file = log_file
        with log_file.open("wb") as log:
            self.process = runner.start("agent", *words, stdout=log, stderr=log)
        self.wait_for("the agent serves")

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def wait_for(self, text: str) -> None:
        def logged() -> bool:
            assert self.process.poll() is None, self.log
            return text in self.log

        wait_until(logged, f"the agent to log {text!r}")

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log


def fetch(url: str, method: str = "GET") -> tuple[int, str]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        reply = opener.open(urllib.request.Request(url, method=method), timeout=PATIENCE)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.read().decode()


def samples(page: str) -> dict[str, float]:
    lines = (line.rsplit(" ", 1) for line in page.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in lines}


class MeasuredAgent(Agent):
    """One with --metrics."""

    def __init__(self, runner: Etcdblob, *words: Argument) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        super().__init__(runner, runner.cwd / f"agent{len(runner.started)}.log", "--metrics", self.address, *words)

    def fetch(self, path: str, method: str = "GET") -> tuple[int, str]:
        return fetch(f"http://{self.address}{path}", method)

    def figure(self, name: str, **labels: object) -> float | None:
        shown = ",".join(f'{label}="{value}"' for label, value in labels.items())
        return samples(self.fetch("/metrics")[1]).get(f"etcdblob_{name}" + (shown and f"{{{shown}}}"))

    def shows(self, value: float | None, name: str, **labels: object) -> None:
        wait_until(lambda: self.figure(name, **labels) == value, f"{name} {labels} to be {value}", 60)


@pytest.fixture
def agent(eb: Etcdblob, tmp_path: Path) -> Callable[..., Agent]:
    """agent("-n", "prod") starts one, which is killed if it outlives the test."""
    return lambda *words: Agent(eb, tmp_path / f"agent{len(eb.started)}.log", *words)
