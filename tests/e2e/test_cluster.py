"""Private clusters: --local, and `cluster up`, `status` and `down`."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from certificates import openssl_for

from support import MIB, PATIENCE, random_bytes, require_tool, wait_until

pytestmark = pytest.mark.each_etcd


@pytest.fixture
def host(offline):
    """A user with no etcd. Members are killed at the end, since stopping is not under test."""
    require_tool(os.environ.get("ETCDBLOB_ETCD") or "etcd")
    yield offline
    for pid in members_under(Path(offline.env["HOME"])):
        os.kill(pid, signal.SIGKILL)


def members_under(folder: Path) -> list[int]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if Path(os.readlink(process / "cwd")).is_relative_to(folder):
                found.append(int(process.name))
        except OSError:
            continue
    return found


def status(host, name: str) -> dict:
    return host.json("cluster", "status", name, status=None)


def pids(cluster: dict) -> list[int | None]:
    return [member["pid"] for member in cluster["members"]]


def days_left(time: str) -> float:
    return (datetime.fromisoformat(time) - datetime.now(timezone.utc)) / timedelta(days=1)


def shorten(host, certificate: Path, days: int) -> None:
    """Signs a certificate again with the CA, to end in so many days."""
    ca = host.state_folder / "ca"
    signer = ["-CA", ca / "ca.crt", "-CAkey", ca / "ca.key"]
    if certificate.parent == ca:
        signer = ["-key", ca / "ca.key"]

    openssl, days = openssl_for(days)

    def x509(given: bytes, *words) -> bytes:
        line = [*openssl, "x509", "-copy_extensions", "copy", *words]
        return subprocess.run(line, input=given, check=True, capture_output=True).stdout

    request = x509(certificate.read_bytes(), "-x509toreq", "-key", certificate.with_suffix(".key"))
    certificate.write_bytes(x509(request, "-req", "-days", str(days), *signer))


def admits(cluster: dict, client: dict | None, endpoint: str | None = None) -> bool:
    """Whether the cluster answers a request from the holder of this client certificate."""
    context = ssl.create_default_context(cafile=cluster["cacert"])
    if client:
        context.load_cert_chain(client["cert"], client["key"])
    url = urlsplit(endpoint or cluster["members"][0]["endpoint"])
    with socket.create_connection((url.hostname, url.port), PATIENCE) as plain:
        try:
            with context.wrap_socket(plain, server_hostname=url.hostname) as secure:
                secure.sendall(b"GET /version HTTP/1.0\r\n\r\n")
                return b"200 OK" in secure.recv(100)
        except ssl.SSLCertVerificationError:
            raise
        except (ssl.SSLError, ConnectionError):
            return False


def test_local_starts_on_demand_and_its_data_outlives_it(host):
    content = random_bytes(2 * MIB)
    host.fails(3, "cluster", "status", "local")
    host.put("state", content, "--local")
    running = host.json("cluster", "status")
    assert running["health"] == "healthy"
    assert running["members"][0]["leader"] and running["members"][0]["size"] > 0
    assert pids(host.json("cluster", "up", "LOCAL")) == pids(running)

    host("cluster", "down", "local")
    assert not members_under(host.state_folder)
    assert "stopped" in host("cluster", "status", "local", status=1).text
    assert host.get("state", "--context", "local") == content

    os.kill(pids(status(host, "local"))[0], signal.SIGKILL)
    wait_until(lambda: status(host, "local")["health"] == "stopped")
    assert host.get("state", "--local") == content

    assert "--yes" in host.fails(2, "cluster", "down", "local", "--delete")
    assert status(host, "local")["health"] == "healthy"
    host("cluster", "down", "local", "--delete", "--yes")
    assert not members_under(host.state_folder)
    assert not list((host.state_folder / "clusters").iterdir())


def test_local_is_private_and_inherits_nothing(host, tmp_path):
    with open(tmp_path / "held", "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        polluted = host.with_env(ETCD_NAME="other", ETCDCTL_PASSWORD="secret", HTTP_PROXY="x")
        cluster = polluted.json("cluster", "up", pass_fds=[held.fileno()], umask=0)
    with open(tmp_path / "held") as again:
        fcntl.flock(again, fcntl.LOCK_EX | fcntl.LOCK_NB)

    process = Path("/proc", str(pids(cluster)[0]))
    environment = (process / "environ").read_bytes()
    assert b"ETCD" not in environment and b"PROXY" not in environment
    assert environment.count(b"GOGC=") == 1
    flags = (process / "cmdline").read_bytes()
    assert b"--auto-compaction-retention=" in flags and b"--max-snapshots" not in flags
    tables = "".join(path.read_text() for path in (process / "net").glob("tcp*"))
    tcp = {f"socket:[{line.split()[9]}]" for line in tables.splitlines()}
    assert not tcp & {os.path.realpath(fd).rpartition("/")[2] for fd in (process / "fd").iterdir()}
    folder = Path(cluster["folder"])
    assert all(path.lstat().st_mode & 0o077 == 0 for path in [folder, *folder.rglob("*")])

    log = Path(cluster["members"][0]["log"])
    log.write_bytes(b"x" * 3 * MIB + b"the end\n")
    host("--local", "ns", "ls")
    assert log.stat().st_size < MIB
    assert log.with_suffix(".log.1").stat().st_size == MIB


def test_commands_that_race_start_one_etcd_under_an_awkward_path(host):
    state = Path(host.env["HOME"], "état, 100% mine?" + "long " * 30)
    user = host.with_env(XDG_STATE_HOME=state)
    (user.cwd / "file").write_text("content")
    racers = [user.start("--local", "put", "file", f"f{n}") for n in range(4)]
    assert [(racer.communicate()[1], racer.returncode) for racer in racers] == [(b"", 0)] * 4
    assert len(members_under(state)) == 1
    assert user.get("f3", "--local") == b"content"

    link = Path(status(user, "local")["endpoints"].removeprefix("unix://")).parent
    assert link.is_symlink()
    user("cluster", "down")
    assert not link.is_symlink()


def test_local_recovers_from_a_lost_socket_and_a_new_quota_restarts_it(host):
    first = host.json("cluster", "up")
    os.unlink(Path(first["folder"], "m1", "client:0"))
    host.put("file", b"content", "--local")
    second = status(host, "local")
    third = host.with_env(GOGC="77").json("cluster", "up", "--quota", "64MiB")
    variables = Path(f"/proc/{pids(third)[0]}/environ").read_text().split("\0")
    assert [each for each in variables if each.startswith("GOGC=")] == ["GOGC=77"]
    assert len({*pids(first), *pids(second), *pids(third)}) == 3
    assert members_under(host.state_folder) == pids(third)
    assert host.json("cluster", "up")["quota"] == 64 * MIB


def test_etcd_moves_up_one_minor_version_at_a_time_and_takes_a_snapshot(host):
    host.put("file", b"content", "--local")
    cluster = status(host, "local")
    folder = Path(cluster["folder"])
    record, config = folder / "etcd.version", folder / "m1" / "etcd.conf"
    version = cluster["members"][0]["version"]
    minor = int(version.split(".")[1])
    assert record.read_text() == f"{version}\n"
    host("cluster", "down")

    record.write_text(f"3.{minor - 2}.9\n")
    assert f"at etcd 3.{minor - 1} and run 'etcdblob cluster up local'" in host.fails(1, "--local", "ls")
    record.write_text(f"3.{minor + 1}.0\n")
    assert f"has run etcd 3.{minor + 1}" in host.fails(1, "cluster", "up")
    record.unlink()
    config.write_text(config.read_text().replace(version, f"3.{minor - 2}.9"))
    assert "one minor version at a time" in host.fails(1, "cluster", "up")
    assert not members_under(folder) and not list(folder.rglob("*.snap"))

    record.write_text(f"3.{minor - 1}.9\n")
    assert host.get("file", "--local") == b"content"
    assert list(folder.rglob("*.snap")) and record.read_text() == f"{version}\n"
    (pid,) = pids(status(host, "local"))
    assert "--snapshot-count=1" not in Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    assert pids(host.json("cluster", "up")) == [pid]


def test_down_signals_no_stranger(host):
    cluster = host.json("cluster", "up")
    member = Path(cluster["folder"], "m1")
    lookalike = ["sh", "-c", "read line", "--data-dir=data"]
    with (
        subprocess.Popen(["cat"], cwd=member, stdin=subprocess.PIPE) as in_the_folder,
        subprocess.Popen(lookalike, cwd=host.cwd, stdin=subprocess.PIPE) as with_the_flag,
    ):
        copy = host.with_env(XDG_STATE_HOME=host.cwd / "copy")
        shutil.copytree(host.state_folder, copy.state_folder, ignore=lambda *_: ["data", "client:0", "peer:0"])
        copy("cluster", "down")
        assert pids(status(host, "local")) == pids(cluster)

        Path(cluster["folder"], "cluster.json").write_text("{")
        assert "cluster.json" in host.fails(6, "cluster", "up")
        host("cluster", "down")
        assert members_under(member) == [in_the_folder.pid]
        assert with_the_flag.poll() is None


def test_a_missing_or_failing_etcd_is_explained(host):
    assert "etcd-server" in host.with_env(PATH="/none", ETCDBLOB_ETCD=None).fails(1, "--local", "ls")
    assert "ETCDBLOB_ETCD" in host.with_env(ETCDBLOB_ETCD="/none").fails(1, "cluster", "up", "a")
    assert "--version" in host.with_env(ETCDBLOB_ETCD="true").fails(1, "cluster", "up")
    assert host.json("cluster", "ls") == []

    member = host.state_folder / "clusters" / "local" / "m1"
    member.mkdir(parents=True)
    (member / "data").write_text("not a folder")
    message = host.fails(1, "--local", "ls")
    assert "not a directory" in message and str(member / "etcd.log") in message


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["../up"], "cannot name a cluster"),
        ([""], "cannot name a cluster"),
        (["a" * 41], "cannot name a cluster"),
        (["main", "--members", "0"], "--members"),
        (["main", "--members", "8"], "--members"),
        (["main", "--quota", "0"], "--quota"),
        (["main", "--quota", "12"], "quota"),
        (["main", "--listen", "127.0.0.1:2379"], "no scheme or port"),
        (["main", "--listen", "a\n--name=b"], "no scheme or port"),
        (["main", "--listen", "192.0.2.1"], "not an address of this host"),
        (["local", "--members", "3"], "one member"),
        (["local", "--listen", "127.0.0.1"], "unix socket"),
    ],
)
def test_bad_options_make_nothing(host, words, complaint):
    assert complaint in host.fails(2, "cluster", "up", *words)
    assert not list(host.state_folder.glob("c*/*"))


def test_a_context_of_the_users_is_not_overwritten(host):
    config = "[main]\nendpoints = unix:/none\n"
    host.write_config(config)
    assert "line 1" in host.fails(4, "cluster", "up", "main")
    assert host.config_file.read_text() == config


def test_clusters_share_the_ca_and_nothing_else(host):
    main = host.json("cluster", "up", "main", "--members", "1")
    events = host.json("cluster", "up", "events", "--members", "1", "--listen", "127.0.0.2")
    assert main["cacert"] == events["cacert"]
    assert events["members"][0]["endpoint"].startswith("https://127.0.0.2:")
    assert admits(main, main) and admits(events, events)
    assert admits(events, events, events["endpoints"])
    assert not admits(main, None) and not admits(main, events) and not admits(events, main)
    assert "private = true" in host.config_file.read_text()

    host.put("file", b"content", "--context", "main")
    host.fails(3, "get", "file", "--context", "events")
    assert [cluster["name"] for cluster in host.json("cluster", "ls")] == ["events", "main"]
    assert "cannot change" in host.fails(2, "cluster", "up", "main", "--members", "3")

    host("cluster", "down", "main")
    with socket.create_server(("127.0.0.1", urlsplit(main["endpoints"]).port)):
        assert "free that port" in host("cluster", "up", "main", status=1).stderr
    host("cluster", "down", "events", "--delete", "--yes")
    assert "[events]" not in host.config_file.read_text()
    assert host.json("cluster", "up", "main")["endpoints"] == main["endpoints"]
    assert host.get("file", "--context", "main") == b"content"

    host("cluster", "down", "main", "--delete", "--yes")
    assert not Path(main["cacert"]).parent.exists()
    assert "[default]" in host.config_file.read_text()


def test_expired_certificates_and_an_old_ca_are_renewed(host):
    before = host.json("cluster", "up", "main", "--members", "1")
    old_ca = host.cwd / "old-ca.crt"
    shutil.copy(before["cacert"], old_ca)
    shorten(host, Path(before["cert"]), -1)
    shorten(host, Path(before["folder"], "m1", "server.crt"), -1)
    shorten(host, Path(before["cacert"]), 100)
    expired = status(host, "main")
    assert expired["health"] == "unavailable" and days_left(expired["client_expires"]) < 0

    after = host.json("cluster", "up", "main")
    assert days_left(after["ca_expires"]) > 3600
    assert days_left(after["client_expires"]) > 360
    assert days_left(after["members"][0]["expires"]) > 360
    assert admits({**after, "cacert": old_ca}, after)

    ca_key = Path(after["cacert"]).with_suffix(".key")
    ca_key.unlink()
    assert "restore them" in host.fails(6, "cluster", "up", "main")
    shutil.rmtree(ca_key.parent)
    host("cluster", "up", "main")
    host.put("file", b"content", "--context", "main")


def test_up_restarts_just_the_members_that_changed(host):
    first = host.json("cluster", "up", "main")
    assert [member["healthy"] for member in first["members"]] == [True] * 3
    assert sum(member["leader"] for member in first["members"]) == 1
    config = host.config_file.read_bytes()
    shorten(host, Path(first["folder"], "m1", "server.crt"), 31)
    subprocess.run(["sha256sum", "--quiet", "-c", "inputs.sha256"], cwd=Path(first["folder"], "m2"), check=True)

    second = host.json("cluster", "up", "main")
    assert [old == new for old, new in zip(pids(first), pids(second))] == [False, True, True]
    assert days_left(second["members"][0]["expires"]) < 32
    again = host("cluster", "up", "main", "--members", "3", "--json")
    assert again.stderr == "" and pids(json.loads(again.stdout)) == pids(second)
    assert host.config_file.read_bytes() == config

    os.kill(pids(second)[0], signal.SIGKILL)
    wait_until(lambda: status(host, "main")["health"] == "degraded")
    shorten(host, Path(first["folder"], "m2", "peer.crt"), 29)
    third = host("cluster", "up", "main", "--json")
    assert [line.split()[2:5] for line in third.stderr.splitlines() if "member" in line] == [
        ["starting", "member", "m1"],
        ["restarting", "member", "m2"],
    ]
    assert days_left(json.loads(third.stdout)["members"][1]["expires"]) > 360


def test_a_mount_keeps_writing_through_a_rolling_restart(host, mount):
    before = host.json("cluster", "up", "main")
    mounted = mount("--context", "main", runner=host)
    done = threading.Event()

    def keep_writing() -> int:
        count = 0
        while not done.wait(0.02):
            (mounted / f"file{count}").write_text(str(count))
            count += 1
        return count

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(keep_writing)
        try:
            after = host.json("cluster", "up", "main", "--renew", "--quota", "1GiB")
        finally:
            done.set()
    count = writer.result()
    assert count > 3 and not set(pids(before)) & set(pids(after))
    assert after["health"] == "healthy" and after["quota"] == 1024 * MIB
    assert len(host.json("ls", "--context", "main")) == count
    assert host.get(f"file{count - 1}", "--context", "main") == b"%d" % (count - 1)
