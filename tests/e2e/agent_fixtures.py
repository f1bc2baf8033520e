"""A running `etcdblob agent`."""

from __future__ import annotations

from pathlib import Path
from typing import Callable

import pytest

from support import PATIENCE, Argument, Etcdblob, wait_until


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


@pytest.fixture
def agent(eb: Etcdblob, tmp_path: Path) -> Callable[..., Agent]:
    """agent("-n", "prod") starts one, which is killed if it outlives the test."""
    return lambda *words: Agent(eb, tmp_path / f"agent{len(eb.started)}.log", *words)
