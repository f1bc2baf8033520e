"""A real kube-apiserver, controller manager and scheduler, and the clients that reach them."""

from __future__ import annotations

import json
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from support import PATIENCE, Argument, clean_environment, command_line, require_tool, wait_until

# The bridge that the pods join, in the tests' own network namespace.
NETWORK = "10.213.0"
HOST = f"{NETWORK}.1"
API_PORT = 6443

GROUPS = {
    "customresourcedefinitions": "apiextensions.k8s.io",
    "certificates": "cert-manager.io",
    "deployments": "apps",
    "endpointslices": "discovery.k8s.io",
    "networkpolicies": "networking.k8s.io",
    "poddisruptionbudgets": "policy",
    "statefulsets": "apps",
    "storageclasses": "storage.k8s.io",
}

Object = dict[str, Any]


def run(*words: Argument, **options: Any) -> str:
    done = subprocess.run(
        command_line(*words),
        **{"env": clean_environment(), "timeout": PATIENCE, **options},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{words}: {done.stdout}{done.stderr}"
    return done.stdout


class ControlPlane:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: list[subprocess.Popen[bytes]] = []
        self.token = secrets.token_hex()
        self.url = f"https://{HOST}:{API_PORT}"
        self.kubeconfig = folder / "kubeconfig"
        ca, key, etcd = folder / "apiserver.crt", folder / "accounts.key", "http://127.0.0.1:12379"
        run("openssl", "genrsa", "-out", key)
        (folder / "tokens").write_text(f"{self.token},admin,admin,system:masters\n")
        cluster = {"server": self.url, "certificate-authority": str(ca)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))

        self.start(
            "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            "--listen-peer-urls=http://127.0.0.1:12380",
            "--unsafe-no-fsync",
        )
        self.start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={API_PORT}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={self.url}",
            "--service-cluster-ip-range=10.213.1.0/24",
            # No kubelet reports on the nodes, so nothing may take them for lost.
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        wait_until(lambda: self._is_up(ca), "the API server")
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        self.start(
            "kube-controller-manager",
            *common,
            f"--root-ca-file={ca}",
            "--controllers=*,-node-lifecycle-controller",
            "--kube-api-qps=200",
        )
        self.start("kube-scheduler", *common)

    def start(self, program: str, *words: Argument, **env: str) -> None:
        with (self.folder / f"{program}.log").open("wb") as log:
            line = command_line(require_tool(program), *words)
            env = {**clean_environment(), "HOME": str(self.folder), **env}
            self.processes.append(subprocess.Popen(line, env=env, stdout=log, stderr=log))

    def stop(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()

    def faults(self) -> list[str]:
        ended = [Path(process.args[0]).name for process in self.processes if process.poll() is not None]
        return [f"{name} has ended: " + (self.folder / f"{name}.log").read_text()[-2000:] for name in ended]

    def _is_up(self, ca: Path) -> bool:
        assert self.faults() == []
        try:
            self.tls = ssl.create_default_context(cafile=ca)
            with self._open(urllib.request.Request(f"{self.url}/readyz")):
                return True
        except OSError:
            return False

    def _open(self, request: urllib.request.Request) -> Any:
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.tls)
        return urllib.request.build_opener(*handlers).open(request, timeout=PATIENCE)

    def call(self, method: str, path: str, namespace: str = "", body: Object | None = None) -> Any:
        """The path is RESOURCE[/NAME[/PART]]. What does not exist, or no longer, is None."""
        group = GROUPS.get(path.partition("/")[0])
        root = (f"apis/{group}/v1" if group else "api/v1") + (f"/namespaces/{namespace}" if namespace else "")
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = urllib.request.Request(
            f"{self.url}/{root}/{path}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.token}", "Content-Type": kind},
            method=method,
        )
        try:
            with self._open(request) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            assert error.code == 404, f"{method} {path}: {error.read().decode()}"
            return None

    def get(self, path: str, namespace: str = "") -> Any:
        return self.call("GET", path, namespace)

    def all(self, resource: str, namespace: str = "") -> dict[str, Object]:
        return {item["metadata"]["name"]: item for item in self.get(resource, namespace)["items"]}

    def create(self, resource: str, name: str, namespace: str = "", **fields: Any) -> Object:
        body = {**fields, "metadata": {**fields.get("metadata", {}), "name": name}}
        made = self.call("POST", resource, namespace, body)
        assert made, f"cannot create {resource}/{name}"
        return made
