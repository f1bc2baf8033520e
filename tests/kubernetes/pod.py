"""One pod's life, as a kubelet would lead it: volumes, init containers, restarts, probes and status."""

from __future__ import annotations

import base64
import os
import tempfile
import threading
import time
import traceback
from pathlib import Path

from container import Container, Image
from control_plane import ControlPlane, Object


def project(folder: Path, files: dict[str, bytes], mode: int, group: int) -> None:
    """Replaces all the files at once, in a kubelet's layout."""
    tree = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    tree.chmod(0o755)
    for name, content in files.items():
        (tree / name).write_bytes(content)
        os.chown(tree / name, 0, group)
        (tree / name).chmod(mode | 0o440)
    (folder / "..next").symlink_to(tree.name)
    (folder / "..next").rename(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")


class Pod(threading.Thread):
    def __init__(self, api: ControlPlane, pod: Object, address: str, folder: Path, images: dict[str, Image]):
        super().__init__(name=pod["metadata"]["name"], daemon=True)
        self.api, self.object, self.address, self.folder = api, pod, address, folder
        self.namespace, self.uid = pod["metadata"]["namespace"], pod["metadata"]["uid"]
        self.sandbox = f"pod{address.rpartition('.')[2]}"
        self.deleted = threading.Event()
        self.paused = False  # While set, a container that has ended is not started again.
        self.ready = False
        self.fault = ""
        self.files: dict[str, Path] = {}
        self.projected: dict[str, dict[str, bytes]] = {}
        self.containers = {
            spec["name"]: Container(
                pod, spec, images[spec["image"]], self.sandbox, self.files, folder / f"{spec['name']}.log"
            )
            for spec in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
        }
        self.main = self.containers[pod["spec"]["containers"][0]["name"]]
        folder.mkdir()

    def logs(self) -> str:
        return "".join(each.log.read_text() for each in self.containers.values() if each.log.exists())

    def _content(self, source: Object) -> dict[str, bytes]:
        """Raises LookupError while an object is missing."""
        if "projected" in source:
            return {
                name: data
                for each in source["projected"]["sources"]
                for name, data in self._content(each).items()
            }
        if "serviceAccountToken" in source:
            path = f"serviceaccounts/{self.object['spec']['serviceAccountName']}/token"
            token = (self.api.call("POST", path, self.namespace, {"spec": {}}) or {})["status"]["token"]
            return {source["serviceAccountToken"]["path"]: token.encode()}
        if "secret" in source:
            data = (self.api.get(f"secrets/{source['secret']['secretName']}", self.namespace) or {})["data"]
            return {name: base64.b64decode(text) for name, text in data.items()}
        data = (self.api.get(f"configmaps/{source['configMap']['name']}", self.namespace) or {})["data"]
        return {name: text.encode() for name, text in data.items()}

    def _fill_volumes(self) -> bool:
        group = self.object["spec"]["securityContext"]["fsGroup"]
        for volume in self.object["spec"].get("volumes", []):
            name = volume["name"]
            if name not in self.files:
                self.files[name] = self.folder / name
                if claim := volume.get("persistentVolumeClaim"):
                    bound = self.api.get(f"persistentvolumeclaims/{claim['claimName']}", self.namespace)
                    self.files[name] = self.folder.parent / bound["spec"]["volumeName"]
                self.files[name].mkdir(exist_ok=True)
                os.chown(self.files[name], 0, group)
                self.files[name].chmod(0o2775)
            source = volume.get("secret") or volume.get("configMap") or volume.get("projected")
            if not source or ("projected" in volume and name in self.projected):
                continue
            try:
                content = self._content(volume)
            except LookupError:
                return False
            if content != self.projected.get(name):
                project(self.files[name], content, source["defaultMode"], group)
                self.projected[name] = content
        return True

    def _report(self, phase: str) -> None:
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        condition = {"type": "Ready", "status": str(self.ready), "lastTransitionTime": now}
        status = {
            "phase": phase,
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": [condition],
        }
        self.api.call("PATCH", f"pods/{self.name}/status", self.namespace, {"status": status})

    def _initialize(self, container: Container) -> None:
        while not self.deleted.wait(0.1):
            if container.process and container.process.poll() == 0:
                return
            if not container.is_running() and not (container.process and self.deleted.wait(1)):
                container.start()

    def _live(self) -> None:
        self._report("Pending")
        while not self._fill_volumes():
            if self.deleted.wait(0.5):
                return
        lasting = []
        for container in self.containers.values():
            if container.spec in self.object["spec"]["containers"] or "restartPolicy" in container.spec:
                lasting.append(container)
                if not self.deleted.is_set():
                    container.start()
            else:
                self._initialize(container)
        if self.deleted.is_set():
            return
        self._report("Running")
        while not self.deleted.wait(1 if self.ready else 0.3):
            self._fill_volumes()
            for container in lasting:
                if not container.is_running() and not self.paused:
                    container.start()
            ready = all(each.is_running() and each.passes("readinessProbe", self.address) for each in lasting)
            if ready != self.ready:
                self.ready = ready
                self._report("Running")

    def run(self) -> None:
        try:
            self._live()
            self.ready = False
            for name, container in reversed(self.containers.items()):
                assert container.stop(), f"{name} ignored SIGTERM"
            self.api.call("DELETE", f"pods/{self.name}", self.namespace, {"gracePeriodSeconds": 0})
        except Exception:
            self.fault = traceback.format_exc()
