"""A newcomer's clone, for the tests of scripts/quickstart and of the pages that start with it."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Iterator

import pytest
from mount_fixtures import detach
from support import REPOSITORY, Etcdblob, require_tool


@pytest.fixture
def clone(offline: Etcdblob) -> Iterator[Etcdblob]:
    """A runner whose folder has the scripts and the README, and whose pages mount ~/files.

    Every package counts as installed, and the build only links to the program under test.
    """
    require_tool(os.environ.get("ETCDBLOB_ETCD") or "etcd")
    home = Path(offline.env["HOME"])
    folder = offline.cwd / "a clone"
    shutil.copytree(REPOSITORY / "scripts", folder / "scripts")
    shutil.copy(REPOSITORY / "README.md", folder)
    stand_ins = {
        "dpkg-query": "echo installed",
        "apt-get": "exit 1",
        "meson": "mkdir -p build && touch build/build.ninja",
        "ninja": 'ln -sf "$PROGRAM" build/etcdblob',
    }
    (home / "bin").mkdir()
    for name, text in stand_ins.items():
        (home / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (home / "bin" / name).chmod(0o700)
    runner = offline.with_env(PATH=f"{home}/bin:{offline.env['PATH']}", PROGRAM=offline.program)
    runner.cwd = folder
    yield runner
    runner("umount", home / "files", status=None)
    detach(home / "files")
    runner("cluster", "down", "local", status=None)
