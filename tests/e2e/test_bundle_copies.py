"""Bundles in other namespaces, in backups and in Kubernetes' objects."""

import base64
import json

from backup_fixtures import SECRET_KEY
from support import wait_until
from test_backup_secrets import readable
from trees import fetch, numbered, publish

SECRET = """\
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {name: web}
data:
  tls.key: AP8=
stringData:
  tls.crt: |
    text
"""
CONFIG_MAP = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {port: "80"}
binaryData: {icon: AP8=}
"""


def copy_of(eb, path="b"):
    return eb("ls", path, "-n", "team", status=None).status == 0 and fetch(eb, "-n", "team", path=path)


def test_a_synced_bundle_changes_in_one_step_and_keeps_no_history(eb, etcd, agent):
    eb("ns", "create", "team")
    publish(eb, numbered(1, 40))
    eb("sync", "set", "b/", "--all-namespaces")
    assert copy_of(eb) == numbered(1, 40)
    running = agent()
    publish(eb, numbered(2, 40))

    def arrived():
        tree = copy_of(eb)
        assert tree in (numbered(1, 40), numbered(2, 40))
        return tree == numbered(2, 40)

    wait_until(arrived, timeout=30)
    wait_until(lambda: eb.generations("b", "-n", "team") == eb.generations("b/d0/f0", "-n", "team") == [2])
    eb.put("b/d1/stray", b"x", "-n", "team")
    wait_until(lambda: copy_of(eb) == numbered(2, 40), timeout=30)

    eb("rm", "-r", "--purge", "b")
    wait_until(lambda: eb("history", "b", "-n", "team", status=None).status == 3, timeout=30)
    running.stop()
    eb("gc", "-n", "team")
    assert len(etcd.keys(f"{eb.prefix}/team/data/")) == 1  # the stray file
    eb("verify", "-n", "team")


def test_a_plain_directory_is_synced_too_but_never_over_anothers(eb, agent):
    eb.put("d/sub/f", b"1")
    eb.put("d/theirs", b"x", "-n", "other")
    eb("ns", "create", "team")
    eb("sync", "set", "d", "--all-namespaces")
    states = {copy["namespace"]: copy["state"] for copy in eb.json("sync", "status", status=None)[0]["copies"]}
    assert states == {"team": "current", "other": "conflict"}
    running = agent()
    eb.put("d/sub/f", b"2")
    wait_until(lambda: copy_of(eb, "d") == {"sub/f": b"2"}, timeout=30)
    running.stop()

    eb("rm", "-r", "d")
    eb.put("d", b"a file now")
    eb("agent", "--once")
    assert eb.get("d", "-n", "team") == b"a file now" and eb.get("d/theirs", "-n", "other") == b"x"


def test_a_plain_backup_leaves_out_s3_keys_in_a_bundle(eb, mock_bucket):
    publish(eb, {"s3.conf": mock_bucket.config(), "other": b"kept"})
    publish(eb, {"etcd-s3-secret-key": SECRET_KEY.encode(), "etcd-s3-bucket": b"b"}, path="k3s")
    archive = eb("backup", "save", "--file", "-").stdout
    assert SECRET_KEY.encode() not in readable(archive)
    eb("backup", "restore", "--file", "-", "-n", "copy", input=archive)
    assert fetch(eb, "-n", "copy") == {"other": b"kept"}
    eb("verify", "-n", "copy")


def test_secrets_and_config_maps_go_in_and_come_back(eb):
    documents = f"{SECRET}---\n{CONFIG_MAP}".encode()
    assert "--all" in eb.fails(2, "import-k8s", "-", "k", input=documents)
    eb("import-k8s", "-", "k", "--all", input=documents)
    assert fetch(eb, path="k") == {"web/tls.crt": b"text\n", "web/tls.key": b"\0\xff", "settings/port": b"80", "settings/icon": b"\0\xff"}
    assert eb.json("stat", "k/web/tls.key")["mode"] == "0600"

    secret = eb.json("export-k8s", "k/web", "--k8s-namespace", "prod")
    assert secret == {
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": {"name": "web", "namespace": "prod"},
        "data": {"tls.crt": base64.b64encode(b"text\n").decode(), "tls.key": "AP8="}}
    settings = eb.json("export-k8s", "k/settings")
    assert (settings["kind"], settings["data"], settings["binaryData"]) == ("ConfigMap", {"port": "80"}, {"icon": "AP8="})
    assert "cannot be a key" in eb.fails(2, "export-k8s", "k")

    eb("import-k8s", "-", "k/web", input=json.dumps(secret).encode())
    assert eb.generations("k/web") == [1]
    renewed = SECRET.replace("text", "renewed").encode()
    assert "--force" in eb.fails(4, "import-k8s", "-", "k/web", input=renewed)
    eb("import-k8s", "-", "k/web", "--force", input=renewed)
    assert eb.get("k/web/tls.crt") == b"renewed\n"


def test_each_generation_and_copy_keeps_its_kind_and_type(eb):
    def exported(*words):
        found = eb.json("export-k8s", "k", *words)
        return found["kind"], found.get("type")

    tls = ("Secret", "kubernetes.io/tls")
    for document in (SECRET, CONFIG_MAP):
        eb("import-k8s", "-", "k", "--force", input=document.encode())
    assert [exported(), exported("--generation", 1)] == [("ConfigMap", None), tls]
    eb("rollback", "k", 1)
    assert exported() == tls
    eb("rm", "-r", "k")
    eb("undo", "k")
    assert exported() == tls
    publish(eb, {"tls.key": b"renewed"}, path="k")
    eb("ns", "create", "team")
    eb("sync", "set", "k", "--all-namespaces")
    assert exported() == exported("-n", "team") == tls
    eb("rm", "-r", "k")
    publish(eb, {"other": b""}, path="k")
    assert exported() == ("Secret", "Opaque")


def test_a_key_that_is_a_path_is_refused(eb):
    eb("import-k8s", "-", "b", input=SECRET.replace("tls.key", "../key").encode(), status=None)
    assert eb.json("ns", "ls") == []
