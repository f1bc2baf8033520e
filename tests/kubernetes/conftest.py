"""One cluster for the whole run. tests/kubernetes/run gives it namespaces of its own, and the image."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import Any, Iterator

import pytest

pytest.register_assert_rewrite("release")

import yaml
from container import Image
from control_plane import ControlPlane, run
from nodes import Nodes, make_network
from release import BARE_ETCD_IMAGE, CHART, IMAGE


def without_a_shell(image: Image, root: Path) -> Image:
    """As etcd's own images are. setpriv and env are there for the tests to start it with."""
    programs = ["/usr/bin/etcd", "/usr/bin/setpriv", "/usr/bin/env"]
    libraries = re.findall(r"(/\S+) \(", run("chroot", image.root, "ldd", *programs))
    for name in programs + libraries:
        (root / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(image.root / name[1:], root / name[1:])
    for name in ("etc", "dev", "proc"):
        (root / name).mkdir()
    root.chmod(0o755)
    return Image(root, {"Env": ["PATH=/usr/bin"]})


@pytest.fixture(scope="session")
def nodes(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Nodes]:
    folder = tmp_path_factory.mktemp
    os.umask(0o022)
    make_network(folder("network"))
    api = ControlPlane(folder("control-plane"))
    nodes = Nodes(api, folder("nodes"))
    nodes.start()
    yield nodes
    nodes.stopped.set()
    nodes.join()
    api.stop()


@pytest.fixture(scope="session")
def images(nodes: Nodes, tmp_path_factory: pytest.TempPathFactory) -> None:
    """Gives the nodes their images, once the build has ended."""
    run("flock", os.environ["ETCDBLOB_IMAGE_LOCK"], "true", timeout=None)
    image = Image.unpack(os.environ["ETCDBLOB_IMAGE"], tmp_path_factory.mktemp("image"))
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    nodes.images[f"{IMAGE}:{version}"] = image
    nodes.images[BARE_ETCD_IMAGE] = without_a_shell(image, tmp_path_factory.mktemp("bare"))


@pytest.fixture(autouse=True)
def sound_nodes(nodes: Nodes) -> Iterator[None]:
    yield
    assert nodes.faults() == []


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Function) -> Any:
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = (
            f"tests/kubernetes/run installs every tool, so nothing may be skipped: {report.longrepr}"
        )
    if report.failed and (nodes := item.funcargs.get("nodes")):
        report.sections += [(f"the log of {pod.name}", pod.logs()[-1500:]) for pod in nodes.running()]
