"""`agent --metrics`, and the alert rules that rest on it."""

import json
import re
import signal
import ssl
import subprocess
import time

import pytest

from agent_fixtures import MeasuredAgent, samples
from certificates import issue
from support import MIB, PATIENCE, REPOSITORY, random_bytes, require_tool, wait_until

RULES = REPOSITORY / "packaging/prometheus/etcdblob.rules.yml"


def promtool(*words, **options):
    done = subprocess.run([require_tool("promtool"), *words], capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.threads
def test_each_namespace_has_figures_that_follow_it(eb, etcd):
    content = random_bytes(MIB)
    eb.put("f", content)
    eb("ns", "create", "shop", "--limit", "10MiB")
    eb.put("f", b"in the way", "-n", "shop")
    eb("sync", "set", "f", "--all-namespaces", status=None)
    eb("keygen", "key")
    eb("ns", "create", "sealed", "--encrypt", "--key-file", "key")
    agent = MeasuredAgent(eb, "--backup-dir", "d", "--backup-interval", "1h")
    here = {"namespace": "default"}

    agent.shows(eb.json("df")["stored_bytes"], "stored_bytes", **here)
    agent.shows(10 * MIB, "limit_bytes", namespace="shop")
    agent.shows(0, "namespace_served", namespace="sealed")
    agent.shows(3600, "backup_interval_seconds", **here)
    saved = wait_until(lambda: agent.figure("backup_last_success_timestamp_seconds", **here), "a backup")
    assert abs(saved - time.time()) < PATIENCE and agent.figure("backup_failing", **here) == 0
    assert 0 < agent.figure("etcd_headroom_bytes") < agent.figure("etcd_quota_bytes") == 2048 * MIB

    agent.shows(2, "sync_copies_behind", **here, context="")
    eb("ns", "rm", "sealed", "--force")
    eb("rm", "f", "-n", "shop")
    agent.shows(0, "sync_copies_behind", **here, context="")
    agent.shows(None, "namespace_served", namespace="sealed")
    eb("sync", "unset", "f")

    holder = eb.start("lock", "other", "--", "cat", stdin=subprocess.PIPE)
    wait_until(lambda: agent.figure("oldest_lock_age_seconds", **here) >= 1, "the lock")
    holder.communicate(timeout=PATIENCE)
    agent.shows(0, "oldest_lock_age_seconds", **here)

    agent.shows(0, "damaged_files", **here)
    chunks = etcd.values(f"{eb.prefix}/default/data/")
    etcd.put(max(chunks, key=lambda key: len(chunks[key])), b"rubbish")
    eb("get", "f", status=6)
    agent.shows(1, "damaged_files", **here)
    eb.put("f", content)
    agent.shows(0, "damaged_files", **here)

    page = agent.fetch("/metrics")[1]
    assert set(re.findall(r"etcdblob_\w+", RULES.read_text())) <= set(re.findall(r"# TYPE (\w+)", page))
    promtool("check", "metrics", input=page)
    agent.stop()


def test_certificates_and_health(offline, make_etcd, tmp_path):
    def end_of(name):
        line = [require_tool("openssl"), "x509", "-noout", "-enddate", "-in", tmp_path / f"{name}.pem"]
        return ssl.cert_time_to_seconds(subprocess.check_output(line, text=True).strip().partition("=")[2])

    issue(tmp_path, "ca")
    issue(tmp_path, "server", "ca", days=3)
    issue(tmp_path, "client", "ca", days=5)
    odd = tmp_path / 'a "b" \\ \udcff.pem'
    odd.symlink_to("client.pem")
    files = [f"--cert-file={tmp_path}/server.pem", f"--key-file={tmp_path}/server.key", f"--trusted-ca-file={tmp_path}/ca.pem"]
    etcd = make_etcd(tls=True, flags=[*files, "--client-cert-auth"])
    eb = offline.on(etcd).with_env(ETCDCTL_CACERT=tmp_path / "ca.pem", ETCDCTL_CERT=odd, ETCDCTL_KEY=tmp_path / "client.key")
    agent = MeasuredAgent(eb)

    def ends():
        found = samples(agent.fetch("/metrics")[1]).items()
        return {match[1]: value for name, value in found if (match := re.search(r'expiry.*role="(\w+)"', name))}

    wait_until(lambda: ends() == {name: end_of(name) for name in ("ca", "server", "client")}, "the dates", 60)
    issue(tmp_path, "client", "ca", days=9)
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: ends()["client"] == end_of("client"), "the renewal", 60)

    wait_until(lambda: agent.fetch("/healthz") == (200, "ok\n"), "health")
    etcd.kill()
    wait_until(lambda: agent.fetch("/healthz")[0] == 503, "the outage")
    assert agent.figure("etcd_watching") == 0
    etcd.start()
    wait_until(lambda: agent.fetch("/healthz")[0] == 200, "health")
    assert (agent.fetch("/")[0], agent.fetch("/metrics", "POST")[0], agent.fetch("/metrics", "HEAD")) == (404, 405, (200, ""))
    promtool("check", "metrics", input=agent.fetch("/metrics")[1])
    agent.stop()


def test_an_address_that_cannot_be_served_is_refused(eb):
    for address in ("9464", "127.0.0.1:", "127.0.0.1:65536", "http://127.0.0.1:1"):
        assert "takes HOST:PORT" in eb.fails(2, "agent", "--metrics", address)
    assert "--once" in eb.fails(2, "agent", "--once", "--metrics", "127.0.0.1:1")
    agent = MeasuredAgent(eb)
    assert "already in use" in eb.fails(1, "agent", "--metrics", agent.address)
    agent.stop()


# For each alert: series with which it stays quiet for an hour, and what then makes it fire.
N = '{namespace="prod"}'
CASES = {
    "AgentMissing": ({"etcd_watching": 1}, {"etcd_watching": None}),
    "AgentCutOff": ({"etcd_watching": 1}, {"etcd_watching": 0}),
    "BackupOverdue": ({f"backup_last_success_timestamp_seconds{N}": 0, f"backup_interval_seconds{N}": 2000}, {f"backup_interval_seconds{N}": 1000}),
    "BackupFailing": ({f"backup_failing{N}": 0}, {f"backup_failing{N}": 1}),
    "NamespaceNotServed": ({'namespace_served{instance="a"}': 0, 'namespace_served{instance="b"}': 1}, {'namespace_served{instance="b"}': 0}),
    "FilesDamaged": ({f"damaged_files{N}": 0}, {f"damaged_files{N}": 1}),
    "CopiesBehind": ({f"sync_copies_behind{N}": 0}, {f"sync_copies_behind{N}": 1}),
    "LockOld": ({f"oldest_lock_age_seconds{N}": 10000}, {f"oldest_lock_age_seconds{N}": 11000}),
    "NamespaceNearLimit": ({f"stored_bytes{N}": 89, f"limit_bytes{N}": 100}, {f"stored_bytes{N}": 91}),
    "HeadroomLow": ({"etcd_headroom_bytes": 21, "etcd_quota_bytes": 100}, {"etcd_headroom_bytes": 19}),
    "EtcdFull": ({"etcd_headroom_bytes": 1}, {"etcd_headroom_bytes": 0}),
    "CertificateExpiring": ({"certificate_expiry_timestamp_seconds": 15 * 86400}, {"certificate_expiry_timestamp_seconds": 13 * 86400}),
}


def test_each_alert_fires_for_its_fault_and_not_before(tmp_path):
    def case(alert, series, count):
        return {
            "interval": "1m",
            "input_series": [{"series": f"etcdblob_{name}", "values": f"{value}+0x60"} for name, value in series.items() if value is not None],
            "promql_expr_test": [
                {
                    "expr": f'count(ALERTS{{alertname="Etcdblob{alert}",alertstate="firing"}}) or vector(0)',
                    "eval_time": "1h",
                    "exp_samples": [{"labels": "{}", "value": count}],
                }
            ],
        }

    assert set(re.findall(r"alert: Etcdblob(\w+)", RULES.read_text())) == set(CASES)
    tests = [case(alert, well, 0) for alert, (well, _) in CASES.items()]
    tests += [case(alert, well | fault, 1) for alert, (well, fault) in CASES.items()]
    (tmp_path / "tests.json").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", tmp_path / "tests.json")
