"""Runs one container of a pod's spec: its image, command, environment, volumes and limits on rights."""

from __future__ import annotations

import http.client
import json
import os
import signal
import socket
import ssl
import subprocess
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from control_plane import API_PORT, HOST, Object, run
from support import PATIENCE, Argument, clean_environment, command_line, require_tool


@dataclass
class Image:
    root: Path
    config: Object

    @staticmethod
    def unpack(reference: str, folder: Path) -> Image:
        buildah = ["buildah", "--storage-driver=vfs", f"--root={folder}/store", f"--runroot={folder}/run"]
        name = run(*buildah, "from", "--quiet", reference).strip()
        config = json.loads(run(*buildah, "inspect", name))["OCIv1"]["config"]
        return Image(Path(run(*buildah, "mount", name).strip()), config)


class Container:
    """`sandbox` is the pod's network namespace, and `files` maps each volume's name to its folder."""

    def __init__(
        self, pod: Object, spec: Object, image: Image, sandbox: str, files: dict[str, Path], log: Path
    ):
        self.pod, self.spec, self.image, self.log = pod, spec, image, log
        self.sandbox, self.files = sandbox, files
        self.process: subprocess.Popen[bytes] | None = None
        self.restarts = -1

    def _environment(self) -> dict[str, str]:
        env = dict(line.split("=", 1) for line in self.image.config["Env"])
        env |= {"KUBERNETES_SERVICE_HOST": HOST, "KUBERNETES_SERVICE_PORT": str(API_PORT)}
        for variable in self.spec.get("env", []):
            if "valueFrom" in variable:
                part, field = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
                env[variable["name"]] = self.pod[part][field]
            else:
                env[variable["name"]] = variable["value"]
        return env

    def _as_its_user(self) -> list[Argument]:
        rights = self.pod["spec"]["securityContext"] | self.spec["securityContext"]
        assert rights["capabilities"] == {"drop": ["ALL"]} and not rights["allowPrivilegeEscalation"]
        ids = [
            f"--reuid={rights['runAsUser']}",
            f"--regid={rights['runAsGroup']}",
            f"--groups={rights['fsGroup']}",
        ]
        variables = [f"{name}={value}" for name, value in self._environment().items()]
        limits = ["--no-new-privs", "--bounding-set=-all", "--inh-caps=-all"]
        return ["/usr/bin/setpriv", *ids, *limits, "/usr/bin/env", "-i", *variables]

    def start(self) -> None:
        root = self.image.root
        read_only = self.spec["securityContext"].get("readOnlyRootFilesystem")
        mounts: list[Argument] = [
            "--ro-bind" if read_only else "--bind",
            root,
            "/",
            "--proc",
            "/proc",
            "--dev",
            "/dev",
        ]
        for name in ("etc/hosts", "etc/resolv.conf"):
            (root / name).touch()
            mounts += ["--ro-bind", f"/{name}", f"/{name}"]
        for mount in self.spec.get("volumeMounts", []):
            (root / mount["mountPath"][1:]).mkdir(parents=True, exist_ok=True)
            mounts += [
                "--ro-bind" if mount.get("readOnly") else "--bind",
                self.files[mount["name"]],
                mount["mountPath"],
            ]
        if "command" in self.spec:
            words = self.spec["command"] + self.spec.get("args", [])
        else:
            words = self.image.config["Entrypoint"] + self.spec.get("args", self.image.config["Cmd"])
        enter = [
            "nsenter",
            f"--net=/run/netns/{self.sandbox}",
            require_tool("bwrap"),
            "--unshare-pid",
            "--as-pid-1",
        ]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command_line(*enter, *mounts, "--chdir", "/", *self._as_its_user(), *words),
                env=clean_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.restarts += 1

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def _pid(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text())

    def signal(self, number: int) -> None:
        # It may have ended, or not yet begun.
        with suppress(OSError, ValueError):
            if self.is_running():
                os.kill(self._pid(), number)

    def exec(self, *words: Argument, stdin: str = "") -> subprocess.CompletedProcess[str]:
        enter = ["nsenter", f"--target={self._pid()}", "--mount", "--net", "--pid", "--root", "--wd"]
        line = command_line(*enter, *self._as_its_user(), *words)
        return subprocess.run(
            line, env=clean_environment(), input=stdin, capture_output=True, text=True, timeout=PATIENCE
        )

    def stop(self) -> bool:
        """Whether it ended within its grace period."""
        if not self.is_running():
            return True
        if hook := self.spec.get("lifecycle", {}).get("preStop"):
            self.exec(*hook["exec"]["command"]).check_returncode()
        for _ in range(self.pod["spec"]["terminationGracePeriodSeconds"] // 10):
            # Again, since the first may have come before the program had a handler.
            self.signal(signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
                return True
        self.signal(signal.SIGKILL)
        self.process.wait()
        return False

    def passes(self, kind: str, address: str) -> bool:
        if kind not in self.spec:
            return True
        probe = self.spec[kind]
        target = probe.get("httpGet") or probe["tcpSocket"]
        (port,) = [each["containerPort"] for each in self.spec["ports"] if each["name"] == target["port"]]
        timeout = probe["timeoutSeconds"]
        try:
            if "tcpSocket" in probe:
                socket.create_connection((address, port), timeout).close()
                return True
            if target["scheme"] == "HTTPS":
                # A kubelet checks no certificate either.
                client = http.client.HTTPSConnection(
                    address, port, timeout=timeout, context=ssl._create_unverified_context()
                )
            else:
                client = http.client.HTTPConnection(address, port, timeout=timeout)
            with closing(client):
                client.request("GET", target["path"])
                return client.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
