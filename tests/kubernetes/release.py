"""A release of the chart, driven through the real helm."""

from __future__ import annotations

import base64
import json
import subprocess
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any

from certificates import issue
from control_plane import ControlPlane, Object
from nodes import Nodes
from pod import Pod
from support import REPOSITORY, Argument, clean_environment, command_line, require_tool, wait_until

CHART = REPOSITORY / "packaging/helm/etcdblob"
IMAGE = "registry.example.com/etcdblob"
BARE_ETCD_IMAGE = "registry.example.com/etcd:bare"


def signed_by(folder: Path, ca: str, name: str = "") -> dict[str, str]:
    """A Secret's content: the CA's own pair, or a new certificate of that name."""
    if not (folder / f"{ca}.pem").exists():
        issue(folder, ca)
    if name:
        issue(folder, name, ca)
    files = {"ca.crt": f"{ca}.pem", "tls.crt": f"{name or ca}.pem", "tls.key": f"{name or ca}.key"}
    return {key: (folder / file).read_text() for key, file in files.items()}


class Release:
    """It remembers its values, which are named as for --set."""

    def __init__(self, nodes: Nodes, namespace: str, name: str, values: dict[str, Any]) -> None:
        self.nodes, self.namespace, self.name = nodes, namespace, name
        self.api: ControlPlane = nodes.api
        self.values = {"image.repository": IMAGE, **values}
        if not self.api.get(f"namespaces/{namespace}"):
            labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
            self.api.create("namespaces", namespace, metadata={"labels": labels})

    def helm(self, *words: Argument) -> subprocess.CompletedProcess[str]:
        line = [require_tool("helm"), f"--kubeconfig={self.api.kubeconfig}", f"--namespace={self.namespace}"]
        env = {**clean_environment(), "HOME": str(self.api.folder)}
        with subprocess.Popen(
            command_line(*line, *words), env=env, stdout=PIPE, stderr=PIPE, text=True
        ) as helm:
            # helm has a timeout of its own, but need not wait for nodes that are broken.
            while not (faults := self.nodes.faults()):
                with suppress(subprocess.TimeoutExpired):
                    output = helm.communicate(timeout=1)
                    return subprocess.CompletedProcess(helm.args, helm.returncode, *output)
            helm.kill()
            raise AssertionError(faults[0])

    def _upgrade(self, values: dict[str, Any], *words: Argument) -> subprocess.CompletedProcess[str]:
        settings = [f"--set-json={key}={json.dumps(value)}" for key, value in values.items()]
        return self.helm("upgrade", "--install", "--reset-values", self.name, CHART, *settings, *words)

    def apply(self, changes: dict[str, Any] | None = None, *words: Argument) -> str:
        """Installs or upgrades, and returns what helm printed."""
        self.values |= changes or {}
        done = self._upgrade(self.values, "--timeout=3m", *words)
        assert done.returncode == 0 and "PodSecurity" not in done.stderr, done.stderr
        return done.stdout

    def refusal(self, changes: dict[str, Any]) -> str:
        done = self._upgrade(self.values | changes)
        assert done.returncode != 0
        return done.stderr

    def uninstall(self) -> None:
        done = self.helm("uninstall", self.name)
        assert done.returncode == 0, done.stderr
        wait_until(lambda: not self.all("pods"), "the pods to go")

    def all(self, resource: str) -> dict[str, Object]:
        """The release's objects, by their names without its own."""
        return {
            name.replace(f"{self.name}-", "", 1): item
            for name, item in self.api.all(resource, self.namespace).items()
            if item["metadata"].get("labels", {}).get("app.kubernetes.io/instance") == self.name
        }

    def secret(self, name: str) -> dict[str, str]:
        data = self.api.get(f"secrets/{self.name}-{name}", self.namespace)["data"]
        return {key: base64.b64decode(text).decode() for key, text in data.items()}

    def put_secret(self, name: str, content: dict[str, str]) -> None:
        if not self.api.call("PATCH", f"secrets/{name}", self.namespace, {"stringData": content}):
            self.api.create("secrets", name, self.namespace, stringData=content)

    def templates(self) -> dict[str, Object]:
        workloads = self.all("statefulsets") | self.all("deployments")
        return {name: item["spec"]["template"] for name, item in workloads.items()}

    def rolled_by(self, changes: dict[str, Any] | None = None) -> set[str]:
        before = self.templates()
        self.apply(changes)
        return {name for name, template in self.templates().items() if template != before.get(name, template)}

    def pods(self, start: str = "") -> list[Pod]:
        """Those that run now, and whose names start so after the release's."""
        return [
            pod
            for pod in sorted(self.nodes.running(), key=lambda pod: pod.name)
            if pod.namespace == self.namespace
            and pod.name.startswith(f"{self.name}-{start}")
            and not pod.deleted.is_set()
        ]

    def exec(self, *words: Argument, pod: str = "agent-main", stdin: str = "") -> str:
        done = self.pods(pod)[0].main.exec(*words, stdin=stdin)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
