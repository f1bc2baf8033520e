"""Names, etcdctl's environment and slow links."""

import socket
import threading
import time
from contextlib import ExitStack, closing, suppress

import pytest
from certificates import issue
from conftest import short_folder
from etcd_server import Etcd
from network_fixtures import isolated
from support import KIB, random_bytes
from terraform_fixtures import Server

PORT = 12379


def tls_flags(folder, host):
    issue(folder, "ca")
    issue(folder, "server", "ca", host=host)
    return [f"--cert-file={folder}/server.pem", f"--key-file={folder}/server.key"]


def start_at(stack, addresses, flags=()):
    """A member on each address, all on one port."""
    folder = stack.enter_context(short_folder())
    etcd = Etcd(folder, len(addresses), flags, tls=bool(flags))
    stack.callback(etcd.kill)
    for member, address in zip(etcd.members, addresses):
        member.endpoint = f"{'https' if flags else 'http'}://{address}:{PORT}"
    etcd.start()
    return etcd


@isolated
def test_each_address_of_a_name_is_an_endpoint(offline, dns, tmp_path):
    addresses = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
    dns.hosts.write_text("".join(f"{each} etcd.test other.test\n" for each in addresses))
    eb = offline.with_env(ETCDCTL_ENDPOINTS=f"etcd.test:{PORT}", ETCDCTL_CACERT=tmp_path / "ca.pem")
    with ExitStack() as stack:
        etcd = start_at(stack, addresses, tls_flags(tmp_path, "DNS:etcd.test"))
        eb.put("file", b"first")
        findings = eb.json("doctor", status=None)["findings"]
        answering = [each["message"].split(" answers")[0] for each in findings if each["check"] == "endpoint"]
        assert answering == [f"https://etcd.test:{PORT} [{each}]" for each in addresses]
        assert "not for other.test" in eb.fails(1, "ls", "--endpoints", f"other.test:{PORT}")
        etcd.freeze(0)
        eb.put("file", b"second")
        assert eb.get("file") == b"second"


@isolated
def test_a_name_in_two_families_a_moved_one_and_a_mistyped_one(offline, dns):
    dns.hosts.write_text("127.0.0.2 etcd.test\n::1 etcd.test\n")
    eb = offline.with_env(ETCDCTL_ENDPOINTS=f"etcd.test:{PORT}")
    assert "host not found" in eb.fails(1, "ls", "--endpoints", "ectd.test", "--timeout=2s")
    with ExitStack() as stack:
        etcd = start_at(stack, ["127.0.0.2"])
        eb.put("file", b"kept")
        assert [each["check"] for each in eb.json("doctor", status=None)["findings"]].count("endpoint") == 1
        server = Server(eb)
        for address in ("[::1]", "127.0.0.3"):
            etcd.members[0].endpoint = f"http://{address}:{PORT}"
            etcd.restart()
            dns.hosts.write_text("127.0.0.3 etcd.test\n::1 etcd.test\n")
            assert server("GET", "/default/file").body == b"kept"
        server.stop()


@isolated
def test_discovery_by_srv_records(offline, dns, tmp_path):
    dns.hosts.write_text("127.0.0.2 plain.test\n127.0.0.3 secure.test\n")
    dns.services["_etcd-client._tcp.corp.test"] = [("plain.test", PORT)]
    dns.services["_etcd-client-ssl-east._tcp.corp.test"] = [("secure.test", PORT)]
    eb = offline.with_env(ETCDCTL_DISCOVERY_SRV="corp.test\r", ETCDCTL_ENDPOINTS="127.0.0.9:1")
    with ExitStack() as stack:
        start_at(stack, ["127.0.0.2"])
        start_at(stack, ["127.0.0.3"], tls_flags(tmp_path, "DNS:secure.test"))
        eb.put("file", b"plain")
        east = eb.with_env(ETCDCTL_DISCOVERY_SRV_NAME="east", ETCDCTL_CACERT=tmp_path / "ca.pem")
        east.put("file", b"secure")
        assert eb.get("file", "--endpoints", f"127.0.0.2:{PORT}") == b"plain"
        assert east.get("file", "--endpoints", f"secure.test:{PORT}") == b"secure"

        # Neither a missing record nor a failing server turns TLS off.
        assert "no SRV record _etcd-client-ssl._tcp.corp.test;" in eb.fails(2, "ls", "--cacert=ca.pem")
        dns.services["_etcd-client-ssl._tcp.corp.test"] = None
        assert "ETCDCTL_DISCOVERY_SRV: DNS gave no answer" in eb.fails(1, "ls")


def test_ssl_cert_file_and_ssl_cert_dir(offline, make_etcd, tmp_path):
    eb = offline.on(make_etcd(tls=True, flags=tls_flags(tmp_path, "IP:127.0.0.1")))
    issue(tmp_path, "other-ca")
    (tmp_path / "trusted").mkdir()
    pasted = (tmp_path / "ca.pem").read_text().replace("\n", "\r\n  ")
    (tmp_path / "trusted" / "any name").write_text(pasted, encoding="utf-8-sig")
    assert "not trusted" in eb.fails(1, "ls")
    eb.with_env(SSL_CERT_FILE="ca.pem").put("file", b"trusted")
    assert eb.with_env(SSL_CERT_FILE="other-ca.pem", SSL_CERT_DIR="absent:trusted").get("file") == b"trusted"
    assert "not trusted" in eb.with_env(SSL_CERT_FILE="ca.pem").fails(1, "ls", "--cacert=other-ca.pem")
    for wrong in ("absent.pem", "ca.key"):
        failed = eb.with_env(SSL_CERT_FILE=wrong, SSL_CERT_DIR="absent")("ls", status=1)
        assert "not using SSL_CERT_FILE" in failed.stderr and "not trusted" in failed.stderr


@pytest.mark.parametrize(
    ("variable", "value", "scheme"),
    [
        ("ETCDCTL_INSECURE_SKIP_TLS_VERIFY", "True", "unixs"),
        ("ETCDCTL_INSECURE_TRANSPORT", "0", "unix"),
        ("ETCDCTL_AUTH_JWT_TOKEN", "s3cret", "unix"),
        ("ETCDCTL_CA_FILE", "ca.pem", "unixs"),
    ],
)
def test_other_settings_of_etcdctl_are_refused(offline, variable, value, scheme):
    message = offline.with_env(**{variable: value}).fails(2, "ls", f"--endpoints={scheme}:no-etcd")
    assert f"{variable} is not supported" in message and "s3cret" not in message


def test_settings_of_etcdctl_that_change_nothing_are_let_be(eb):
    usual = {"API": "3", "DIAL_TIMEOUT": "3s", "INSECURE_TRANSPORT": "true", "PEERS": "old:2379"}
    eb.with_env(**{f"ETCDCTL_{name}": value for name, value in usual.items()}).put("file", b"")


class SlowLink:
    """Relays 256 KiB a second on each connection, until it has carried `budget` bytes."""

    def __init__(self, port, budget=float("inf")):
        self.port, self.budget, self.carried = port, budget, 0
        self.listener = socket.socket()
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 * KIB)
        self.listener.bind(("127.0.0.1", 0))
        self.listener.listen()
        self.endpoints = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", self.port))
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink):
        with suppress(OSError), source:
            while data := source.recv(8 * KIB):
                self.carried += len(data)
                if self.carried < self.budget:
                    time.sleep(len(data) / (256 * KIB))
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def test_the_timeout_waits_while_bytes_flow(eb, etcd):
    content = random_bytes(900 * KIB)
    eb.put("file", b"")
    with closing(SlowLink(etcd.members[0].port)) as link:
        eb.on(link).put("file", content, "--timeout=2s")
        assert link.carried < 1.3 * len(content)  # so nothing was sent twice
        assert eb.on(link).get("file", "--timeout=2s") == content
    with closing(SlowLink(etcd.members[0].port, budget=300 * KIB)) as link:
        cut = eb.on(link)("put", "--timeout=1s", "-", "file", input=content[::-1], status=1)
    assert "within 1s" in cut.stderr
    assert eb.get("file") == content
