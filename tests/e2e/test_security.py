"""TLS, passwords and roles, and the commands that docs/security.md gives."""

import re
import signal
import subprocess

import pytest
from certificates import issue
from support import MIB, PATIENCE, REPOSITORY, random_bytes
from terminal import Terminal

pytestmark = pytest.mark.each_etcd

# Whatever is refused must be refused at once, or the test runs out of time.
FOREVER = "--timeout=1h"


def documented(label):
    page = (REPOSITORY / "docs/security.md").read_text()
    blocks = re.findall(rf"^```sh {label}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert blocks
    return [line.split() for block in blocks for line in block.splitlines() if line]


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    issue(folder, "ca")
    issue(folder, "other-ca")
    for name in ("server", "root", "deploy"):
        issue(folder, name, "ca")
    issue(folder, "stranger", "other-ca")
    issue(folder, "expired", "ca", days=-1)
    return folder


@pytest.fixture(scope="module")
def secured(make_module_etcd, pki):
    """Mutual TLS and the documented roles. Each user's password is "NAME: secret"."""
    etcd = make_module_etcd(
        tls=True,
        flags=[
            f"--cert-file={pki}/server.pem",
            f"--key-file={pki}/server.key",
            f"--trusted-ca-file={pki}/ca.pem",
            "--client-cert-auth",
            "--bcrypt-cost=4",
        ],
        ctl_flags=[f"--cacert={pki}/ca.pem", f"--cert={pki}/root.pem", f"--key={pki}/root.key"],
    )
    root = [["etcdctl", "user", "add", "root"], ["etcdctl", "user", "grant-role", "root", "root"]]
    for _, *words in documented("roles") + root:
        adds_user = words[:2] == ["user", "add"]
        etcd.ctl(*words, *([f"--new-user-password={words[2]}: secret"] if adds_user else []))
    etcd.ctl("auth", "enable")
    return etcd


@pytest.fixture
def client(offline, secured, pki):
    """Has a certificate that etcd accepts, and that names no user."""
    yield offline.on(secured).with_env(
        ETCDCTL_CACERT=pki / "ca.pem",
        ETCDCTL_CERT=pki / "server.pem",
        ETCDCTL_KEY=pki / "server.key",
        ETCDBLOB_PREFIX=None,
        ETCDBLOB_NAMESPACE="prod",
    )
    secured.ctl("del", "--prefix", "/etcdblob/")


@pytest.fixture
def writer(client):
    return client.with_env(ETCDCTL_USER="deploy:deploy: secret")


@pytest.fixture
def reader(client):
    return client.with_env(ETCDCTL_USER="audit", ETCDCTL_PASSWORD="audit: secret")


def test_a_role_for_one_namespace_can_do_everything_in_it(writer):
    writer("ns", "create", "prod")
    writer.put("dir/f", random_bytes(3 * MIB))
    for line in (
        "mv dir moved",
        "rm -r moved",
        "rollback moved/f 1",
        "ns set --keep 5",
        "ns label prod a=b",
        "ns ls prod",
        "locks",
        "df",
        "gc",
        "verify",
    ):
        assert "warning" not in writer(*line.split()).stderr
    assert writer.get("moved/f") == random_bytes(3 * MIB)
    writer("ns", "rm", "prod", "--force")


def test_and_nothing_elsewhere(writer, secured):
    writer.put("f", b"x", "-n", "prod2", "--user", "root:root: secret")
    revision = secured.revision()
    for line in ("get f -n prod2", "put - f -n prod2", "put - f -n new", "ns rm prod2 -f", "ns ls"):
        assert "denied" in writer.fails(1, *line.split(), FOREVER)
    assert secured.revision() == revision


def test_a_read_only_role_reads_and_changes_nothing(writer, reader, secured):
    writer.put("f", random_bytes(6 * MIB))
    revision = secured.revision()
    assert reader.get("f") == random_bytes(6 * MIB)
    for line in ("ls -l", "stat f", "history f", "locks", "verify"):
        assert "warning" not in reader(*line.split()).stderr
    for line in ("put /dev/null g", "rm f", "rm --purge f", "mv f g", "rollback f 1", "ns rm prod -f"):
        assert "denied" in reader(*line.split(), FOREVER, status=1).stderr
    assert secured.revision() == revision


def test_both_roles_can_mount(writer, reader, mount):
    writing = mount(runner=writer)
    reading = mount("--read-only", runner=reader)
    for seed in range(2):
        (writing / "f").write_bytes(random_bytes(3 * MIB, seed))
        assert (reading / "f").read_bytes() == random_bytes(3 * MIB, seed)


def test_a_certificate_names_the_user(client, pki):
    client.put("f", b"x", "--cert", pki / "deploy.pem", "--key", pki / "deploy.key")


def test_each_mistake_has_its_own_message(client, secured, pki):
    def pair(cert, key=None):
        return {"ETCDCTL_CERT": pki / f"{cert}.pem", "ETCDCTL_KEY": pki / f"{key or cert}.key"}

    plain = {"ETCDCTL_ENDPOINTS": secured.endpoints.replace("https", "http")}
    mistakes = {
        "is not trusted": {"ETCDCTL_CACERT": pki / "other-ca.pem"},
        "not for localhost": {"ETCDCTL_ENDPOINTS": f"localhost:{secured.members[0].port}"},
        "certificate expired": pair("expired"),
        "requires a client certificate": {"ETCDCTL_CERT": None, "ETCDCTL_KEY": None},
        "refused the client certificate": pair("stranger"),
        "does not match": pair("deploy", "root"),
        "absent.pem": pair("absent", "root"),
        "expects TLS": plain,
        "check --user and --password": {"ETCDCTL_USER": "deploy:hunter2"},
        "denied": {},
    }
    for expected, changes in mistakes.items():
        result = client.with_env(**changes)("ls", FOREVER, status=None)
        assert result.status in (1, 2)
        assert [phrase for phrase in mistakes if phrase in result.stderr] == [expected]
        assert result.stderr.count("\n") == 1 and "hunter2" not in result.stderr


@pytest.mark.parametrize("text", ["{}", "{}\nmore\n", "\ufeff{}\r\n"])
def test_a_password_from_a_file(client, tmp_path, text):
    (tmp_path / "password").write_bytes(text.format("deploy: secret").encode())
    client.with_env(ETCDCTL_PASSWORD="stale").put("f", b"x", "--user=deploy", "--password-file=password")


def test_a_password_from_the_terminal_while_data_comes_from_a_pipe(client, writer):
    with Terminal() as terminal:
        options = {**terminal.options, "stdin": subprocess.PIPE}
        process = client.start("put", "-", "f", "--user", "deploy", **options)
        terminal.expect(b"Password for etcd user deploy: ")
        terminal.type(b"deploy: secret\n")
        process.communicate(b"data", timeout=PATIENCE)
        assert process.returncode == 0
        assert b"secret" not in terminal.read() and terminal.echoes
    assert writer.get("f") == b"data"


def test_giving_up_at_the_prompt_brings_echo_back(offline):
    with Terminal() as terminal:
        process = offline.start("ls", "--user", "deploy", **terminal.options)
        terminal.expect(b"Password")
        assert not terminal.echoes
        terminal.type(b"dep\x03")
        assert process.wait(PATIENCE) == 1
        assert terminal.echoes


def test_running_clients_pick_up_a_new_password(client, secured, mount, serve, tmp_path):
    def set_password(password):
        secured.ctl("user", "passwd", "rotating", "--interactive=false", input=password.encode() + b"\n")

    secured.ctl("user", "add", "rotating", "--new-user-password=first")
    secured.ctl("user", "grant-role", "rotating", "prod-writer")
    file = tmp_path / "password"
    file.touch(0o600)
    file.write_text("first\n")
    runner = client.with_env(ETCDCTL_USER="rotating", ETCDBLOB_PASSWORD_FILE=file)
    (tmp_path / "users").touch(0o600)
    (tmp_path / "users").write_text("alice:wonderland:prod\n")
    mounted, server = mount(runner=runner), serve(runner)
    agent = runner.start("agent")
    assert b"the agent serves" in agent.stderr.readline()
    (mounted / "f").write_bytes(b"1")
    assert server("GET", "/prod/f").body == b"1"

    file.write_text("second\n")
    set_password("second")
    (mounted / "f").write_bytes(b"2")
    assert server("GET", "/prod/f").body == b"2"

    file.write_text("")
    for process in (server.process, agent):
        process.send_signal(signal.SIGHUP)
    assert any(b"keys again" in line for line in agent.stderr)
    assert server("GET", "/prod/f").body == b"2"
    agent.terminate()
    assert agent.wait(PATIENCE) == 0


def test_a_context_holds_credentials(offline, writer, secured, pki):
    writer.put("f", b"x")
    offline.write_config(
        f"[prod]\nendpoints = {secured.endpoints}\nprefix = /etcdblob\nnamespace = prod\n"
        f"cacert = {pki}/ca.pem\ncert = {pki}/server.pem\nkey = {pki}/server.key\n"
        'user = audit\npassword = "audit: secret"\n'
    )
    audit = offline.with_env(ETCDBLOB_PREFIX=None, ETCDBLOB_CONTEXT="prod")
    result = audit("get", "f", "--log-level=debug")
    assert result.stdout == b"x" and "secret" not in result.stderr
    assert "has no password" in audit.fails(2, "get", "f", "--user", "deploy")
    offline.config_file.chmod(0o644)
    assert "chmod 600" in audit("ls").stderr


def test_the_documented_encryption_commands(eb):
    (eb.cwd / "bundle.tar").write_bytes(b"bundle")
    for _, *words in documented("encryption"):
        eb(*words)
    assert eb.get("bundle.tar", "-n", "vault", "--key-file", "new.key") == b"bundle"
