"""Installs, upgrades and uninstalls against the API server. No pod of these releases finds a node."""

import re
import subprocess
import uuid

import pytest
import yaml
from control_plane import run
from nodes import PROVISIONER
from release import CHART, Release, signed_by
from support import GIB, REPOSITORY, wait_until

NOWHERE = {f"{part}.nodeSelector": {"no": "node"} for part in ("etcd", "serve", "agent")}
EVENTS = {"etcd.roles.events.enabled": True}
CLIENTS = {"serve", "agent-main", "agent-events"}
EVERYTHING = CLIENTS | {"etcd-main", "etcd-events"}


@pytest.fixture
def release(nodes):
    """release(values) gives one in a new namespace, not yet installed."""
    made = []

    def make(values=None, name="eb"):
        made.append(Release(nodes, f"n{uuid.uuid4().hex[:8]}", name, NOWHERE | (values or {})))
        return made[-1]

    yield make
    for each in made:
        nodes.api.call("DELETE", f"namespaces/{each.namespace}")


def etcd_config(release, role):
    return yaml.safe_load(release.all("configmaps")[f"etcd-{role}-bootstrap"]["data"]["etcd.yaml"])


def verifies(folder, ca, certificate):
    (folder / "trusted").write_text(ca)
    line = ["openssl", "verify", "-CAfile", folder / "trusted"]
    return subprocess.run(line, input=certificate, text=True, capture_output=True).returncode == 0


def test_the_chart_is_clean_and_names_this_release(release):
    done = release().helm("lint", "--strict", CHART, "--set=image.repository=x")
    assert done.returncode == 0, done.stdout
    version = re.search(r"version: '(.*?)'", (REPOSITORY / "meson.build").read_text())[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_each_role_has_its_own_objects_volumes_and_quota(release):
    eb = release(
        EVENTS | {"etcd.roles.main.members": 5, "storageClass.name": "fast"}, name="long-" * 10 + "one"
    )
    eb.apply()
    claims = wait_until(lambda: len(found := eb.all("persistentvolumeclaims")) == 8 and found)
    assert {
        (
            name.split("-")[-2],
            claim["spec"]["storageClassName"],
            claim["spec"]["resources"]["requests"]["storage"],
        )
        for name, claim in claims.items()
    } == {("main", "fast", "25Gi"), ("events", "standard", "10Gi")}
    # The API server admits them, in a namespace that enforces the restricted level.
    wait_until(lambda: len(eb.all("pods")) == 5 + 3 + 2 + 2)
    assert len(eb.all("services")) == len(eb.all("poddisruptionbudgets")) == 3

    eb = release(EVENTS)
    eb.apply()
    quotas = lambda: [etcd_config(eb, role)["quota-backend-bytes"] for role in ("main", "events")]
    assert quotas() == [8 * GIB, 10 * GIB // 3]
    eb.apply({"etcd.quota": "1.5Gi", "etcd.roles.events.quota": "900M"})
    assert quotas() == [3 * GIB // 2, 900_000_000]
    assert "--cascade=orphan" in eb.refusal({"etcd.roles.main.size": "50Gi"})
    eb.api.call("DELETE", "statefulsets/eb-etcd-main", eb.namespace, {"propagationPolicy": "Orphan"})
    wait_until(lambda: "etcd-main" not in eb.templates())
    eb.apply({"etcd.roles.main.size": "50Gi"})
    assert etcd_config(eb, "main")["initial-cluster-token"].endswith("-0")


def test_a_change_rolls_exactly_the_pods_that_use_it(release):
    eb = release(EVENTS | {"backup.secret": "s3", "serve.usersSecret": "people"})
    eb.put_secret("s3", {"etcd-s3-bucket": "one"})
    eb.put_secret("people", {"users": "ann:one\n"})
    eb.apply()
    ca = eb.secret("ca")
    assert eb.rolled_by() == set()
    eb.put_secret("s3", {"etcd-s3-bucket": "two"})
    assert eb.rolled_by() == {"agent-main"}
    eb.put_secret("people", {"users": "ann:two\n"})
    assert eb.rolled_by() == {"serve"}
    assert eb.rolled_by({"serve.hosts": ["states.example.com", "192.0.2.7"]}) == {"serve"}
    names = run(
        "openssl", "x509", "-noout", "-ext", "subjectAltName", input=eb.secret("serve-tls")["tls.crt"]
    )
    assert "DNS:states.example.com" in names and "IP Address:192.0.2.7" in names
    assert eb.rolled_by({"etcd.compaction": "1h"}) == {"etcd-main", "etcd-events"}
    assert eb.rolled_by({"etcd.roles.events.quota": "1Gi"}) == {"etcd-events", "agent-events"}
    for name, rolled in {"client": CLIENTS, "etcd-events": {"etcd-events"}}.items():
        eb.api.call("DELETE", f"secrets/eb-{name}-tls", eb.namespace)
        assert eb.rolled_by() == rolled
    assert eb.rolled_by({"tls.renewal": 1}) == EVERYTHING
    assert eb.rolled_by({"etcd.roles.events.enabled": False}) == set()
    assert eb.secret("ca") == ca


def test_an_upgrade_renews_what_is_near_its_end_and_the_old_ca_stays_good(release, tmp_path):
    eb = release()
    eb.apply()
    old, users = eb.secret("client-tls"), eb.secret("users")
    for name in ("ca", "client-tls"):
        expired = {"metadata": {"annotations": {"etcdblob/expires": "1"}}}
        eb.api.call("PATCH", f"secrets/eb-{name}", eb.namespace, expired)
    eb.apply({}, "--force-conflicts")
    new = eb.secret("client-tls")
    assert all(new[key] != old[key] for key in old) and eb.secret("users") == users
    assert verifies(tmp_path, old["ca.crt"], new["tls.crt"]) and verifies(
        tmp_path, new["ca.crt"], old["tls.crt"]
    )
    assert eb.rolled_by() == set()


def test_a_ca_is_replaced_only_once_every_pod_trusts_both(release, tmp_path):
    eb = release()
    eb.apply()
    old, mine = eb.secret("client-tls"), signed_by(tmp_path, "mine")
    assert "found no Secret mine" in eb.refusal({"tls.caSecret": "mine"})
    eb.put_secret("mine", mine)
    assert "tls.alsoTrust" in eb.refusal({"tls.caSecret": "mine", "tls.alsoTrust": old["ca.crt"]})
    assert eb.rolled_by({"tls.alsoTrust": mine["tls.crt"].replace("\n", "\r\n")}) == {
        "etcd-main",
        "serve",
        "agent-main",
    }
    between = eb.secret("client-tls")
    assert "tls.alsoTrust" in eb.refusal({"tls.caSecret": "mine"})
    eb.apply({"tls.caSecret": "mine", "tls.alsoTrust": old["ca.crt"]})
    new = eb.secret("client-tls")
    assert verifies(tmp_path, between["ca.crt"], new["tls.crt"]) and verifies(
        tmp_path, new["ca.crt"], old["tls.crt"]
    )
    eb.apply({"tls.alsoTrust": ""})
    assert eb.secret("client-tls") == new | {"ca.crt": mine["tls.crt"]}


def test_secrets_that_cert_manager_makes_later_roll_nothing_until_they_change(release, tmp_path):
    eb = release({"tls.certManager.issuerRef": {"name": "ours", "kind": "ClusterIssuer"}})
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "cert-manager.io",
        "scope": "Namespaced",
        "names": {"plural": "certificates", "kind": "Certificate"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    eb.api.create("customresourcedefinitions", "certificates.cert-manager.io", spec=definition)
    wait_until(lambda: eb.api.get("certificates"))
    eb.apply()
    requests = {name: item["spec"] for name, item in eb.all("certificates").items()}
    assert set(requests) == {"client-tls", "etcd-main-tls", "serve-tls"} and set(eb.all("secrets")) == {
        "users"
    }
    assert {"server auth", "client auth"} <= set(requests["etcd-main-tls"]["usages"])
    assert (
        f"eb-etcd-main-2.eb-etcd-main.{eb.namespace}.svc.cluster.local"
        in requests["etcd-main-tls"]["dnsNames"]
    )
    for name, request in requests.items():
        eb.put_secret(request["secretName"], signed_by(tmp_path, "ours", name))
    assert eb.rolled_by() == eb.rolled_by() == set()
    eb.put_secret("eb-client-tls", signed_by(tmp_path, "ours", "renewed"))
    assert eb.rolled_by() == {"serve", "agent-main"}
    assert eb.rolled_by() == set()


def test_an_upgrade_carries_the_founders_and_rolls_for_a_secret_made_since(release):
    eb = release({"backup.secret": "s3"})
    eb.apply()
    eb.api.call("PATCH", "configmaps/eb-etcd-main-founders", eb.namespace, {"data": {"1.member": "3"}})
    eb.put_secret("s3", {"etcd-s3-bucket": "made and edited since the install"})
    assert eb.rolled_by() == {"agent-main"}
    assert '"1.member":"3"' in eb.helm("get", "manifest", eb.name).stdout


def test_supplied_certificates_are_used_as_they_are(release, tmp_path):
    names = {"tls.clientSecret": "client", "etcd.roles.main.tlsSecret": "member", "serve.tlsSecret": "web"}
    eb = release(names)
    for name in names.values():
        eb.put_secret(name, signed_by(tmp_path, "ours", name))
    eb.apply()
    assert set(eb.all("secrets")) == {"users"} and eb.rolled_by() == set()
    eb.put_secret("member", {"ca.crt": signed_by(tmp_path, "other")["ca.crt"]})
    assert eb.rolled_by() == {"etcd-main"}


def test_an_etcd_that_exists_can_ask_for_a_password(release, tmp_path):
    external = {"endpoints": ["https://etcd.example.com:2379"], "user": "ann", "passwordSecret": "login"}
    eb = release({"etcd.external": external, "tls.clientSecret": "client", "extraSecrets": ["keys"]})
    eb.put_secret("client", signed_by(tmp_path, "theirs", "client"))
    for name in ("login", "keys"):
        eb.put_secret(name, {"password": "one"})
    eb.apply()
    config = eb.all("configmaps")["client-main"]["data"]["config"]
    assert 'user = "ann"' in config and "private" not in config and not eb.all("statefulsets")
    for name in ("login", "keys"):
        eb.put_secret(name, {"password": "two"})
        assert eb.rolled_by() == {"serve", "agent-main"}


def test_releases_share_a_class_and_an_uninstall_keeps_it_and_the_volumes(release):
    shared = {"storageClass.create": True, "storageClass.provisioner": PROVISIONER}
    first, second = release(shared), release(shared)
    for each in (first, second, first, second):
        each.apply()
    made = first.api.get("storageclasses/etcdblob")
    assert (made["provisioner"], made["reclaimPolicy"]) == (PROVISIONER, "Retain")
    assert "another provisioner" in second.refusal({"storageClass.provisioner": "example.com/other"})
    wait_until(lambda: len(first.all("persistentvolumeclaims")) == 3)
    first.uninstall()
    assert first.api.get("storageclasses/etcdblob")["metadata"]["uid"] == made["metadata"]["uid"]
    claims = first.all("persistentvolumeclaims").values()
    assert [
        (claim["spec"]["storageClassName"], "deletionTimestamp" in claim["metadata"]) for claim in claims
    ] == [("etcdblob", False)] * 3
    assert not first.all("secrets") and not first.templates()
    for each in (first, second):
        assert "has 3 members" in each.refusal({"etcd.roles.main.members": 5})
        each.apply()


@pytest.mark.parametrize(
    "values, complaint",
    [
        ({"image.repository": ""}, "set image.repository"),
        ({"etcd.roles.main.members": 2}, "members"),
        ({"etcd.qouta": "1Gi"}, "qouta"),
        ({"etcd.quota": "8 GB"}, "quota"),
        ({"etcd.quota": "20Gi"}, "needs a volume of twice that"),
        ({"storageClass.create": True}, "needs storageClass.provisioner"),
        ({"etcd.external.endpoints": ["https://etcd:2379"]}, "needs tls.clientSecret"),
        ({"etcd.external.endpoints": ["http://etcd:2379"], "tls.clientSecret": "c"}, "endpoints"),
        ({"tls.clientSecret": "c"}, "would not trust"),
        ({"etcd.roles.main.tlsSecret": "c"}, "would not trust"),
    ],
)
def test_bad_values_are_refused_before_anything_is_made(release, values, complaint):
    eb = release()
    assert complaint in eb.refusal(values)
    assert not eb.api.all("secrets", eb.namespace)
