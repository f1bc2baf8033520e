"""Fixtures for tests that drive the program, $ETCDBLOB, against a real etcd.

A module named *_fixtures.py beside this one is loaded too.
"""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator

import pytest

pytest.register_assert_rewrite("support", "etcd_server")

from etcd_server import Etcd
from support import PATIENCE, REPOSITORY, Etcdblob, clean_environment

pytest_plugins = sorted(path.stem for path in Path(__file__).parent.glob("*_fixtures.py"))


def pytest_configure() -> None:
    # Under nohup or in the background, every child would ignore signals that tests send. Unlike
    # ignoring, a handler is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport() -> Any:
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI", "") not in ("", "false", "0"):
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped in CI: {report.longrepr}"


def pytest_sessionfinish(session: pytest.Session) -> None:
    # Each file is run alone, and a choice of markers may leave nothing of it.
    if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and session.config.option.markexpr:
        session.exitstatus = pytest.ExitCode.OK


@contextmanager
def short_folder() -> Iterator[Path]:
    """Unlike pytest's own folders: short enough to hold a unix socket, and removed at once."""
    folder = tempfile.mkdtemp(prefix="eb-")
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def running_etcd(**options: Any) -> Iterator[Etcd]:
    # Another process may take a port between our choosing it and etcd's binding it.
    for attempts_left in (2, 1, 0):
        with short_folder() as folder:
            server = Etcd(folder, **options)
            try:
                try:
                    server.start()
                except ChildProcessError as error:
                    if attempts_left and "address already in use" in str(error):
                        continue
                    raise
                yield server
                return
            finally:
                server.kill()


@pytest.fixture(scope="session")
def etcd() -> Iterator[Etcd]:
    """One stock member, shared by a run's tests. To stop or change one, use make_etcd."""
    with running_etcd() as server:
        yield server


def etcd_factory() -> Iterator[Callable[..., Etcd]]:
    with ExitStack() as servers:
        yield lambda **options: servers.enter_context(running_etcd(**options))


# make_etcd(members=3, flags=[...]) starts a cluster for one test; see Etcd for the options.
make_etcd = pytest.fixture(name="make_etcd")(etcd_factory)
make_module_etcd = pytest.fixture(name="make_module_etcd", scope="module")(etcd_factory)


@pytest.fixture(scope="session")
def program() -> str:
    path = Path(os.environ.get("ETCDBLOB") or REPOSITORY / "build" / "etcdblob")
    assert path.exists(), f"{path} is missing: build it, or set ETCDBLOB"
    return str(path.resolve())


@pytest.fixture
def offline(program: str, tmp_path: Path) -> Iterator[Etcdblob]:
    """The program, run in tmp_path with a home and a prefix of its own, and no etcd.

    A sanitizer's report from any process that it started, daemons too, fails the test.
    """
    with short_folder() as home:
        env = {
            **clean_environment(),
            "HOME": str(home),
            "XDG_CONFIG_HOME": str(home / "config"),
            "XDG_STATE_HOME": str(home / "state"),
            "ETCDBLOB_PREFIX": f"/test-{uuid.uuid4().hex[:12]}",
        }
        if "ETCDBLOB_ETCD" in os.environ:
            env["ETCDBLOB_ETCD"] = os.environ["ETCDBLOB_ETCD"]
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
            env[name] = f"{env.get(name, '')}:log_path={home}/sanitizer"
        runner = Etcdblob(program, env, tmp_path)
        # So that no test falls through to an etcd of the developer's, on the default port.
        runner.write_config(f"[default]\nendpoints = unix:{home}/no-etcd\n")
        yield runner
        for process in runner.started:
            with process:
                process.kill()
                process.wait(PATIENCE)
        reports = [path.read_text(errors="replace") for path in home.glob("sanitizer.*")]
        assert not reports, "\n".join(reports)


@pytest.fixture
def eb(offline: Etcdblob, etcd: Etcd) -> Etcdblob:
    """The same, aimed at the shared etcd: eb("ls"), eb.json("stat", "f"), eb.fails(3, ...)."""
    return offline.on(etcd)
