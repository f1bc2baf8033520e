"""Stands in for three nodes: their kubelets, a volume provisioner, DNS and a network plugin.

Each pod gets a network namespace and a new address. Services are lines of /etc/hosts, made from
the real EndpointSlices, and NetworkPolicies are nftables rules.
"""

from __future__ import annotations

import threading
import traceback
from pathlib import Path

from container import Image
from control_plane import HOST, NETWORK, ControlPlane, Object, run
from pod import Pod

PROVISIONER = "example.com/folders"
HOSTS_SIZE = 16384


def make_network(folder: Path) -> None:
    assert run("ip", "-oneline", "link", "show", "up") == "", "start these tests with tests/kubernetes/run"
    run("mount", "-t", "tmpfs", "run", "/run")
    for name, text in {"hosts": "127.0.0.1 localhost\n", "resolv.conf": "nameserver 127.0.0.1\n"}.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o644)
        run("mount", "--bind", folder / name, f"/etc/{name}")
    bridge = f"link add pods address 02:00:00:00:00:01 type bridge\naddress add {HOST}/24 dev pods\nlink set pods up"
    run("ip", "-batch", "-", input=f"link set lo up\n{bridge}\n")


def selects(selector: Object, pod: Pod) -> bool:
    assert set(selector) <= {"matchLabels"}
    return selector.get("matchLabels", {}).items() <= pod.object["metadata"].get("labels", {}).items()


def admits(peer: Object, namespace: str, pod: Pod) -> bool:
    assert not peer.get("namespaceSelector") and "ipBlock" not in peer
    return ("namespaceSelector" in peer or pod.namespace == namespace) and selects(
        peer.get("podSelector", {}), pod
    )


def firewall(pod: Pod, pods: list[Pod], policies: list[Object]) -> str:
    specs = [each["spec"] for each in policies if each["metadata"]["namespace"] == pod.namespace]
    specs = [spec for spec in specs if selects(spec["podSelector"], pod)]
    if not specs:
        return "flush ruleset"
    rules = ["type filter hook input priority 0", "iif lo accept", f"ip saddr {HOST} accept"]
    for rule in (rule for spec in specs for rule in spec.get("ingress", [])):
        for other in pods:
            if "from" not in rule or any(admits(peer, pod.namespace, other) for peer in rule["from"]):
                rules += [
                    f"ip saddr {other.address} tcp dport {port['port']} accept" for port in rule["ports"]
                ]
    rules.append("tcp flags & (syn | ack) == syn drop")
    return "flush ruleset\ntable ip pod {\nchain incoming {\n" + "\n".join(rules) + "\n}\n}"


class Nodes(threading.Thread):
    def __init__(self, api: ControlPlane, folder: Path) -> None:
        super().__init__(daemon=True)
        self.api, self.folder = api, folder
        self.images: dict[str, Image] = {}
        self.pods: dict[str, Pod] = {}  # Every one that ever ran, by uid.
        self.firewalls: dict[str, str] = {}
        self.provisioned: set[str] = set()
        self.hosts = ""
        self.stopped = threading.Event()
        self.fault = ""
        room = {"cpu": "64", "memory": "256Gi", "pods": "100"}
        for name in ("node-a", "node-b", "node-c"):
            labels = {"kubernetes.io/hostname": name}
            api.create(
                "nodes", name, metadata={"labels": labels}, status={"capacity": room, "allocatable": room}
            )
        api.create(
            "storageclasses",
            "standard",
            metadata={"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
            provisioner=PROVISIONER,
            volumeBindingMode="WaitForFirstConsumer",
        )

    def running(self) -> list[Pod]:
        return [pod for pod in list(self.pods.values()) if pod.is_alive()]

    def faults(self) -> list[str]:
        return self.api.faults() + [each.fault for each in (self, *self.pods.values()) if each.fault]

    def _provision(self) -> None:
        for claim in self.api.get("persistentvolumeclaims")["items"]:
            meta, spec = claim["metadata"], claim["spec"]
            if (
                "volume.kubernetes.io/selected-node" in meta.get("annotations", {})
                and meta["uid"] not in self.provisioned
            ):
                self.provisioned.add(meta["uid"])
                volume = {
                    "accessModes": spec["accessModes"],
                    "capacity": spec["resources"]["requests"],
                    "storageClassName": spec["storageClassName"],
                    "claimRef": {field: meta[field] for field in ("namespace", "name", "uid")},
                    "hostPath": {"path": str(self.folder / f"pv-{meta['uid']}")},
                }
                self.api.create("persistentvolumes", f"pv-{meta['uid']}", spec=volume)

    def _plug_in(self, pod: Pod) -> None:
        name = pod.sandbox
        outside = f"netns add {name}\nlink add {name} type veth peer name eth0 netns {name}\nlink set {name} master pods up\n"
        run("ip", "-batch", "-", input=outside)
        inside = f"link set lo up\naddress add {pod.address}/24 dev eth0\nlink set eth0 up\n"
        run("ip", "-netns", name, "-batch", "-", input=inside)

    def _sync_pods(self) -> None:
        new = []
        for item in self.api.get("pods")["items"]:
            uid = item["metadata"]["uid"]
            if uid not in self.pods and item["spec"].get("nodeName"):
                assert len(self.pods) < 250
                address = f"{NETWORK}.{len(self.pods) + 2}"
                self.pods[uid] = Pod(self.api, item, address, self.folder / uid, self.images)
                self._plug_in(self.pods[uid])
                new.append(self.pods[uid])
            if uid in self.pods and "deletionTimestamp" in item["metadata"]:
                self.pods[uid].deleted.set()
        pods, policies = self.running() + new, self.api.get("networkpolicies")["items"]
        for pod in pods:
            if (rules := firewall(pod, pods, policies)) != self.firewalls.get(pod.uid):
                run("nsenter", f"--net=/run/netns/{pod.sandbox}", "nft", "-f", "-", input=f"{rules}\n")
                self.firewalls[pod.uid] = rules
        for pod in new:
            pod.start()

    def _sync_names(self) -> None:
        lines = ["127.0.0.1 localhost"]
        for item in self.api.get("endpointslices")["items"]:
            meta = item["metadata"]
            service = f"{meta['labels']['kubernetes.io/service-name']}.{meta['namespace']}.svc"
            for endpoint in item.get("endpoints") or []:
                name = f"{endpoint['hostname']}.{service}" if "hostname" in endpoint else service
                if endpoint["conditions"]["ready"]:
                    lines.append(f"{endpoint['addresses'][0]} {name}.cluster.local {name}")
        if (text := "\n".join(lines)) != self.hosts:
            self.hosts = text
            # In place and at one length, since every pod has this very file mounted.
            with open("/etc/hosts", "r+b", buffering=0) as hosts:
                hosts.write(text.encode().ljust(HOSTS_SIZE, b"\n"))

    def run(self) -> None:
        try:
            while not self.stopped.wait(0.3):
                self._provision()
                self._sync_pods()
                self._sync_names()
        except Exception:
            self.fault = traceback.format_exc()
