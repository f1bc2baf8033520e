"""`etcdblob serve`, spoken to as Terraform's http backend would."""

from __future__ import annotations

import http.client
import json
import re
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import pytest

from support import MIB, PATIENCE, random_bytes, require_tool, text_bytes, wait_until
from terraform_fixtures import basic, content_md5, http_backend, items_in, lock_info

STATE = "/default/app/state"
FILE = "app/state"


def begin_post(server, path: str, size: int) -> http.client.HTTPConnection:
    """Sends a POST's headers, and returns once the server has accepted them."""
    connection = server.connect()
    connection.putrequest("POST", path)
    connection.putheader("Authorization", basic("alice:wonderland"))
    connection.putheader("Content-Length", str(size))
    connection.putheader("Expect", "100-continue")
    connection.endheaders()
    assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")
    return connection


def end_post(connection: http.client.HTTPConnection, body: bytes) -> int:
    with closing(connection):
        connection.send(body)
        return connection.getresponse().status


def test_states_are_the_files_that_other_commands_see(eb, serve):
    server = serve(eb)
    first, second = text_bytes(3 * MIB), random_bytes(2 * MIB)
    assert server("GET", STATE).status == 404
    assert server("DELETE", STATE).status == 200
    assert eb.json("ns", "ls") == []

    assert server("POST", STATE, first).status == 200
    assert eb.get(FILE) == first
    assert eb.json("history", FILE)[0]["author"] == "alice@127.0.0.1"
    eb.put(FILE, second)
    assert server("GET", STATE).body == second
    assert server("HEAD", STATE).headers["Content-Length"] == str(len(second))
    assert server("PUT", STATE, iter([b"in ", b"chunks"])).status == 200
    assert eb.get(FILE) == b"in chunks"

    assert [server("DELETE", STATE).status for _ in range(2)] == [200, 200]
    assert server("GET", STATE).status == 404
    eb("rollback", FILE, 1)
    assert server("GET", STATE).body == first

    eb("ns", "rm", "default", "--force")
    assert server("GET", STATE).status == 404
    eb.put(FILE, b"in a namesake")
    assert server("GET", STATE).body == b"in a namesake"


def test_only_a_missing_state_is_404(eb, serve):
    eb.put(FILE, text_bytes(1000))
    server = serve(eb)
    assert server("GET", "/default/app").status == 409
    assert server("GET", STATE + "/below").status == 409
    assert server("POST", "/default/app", b"{}").status == 409
    assert server("DELETE", "/default/app").status == 409


def test_a_damaged_state_is_an_error_and_can_be_replaced(eb, etcd, serve):
    eb.put(FILE, text_bytes(1000))
    for key in etcd.keys(eb.prefix):
        if len(etcd.values(key)[key]) > 100 and etcd.values(key)[key].startswith(b"\x28\xb5\x2f\xfd"):
            etcd.put(key, b"damaged")
    server = serve(eb)
    assert server("GET", STATE).status == 500
    assert server("POST", STATE, text_bytes(1000, seed=1)).status == 200
    assert server("GET", STATE).body == text_bytes(1000, seed=1)


def test_a_bad_upload_changes_nothing(eb, serve):
    eb.put(FILE, b"good")
    server = serve(eb, "--max-body", "4MiB")
    body = random_bytes(3 * MIB)
    for path in (STATE, "/default/new/state"):
        assert server("POST", path, body, headers={"Content-MD5": content_md5(b"")}).status == 400
        with closing(begin_post(server, path, len(body))) as cut_off:
            cut_off.send(body[:-1])
    assert server("POST", STATE, b"").status == 400
    assert server("POST", STATE, body, headers={"Content-Encoding": "gzip"}).status == 415
    assert server("POST", STATE, b"x" * (4 * MIB + 1)).status == 413
    assert server("POST", STATE, iter([body, body])).status == 413
    assert server("PATCH", STATE, b"{}").status == 405
    wait_until(lambda: b'method="POST",code="499"} 2' in server("GET", "/metrics").body)
    assert eb.generations(FILE) == [1]
    eb.fails(3, "stat", "new")
    assert server("POST", STATE, b"x" * 4 * MIB).status == 200


def test_a_refused_request_makes_no_namespace(eb, etcd, serve):
    server = serve(eb)
    assert server("POST", STATE, b"").status == 400
    assert server("POST", STATE, b"{}", headers={"Content-MD5": content_md5(b"")}).status == 400
    assert server("LOCK", STATE, b"{").status == 400
    with closing(begin_post(server, STATE, 1000)) as cut_off:
        cut_off.send(b"{")
    wait_until(lambda: b'code="499"} 1' in server("GET", "/metrics").body)
    assert etcd.keys(eb.prefix) == []

    for size in (1, MIB // 2, MIB // 2 + 1):
        assert server("POST", f"/n{size}/state", random_bytes(size)).status == 200
        assert eb.get("state", "-n", f"n{size}") == random_bytes(size)


def test_a_lock_guards_every_change_and_outlives_the_server(eb, serve):
    first = serve(eb)
    assert [first("LOCK", STATE, lock_info("mine")).status for _ in range(2)] == [200, 200]
    first.process.kill()
    first.process.wait()
    server = serve(eb)

    refusal = server("LOCK", STATE, lock_info("theirs"))
    assert refusal.status == 423 and refusal.json().items() >= lock_info("mine").items()
    assert datetime.fromisoformat(refusal.json()["Created"]).tzinfo
    assert server("POST", STATE + "?ID=mine", b"{}").status == 200
    for query in ("", "?ID=", "?ID=theirs"):
        assert server("POST", STATE + query, random_bytes(MIB)).json()["ID"] == "mine"
        assert server("DELETE", STATE + query).status == 423
    assert server("UNLOCK", STATE, lock_info("theirs")).status == 423
    eb.fails(4, "put", "-", FILE, input=b"x")
    assert [lock["id"] for lock in eb.json("locks")] == ["mine"]

    assert [server("UNLOCK", STATE, lock_info("mine")).status for _ in range(2)] == [200, 200]
    assert server("POST", STATE + "?ID=mine", b"[]").status == 409
    assert server("POST", STATE + "?ID=mine", b"{}").status == 409
    assert server("POST", "/none/state?ID=mine", b"[]").status == 409
    assert eb.generations(FILE) == [1]
    assert [entry["name"] for entry in eb.json("ls", "app")] == ["state"]


@pytest.mark.threads
def test_of_many_who_lock_through_two_servers_one_wins(eb, serve):
    servers = [serve(eb), serve(eb)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: servers[n % 2]("LOCK", STATE, lock_info(f"id{n}")), range(8)))
    assert sorted(reply.status for reply in replies) == [200] + [423] * 7


def test_the_commit_itself_checks_the_lock(eb, serve):
    server = serve(eb)
    eb.put(FILE, b"good")
    unlocked = begin_post(server, STATE, 4)
    server("LOCK", STATE, lock_info("old"))
    assert end_post(unlocked, b"late") == 423

    locked = begin_post(server, STATE + "?ID=old", 4)
    assert server("UNLOCK", STATE).status == 200
    assert end_post(locked, b"late") == 409
    assert eb.generations(FILE) == [1]


def test_repeated_and_overtaken_posts_are_harmless(eb, serve):
    server = serve(eb)
    before, state = b"before", text_bytes(2 * MIB)
    eb.put(FILE, before)
    server("LOCK", STATE, lock_info("a b&c"))
    path = STATE + "?ID=a+b%26c"
    given_up = begin_post(server, path, len(state))
    assert [server("POST", path, state).status for _ in range(2)] == [200, 200]
    assert eb.generations(FILE) == [2, 1]
    assert server("POST", path, state[:-1] + b"!").status == 200
    assert end_post(given_up, state) == 503
    assert eb.get(FILE) == state[:-1] + b"!"

    for checkpoint in range(12):
        assert server("POST", path, b"%d" % checkpoint).status == 200
    assert eb.get(FILE, "--generation", 1) == before


def test_lock_info_is_checked_and_safe_to_print(eb, serve):
    server = serve(eb)
    for body in (b"", b"[]", b"{", {"ID": 7}, {"ID": ""}, {"ID": "a\n"}, {"ID": "x" * 129}):
        assert server("LOCK", STATE, body).status == 400
    assert server("LOCK", STATE, {"ID": "a", "Info": "x" * 20000}).status == 413
    server("LOCK", STATE, {"ID": "a/b", "Who": "\x1b[2J", "Created": "today", "Version": 1})
    holder = server("LOCK", STATE, lock_info("other")).json()
    assert holder["ID"] == "a/b" and holder["Who"] == "\\x1b[2J"
    assert all(isinstance(value, str) for value in holder.values())
    assert datetime.fromisoformat(holder["Created"])
    assert server("UNLOCK", STATE, b"{").status == 400


def test_only_locks_past_the_maximum_age_are_freed(eb, serve):
    patient, hasty = serve(eb, "--max-lock-age", "1h"), serve(eb, "--max-lock-age", "200ms")
    patient("LOCK", STATE, lock_info("dead"))
    assert patient("LOCK", STATE, lock_info("next")).status == 423
    wait_until(lambda: hasty("LOCK", STATE, lock_info("next")).status == 200)
    assert patient("POST", STATE + "?ID=dead", b"{}").status in (409, 423)


def test_users_reach_only_their_namespaces(eb, serve):
    eb.put("secret", b"of default")
    server = serve(eb)
    for user in (None, "alice:", "alice:wonderlan", "alice:wonderlandx", "alice:builder", "hunter2:x"):
        reply = server("GET", "/default/secret", user=user)
        assert reply.status == 401 and reply.headers["WWW-Authenticate"].startswith("Basic")
    assert server("POST", STATE, b"{}", user=None).status == 401
    assert server("POST", "/team/a%20b%252F", b"{}", user="bob:builder").status == 200
    assert eb.get("a b%2F", "-n", "team") == b"{}"
    for method in ("GET", "POST", "DELETE", "LOCK", "UNLOCK"):
        assert server(method, "/default/secret", user="bob:builder").status == 403
    for path in (
        "/team/../default/secret",
        "/team/%2e%2e/default/secret",
        "/team%2F..%2Fdefault/secret",
        "/team/a%20b%252F%00x",
        "/team/" + "x" * 256,
    ):
        assert server("GET", path, user="bob:builder").status == 400, path

    for path in ("/team/folder/", "/team"):
        assert server("GET", path, user="bob:builder", headers={"User-Agent": "Go-http-client/1.1"}).status == 400

    server("GET", "/team/%0Aforged%1b", user="bob:builder")
    assert not re.search("wonderlan|builder|hunter2|\x1b|^forged", server.log.read_text(), re.M)

    server.users.write_text("bob:changed:default\n")
    assert server("GET", "/default/secret", user="bob:changed").body == b"of default"
    assert server("GET", "/default/secret").status == 401
    server.users.write_text("faulty\n")
    assert server("GET", "/default/secret", user="bob:changed").status == 401


@pytest.mark.threads
def test_more_uploads_and_namespaces_than_are_kept_going(eb, serve):
    server = serve(eb)
    states = {f"/n{n % 10}/state{n}": text_bytes(MIB, seed=n) for n in range(12)}
    with ThreadPoolExecutor(12) as pool:
        saved = pool.map(lambda path: server("POST", path, states[path]).status, states)
        assert list(saved) == [200] * 12
        assert list(pool.map(lambda path: server("GET", path).body, states)) == [*states.values()]


def test_an_encrypted_namespace_needs_the_key(eb, serve):
    eb("keygen", "key")
    assert serve(eb, "--key-file", "key")("POST", STATE, b"secret").status == 200
    assert eb.get(FILE, "--key-file", "key") == b"secret"
    assert serve(eb)("GET", STATE).status == 500
    assert "missing" in eb.fails(1, "serve", "--auth-file=users", "--listen=127.0.0.1:0", "--key-file=missing")


def test_tls(eb, serve):
    for name in ("server", "other"):
        line = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        line += f" -out {name}.crt -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([require_tool("openssl"), *line.split()], cwd=eb.cwd, check=True, capture_output=True)
    server = serve(eb, "--tls-cert", "server.crt", "--tls-key", "server.key")
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        server("GET", "/healthz")
    server.tls = ssl.create_default_context(cafile=eb.cwd / "server.crt")
    assert server("POST", STATE, text_bytes(MIB)).status == 200
    assert server("GET", STATE).body == text_bytes(MIB)

    mismatch = ["--listen=127.0.0.1:0", "--tls-cert=server.crt", "--tls-key=other.key"]
    assert "must be a pair" in eb.fails(2, "serve", "--auth-file=users", *mismatch)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--listen", "0.0.0.0:0"], "--allow-plain-http"),
        (["--listen", ":0"], "--allow-plain-http"),
        (["--listen", "127.0.0.1"], "HOST:PORT"),
        (["--listen", "127.0.0.1:65536"], "HOST:PORT"),
        (["--tls-cert", "users"], "together"),
        (["--max-body", "0"], "--max-body"),
        (["--idle-timeout", "0s"], "--idle-timeout"),
        (["--auth-file", "/dev/null"], "no users"),
    ],
)
def test_bad_options_are_refused(offline, words, complaint):
    (offline.cwd / "users").touch(0o600)
    (offline.cwd / "users").write_text("a:b\n")
    assert complaint in offline.fails(2, "serve", "--auth-file", "users", *words)


def test_connections_are_limited_and_idle_ones_dropped(eb, serve):
    server = serve(eb, "--max-connections", "1", "--idle-timeout", "1s")
    taken = eb.fails(1, "serve", "--auth-file=users", f"--listen=127.0.0.1:{server.port}")
    assert "in use" in taken
    with closing(begin_post(server, STATE, 10)) as silent:
        try:
            served = server("GET", "/healthz").status == 200
        except ConnectionError:
            served = False
        # The second client may wait its turn, but is not served beside the first.
        silent.sock.settimeout(0 if served else PATIENCE)
        assert silent.sock.recv(1) == b""


def test_a_stop_lets_an_upload_finish(eb, serve):
    server = serve(eb)
    upload = begin_post(server, STATE, 2)
    server.process.terminate()

    def refuses() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) != 0

    wait_until(refuses)
    assert end_post(upload, b"{}") == 200
    assert server.process.wait(PATIENCE) == 0
    assert eb.get(FILE) == b"{}"


def test_health_and_metrics_follow_etcd(offline, make_etcd, serve):
    etcd = make_etcd()
    server = serve(offline.on(etcd), "--timeout", "1s")
    wait_until(lambda: server("POST", STATE, b"{}").status == 200)
    wait_until(lambda: server("GET", "/healthz", user=None).status == 200)
    etcd.kill()
    with ThreadPoolExecutor() as pool:
        requests = [("GET", "/healthz"), ("GET", STATE), ("POST", STATE, b"[]")]
        assert list(pool.map(lambda request: server(*request).status, requests)) == [503] * 3
    etcd.start()
    wait_until(lambda: server("GET", STATE).body == b"{}")

    page = server("GET", "/metrics", user=None).body.decode()
    samples = dict(line.split() for line in page.splitlines() if not line.startswith("#"))
    assert samples['etcdblob_http_requests_total{method="POST",code="200"}'] == "1"
    assert samples["etcdblob_http_sent_bytes_total"] == "2"
    assert int(samples['etcdblob_http_request_duration_seconds_bucket{method="GET",le="+Inf"}']) >= 2
    assert "alice" not in page and FILE not in page


def test_the_real_tools_apply_take_turns_and_force_unlock(eb, serve, project):
    backend = http_backend(serve(eb), STATE)
    one, other = project("one", "http", **backend), project("other", "http", **backend)
    one.apply(["a"])
    assert items_in(eb.get(FILE)) == {"a"}

    holder = one.start_gated(["a", "b"])
    lock_id = eb.json("locks")[0]["id"]
    assert lock_id in other("plan", status=1)
    holder.kill()
    assert lock_id in other("plan", status=1)
    other("force-unlock", "-force", lock_id)

    other.apply(["a", "c"])
    assert items_in(other("state", "pull")) == {"a", "c"}
    other("destroy", "-auto-approve")
    assert json.loads(eb.get(FILE))["resources"] == [] and eb.json("locks") == []
