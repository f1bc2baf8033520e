"""Runs the chart's pods from the image, and Terraform through them. The tests share one release."""

import json
import shutil
import signal
import subprocess
import threading
import uuid
from contextlib import contextmanager

import pytest
import yaml
from control_plane import HOST, run
from release import BARE_ETCD_IMAGE, CHART, Release
from support import GIB, clean_environment, require_tool, wait_until

pytestmark = pytest.mark.usefixtures("images")

QUICK = {"etcd.minReadySeconds": 1}
SMALL = QUICK | {"etcd.roles.main.members": 1, "serve.enabled": False, "backup.secret": "s3"}
RESOURCES = """
    terraform {
      backend "http" {}
    }
    variable "items" {}
    resource "terraform_data" "item" {
      count = var.items
    }
"""


@pytest.fixture(scope="module")
def s3(nodes, tmp_path_factory):
    """The content of a backup Secret, with the stray ends of line that people's files have."""
    data, key, endpoint = tmp_path_factory.mktemp("minio"), uuid.uuid4().hex, f"{HOST}:9000"
    (data / "backups").mkdir()
    settings = {"ROOT_USER": "backup", "ROOT_PASSWORD": key, "BROWSER": "off", "UPDATE": "off", "CI_CD": "1"}
    nodes.api.start(
        "minio", "server", "--address", endpoint, data, **{f"MINIO_{k}": v for k, v in settings.items()}
    )
    health = ["curl", "-q", "-sf", f"http://{endpoint}/minio/health/cluster"]
    wait_until(lambda: subprocess.run(health, env=clean_environment()).returncode == 0, "MinIO")
    values = {
        "endpoint": endpoint,
        "bucket": "backups\n",
        "insecure": "True",
        "skip-ssl-verify": "false",
        "proxy": "",
    }
    return {
        f"etcd-s3-{name}": value
        for name, value in (values | {"access-key": "backup", "secret-key": f"{key}\r\n"}).items()
    }


class Terraform:
    """Set up by the very lines that helm prints."""

    def __init__(self, eb, notes, folder):
        self.folder, self.items = folder, 0
        (folder / "main.tf").write_text(RESOURCES)
        self.exports = "\n".join(line for line in notes.splitlines() if line.lstrip().startswith("export "))
        base = {**clean_environment(), "HOME": str(folder), "KUBECONFIG": str(eb.api.kubeconfig)}
        printed = run("bash", "-ec", f"{self.exports}\nenv -0", env=base)
        self.env = dict(line.split("=", 1) for line in printed.split("\0") if line)
        # With no second try, any request that fails shows.
        self.env |= {"CHECKPOINT_DISABLE": "1", "TF_INPUT": "0", "TF_HTTP_RETRY_MAX": "0"}
        self("init")

    def __call__(self, *words):
        return run(require_tool("terraform"), *words, "-no-color", cwd=self.folder, env=self.env)

    def add_one(self):
        """It would add more, had an earlier save been lost."""
        self.items += 1
        assert "1 added, 0 changed, 0 destroyed" in self("apply", "-auto-approve", f"-var=items={self.items}")


@pytest.fixture(scope="module")
def installed(nodes, s3, tmp_path_factory):
    eb = Release(nodes, "team", "etcdblob", QUICK | {"backup.secret": "s3"})
    eb.put_secret("s3", s3)
    notes = eb.apply({}, "--wait")
    # No waiting here: a save must work as soon as helm returns.
    eb.exec("etcdblob", "--timeout=5s", "put", "-", "first", stdin="saved")
    terraform = Terraform(eb, notes, tmp_path_factory.mktemp("terraform"))
    terraform.add_one()
    return eb, terraform


def await_members(eb, count=3):
    wait_until(lambda: [pod.ready for pod in eb.pods("etcd-main")] == [True] * count, "the members")


@pytest.fixture
def eb(nodes, installed):
    await_members(installed[0])
    return installed[0]


@pytest.fixture
def terraform(installed):
    return installed[1]


def etcdctl(eb, member, *words):
    files = [
        f"--{option}=/run/secrets/etcd/{name}"
        for option, name in (("cacert", "ca.crt"), ("cert", "tls.crt"), ("key", "tls.key"))
    ]
    # A member that has just been sent a snapshot votes some seconds before it serves clients.
    endpoint = ["--endpoints=https://localhost:2379", "--command-timeout=1m"]
    return json.loads(
        eb.exec("etcdctl", *endpoint, *files, "--write-out=json", *words, pod=f"etcd-main-{member}")
    )


def status(eb, member):
    return etcdctl(eb, member, "endpoint", "status")[0]["Status"]


def kill(pod):
    pod.paused = True
    pod.main.signal(signal.SIGKILL)
    wait_until(lambda: not pod.main.is_running())


def lose_volume(eb, member):
    """As when a node's disk is gone, and someone deletes the claim and the pod. Returns the new pod."""
    (old,) = eb.pods(f"etcd-main-{member}")
    kill(old)
    shutil.rmtree(old.files["data"] / "data")
    eb.api.call("DELETE", f"persistentvolumeclaims/data-{old.name}", eb.namespace)
    eb.api.call("DELETE", f"pods/{old.name}", eb.namespace)
    return wait_until(lambda: [pod for pod in eb.pods(f"etcd-main-{member}") if pod is not old], "a new pod")[
        0
    ]


def await_refusal_to_start(pod):
    wait_until(lambda: pod.logs().count("waiting for a majority") >= 2, "the member to wait")
    assert pod.main.process is None


@contextmanager
def applying_all_along(terraform):
    done, failures, before = threading.Event(), [], terraform.items

    def work():
        try:
            while not done.wait(0.5):
                terraform.add_one()
        except Exception as failure:
            failures.append(failure)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert failures == [] and terraform.items >= before + 3


def test_the_pods_are_spread_confined_and_healthy(eb, nodes):
    assert len({pod.object["spec"]["nodeName"] for pod in eb.pods("etcd-main")}) == 3
    assert len({pod.object["spec"]["nodeName"] for pod in eb.pods("serve")}) == 2
    for pod in eb.pods():
        assert pod.main.passes("startupProbe", pod.address) and pod.main.passes("livenessProbe", pod.address)
        assert pod.main.restarts == 0 and pod.main.image.config["User"] == "65532:65532"
        assert "Read-only file system" in pod.main.exec("touch", "/var/tmp/file").stderr
    log = eb.pods("etcd-main")[0].logs()
    assert '"snapshot-count":25,' in log and '"snapshot-catchup-entries":100,' in log
    assert json.loads(eb.exec("etcdblob", "df", "--json"))["cluster"]["quota_bytes"] == 8 * GIB
    findings = json.loads(eb.pods("agent-main")[0].main.exec("etcdblob", "doctor", "--json").stdout)[
        "findings"
    ]
    assert [each["check"] for each in findings if each["status"] == "fault"] == ["fuse"]
    metrics = eb.exec("curl", "-sf", f"http://{eb.pods('agent-main')[0].address}:8734/metrics", pod="serve")
    assert "etcdblob_etcd_watching 1" in metrics


def test_etcd_asks_for_a_certificate_and_only_members_reach_the_peer_port(eb, terraform):
    member = eb.pods("etcd-main")[0]
    host = f"https://{member.name}.etcdblob-etcd-main.team.svc.cluster.local"
    curl = ["curl", "-sf", "--http1.1", "--connect-timeout", "3", "--cacert", "/run/secrets/etcd/ca.crt"]
    mine = ["--cert", "/run/secrets/etcd/tls.crt", "--key", "/run/secrets/etcd/tls.key"]
    for pod, port in (("agent-main", 2379), ("etcd-main-1", 2380)):
        assert "etcdserver" in eb.exec(*curl, *mine, f"{host}:{port}/version", pod=pod)
        assert eb.pods(pod)[0].main.exec(*curl, f"{host}:{port}/version").returncode != 0
    timed_out = 28
    assert eb.pods("agent-main")[0].main.exec(*curl, *mine, f"{host}:2380/version").returncode == timed_out
    address = terraform.env["TF_HTTP_ADDRESS"]
    assert eb.pods("agent-main")[0].main.exec(*curl, "-w", "%{http_code}", address).stdout == "401"


def test_terraform_carries_on_when_the_leader_is_killed(eb, terraform):
    (leader,) = [n for n in range(3) if (mine := status(eb, n))["leader"] == mine["header"]["member_id"]]
    (pod,) = eb.pods(f"etcd-main-{leader}")
    kill(pod)
    terraform.add_one()
    wait_until(lambda: not pod.ready)
    pod.paused = False
    await_members(eb)
    terraform.add_one()


def test_a_member_that_lost_its_volume_rejoins_under_a_new_id(eb, terraform):
    before = status(eb, 0)["header"]
    with applying_all_along(terraform):
        lose_volume(eb, 0)
        await_members(eb)
    after = status(eb, 0)["header"]
    assert after["cluster_id"] == before["cluster_id"] and after["member_id"] != before["member_id"]
    assert after["revision"] > before["revision"] and len(etcdctl(eb, 0, "member", "list")["members"]) == 3


def test_it_waits_while_the_others_are_down(eb, terraform):
    cluster = status(eb, 1)["header"]["cluster_id"]
    others = eb.pods("etcd-main-0") + eb.pods("etcd-main-2")
    for pod in others:
        kill(pod)
    await_refusal_to_start(lose_volume(eb, 1))
    for pod in others:
        pod.paused = False
    await_members(eb)
    assert status(eb, 1)["header"]["cluster_id"] == cluster
    wait_until(lambda: all(pod.ready for pod in eb.pods()) and "etcdblob-serve" in eb.nodes.hosts)
    terraform.add_one()


def test_renewing_the_ca_and_every_certificate_fails_no_request(eb, terraform):
    pods, before = set(eb.pods()), eb.secret("etcd-main-tls")
    with applying_all_along(terraform):
        # Longer than the CA has left.
        eb.apply({"tls.days": 4000}, "--wait")
        wait_until(lambda: not any(pod.is_alive() for pod in pods), "the old pods to end")
    assert all(text != before[key] for key, text in eb.secret("etcd-main-tls").items())


def test_the_example_pod_gets_a_bundle_and_follows_it(eb):
    def publish(text):
        eb.exec(
            "sh",
            "-ec",
            f"mkdir -p /tmp/tls; echo {text} >/tmp/tls/tls.crt; etcdblob put -r /tmp/tls certs/web",
        )

    publish("one")
    example = yaml.safe_load((CHART.parent / "examples/follow.yaml").read_text())
    eb.api.create("pods", "follow", eb.namespace, **example)
    (pod,) = wait_until(lambda: [pod for pod in eb.nodes.running() if pod.name == "follow" and pod.ready])
    wait_until(lambda: pod.main.log.read_text().startswith("one\n"), "the first content")
    publish("two")
    wait_until(lambda: pod.main.log.read_text().endswith("two\n"), "the second")
    assert [each.restarts for each in pod.containers.values()] == [0, 0, 0]
    eb.api.call("DELETE", "pods/follow", eb.namespace)


def test_a_release_uses_an_etcd_that_exists_and_another_image_for_events(eb):
    endpoints = [
        f"https://{pod.name}.etcdblob-etcd-main.team.svc.cluster.local:2379" for pod in eb.pods("etcd-main")
    ]
    eb.apply(
        {
            "networkPolicy.etcdFrom": [
                {"podSelector": {"matchLabels": {"app.kubernetes.io/instance": "guest"}}}
            ]
        }
    )
    values = {
        "etcd.external.endpoints": endpoints,
        "tls.clientSecret": "etcdblob-client-tls",
        "tls.caSecret": "etcdblob-ca",
        "etcd.image": BARE_ETCD_IMAGE,
        "etcd.roles.events": {"enabled": True, "members": 1},
        "serve.enabled": False,
    }
    guest = Release(eb.nodes, eb.namespace, "guest", QUICK | values)
    guest.apply({}, "--wait")
    assert (
        set(guest.all("statefulsets")) == {"etcd-events"}
        and guest.exec("etcdblob", "get", "first") == "saved"
    )
    guest.exec("etcdblob", "put", "-", "busy", pod="agent-events", stdin="event")
    assert guest.exec("etcdblob", "ls", pod="agent-events").split() == ["busy"]
    guest.uninstall()


def test_data_outlasts_an_uninstall_and_a_cluster_that_lost_it_all_needs_a_restore(nodes, s3):
    eb = Release(nodes, "alone", "eb", SMALL)
    eb.put_secret("s3", s3 | {"etcd-s3-folder": "alone"})
    eb.apply({}, "--wait")
    eb.exec("etcdblob", "-n", "prod", "put", "-", "file", stdin="precious")
    eb.uninstall()
    eb.apply({}, "--wait")
    assert eb.exec("etcdblob", "-n", "prod", "get", "file") == "precious"
    agent = eb.pods("agent-main")[0].main
    wait_until(lambda: agent.exec("etcdblob", "-n", "prod", "backup", "status").returncode == 0, "a backup")
    eb.exec("with-s3", "-n", "prod", "backup", "save")

    await_refusal_to_start(lose_volume(eb, 0))
    eb.uninstall()
    eb.api.call("DELETE", "persistentvolumeclaims/data-eb-etcd-main-0", eb.namespace)
    eb.apply({}, "--wait")
    eb.exec("with-s3", "-n", "prod", "backup", "restore", "latest")
    assert eb.exec("etcdblob", "-n", "prod", "get", "file") == "precious"
