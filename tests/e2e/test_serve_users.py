"""Who may use `serve`, for what, and what it records of them."""

import json
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from certificates import issue
from support import PATIENCE, require_tool, wait_until
from terminal import Terminal
from terraform_fixtures import http_backend, lock_info

STATE = "/default/prod/app"


def passwd(eb, user, password, *grants):
    eb("passwd", "users", user, *(f"--grant={grant}" for grant in grants), input=password.encode() + b"\n")


def status_of(server, user, method="GET", path=STATE):
    return server(method, path, b"new" if method == "POST" else None, user=user).status


@pytest.fixture(autouse=True)
def state(eb):
    eb.put("prod/app", b"old")


def test_passwd_writes_a_hash_that_a_running_server_uses(eb, serve):
    passwd(eb, "ann", "first: one #1")
    server = serve(eb)
    assert server.users.stat().st_mode & 0o777 == 0o600
    assert "first" not in server.users.read_text()
    assert status_of(server, "ann:first: one #1") == 200

    passwd(eb, "ann", "second")
    passwd(eb, "bob", "third")
    assert [status_of(server, user) for user in ("ann:first: one #1", "ann:second", "bob:third")] == [401, 200, 200]
    assert status_of(server, "ann:" + server.users.read_text().split(":")[1].split()[0]) == 401
    eb("passwd", "users", "ann", "--delete")
    assert status_of(server, "ann:second") == 401
    eb.fails(3, "passwd", "users", "ann", "--delete")


def test_a_new_password_keeps_the_grants(eb, serve):
    passwd(eb, "ann", "first", "default/prod/=ro")
    passwd(eb, "ann", "second")
    server = serve(eb)
    assert [status_of(server, "ann:second", method) for method in ("GET", "POST")] == [200, 403]


@pytest.mark.parametrize(
    ("words", "typed"),
    [(["a:b"], b"pw"), (["a\nb"], b"pw"), (["ann"], b""), (["ann", "--grant=default/../x/"], b"pw"), (["ann", "--grant=default=rw!"], b"pw")],
)
def test_passwd_refuses_what_it_cannot_store(eb, words, typed):
    eb.fails(2, "passwd", "users", *words, input=typed)
    assert not (eb.cwd / "users").exists()


def test_lines_from_htpasswd(eb, serve):
    def htpasswd(*words):
        line = [require_tool("htpasswd"), "-b", *words]
        subprocess.run(line, cwd=eb.cwd, check=True, capture_output=True, umask=0o077)

    htpasswd("-cB", "users", "ann", "secret")
    server = serve(eb)
    assert [status_of(server, user) for user in ("ann:secret", "ann:other")] == [200, 401]
    htpasswd("-m", "users", "bob", "secret")
    restarted = serve(eb)
    assert [status_of(restarted, user) for user in ("ann:secret", "bob:secret")] == [200, 401]
    assert "line 2" in restarted.log.read_text()


def test_a_faulty_auth_file_fails_closed(eb, serve):
    server = serve(eb)
    server.users.write_text("no colon here\ncarol:new\n")
    assert [status_of(server, user) for user in ("alice:wonderland", "carol:new")] == [401, 200]
    assert "line 1" in server.log.read_text() and "no colon" not in server.log.read_text()

    server.users.chmod(0o620)
    assert status_of(server, "carol:new") == 401
    assert "write" in eb.fails(2, "serve", "--auth-file=users", "--listen=127.0.0.1:0")
    server.users.chmod(0o600)
    assert status_of(server, "carol:new") == 200
    server.users.unlink()
    assert status_of(server, "carol:new") == 401


def test_guesses_do_not_lock_the_user_out(eb, serve):
    server = serve(eb)
    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(lambda n: status_of(server, f"alice:guess{n}"), range(24))) == {401}
    assert status_of(server, "alice:wonderland") == 200
    assert "guess" not in server.log.read_text()


def test_grants_cover_directories_and_listings(eb, serve):
    for path in ("prod2/app", "dev/app", "dev/locked/app", "top"):
        eb.put(path, b"old")
    eb.put("f", b"old", "-n", "hidden")
    passwd(eb, "ann", "pw", "default/prod/=ro", "default/dev/", "default/dev/locked/=ro")
    server = serve(eb)
    expected = {"prod/app": [200, 403], "dev/app": [200, 200], "dev/locked/app": [200, 403]}
    expected |= dict.fromkeys(["prod2/app", "top", "missing"], [403, 403])
    for path, statuses in expected.items():
        assert [status_of(server, "ann:pw", method, f"/default/{path}") for method in ("GET", "POST")] == statuses
    for method, query in (("LOCK", ""), ("UNLOCK", ""), ("DELETE", ""), ("POST", "?undo"), ("POST", "?rollback=1")):
        assert server(method, STATE + query, user="ann:pw").status == 403
    assert server("GET", "/default/prod/%2e%2e/top", user="ann:pw").status == 400

    assert [item["name"] for item in server("GET", "/default/", user="ann:pw").json()] == ["dev", "prod"]
    for path in ("/", "/_/default/"):
        page = server("GET", path, user="ann:pw")
        assert page.status == 200
        assert b"hidden" not in page.body and b"prod2" not in page.body


def test_a_link_leads_nowhere_outside_the_grants(eb, serve, a):
    eb.put("dev/app", b"mine")
    (a / "dev/file").symlink_to("../prod/app")
    (a / "dev/folder").symlink_to("../prod")
    (a / "dev/near").symlink_to("app")
    passwd(eb, "ann", "pw", "default/dev/")
    server = serve(eb)
    for path in ("file", "file?history", "file?generation=1", "folder/app", "folder/", "folder/new"):
        assert status_of(server, "ann:pw", "GET", f"/default/dev/{path}") == 403, path
    assert status_of(server, "ann:pw", "POST", "/default/dev/folder/new") == 403
    assert server("GET", "/default/dev/near", user="ann:pw").body == b"mine"


def test_a_reader_can_plan_and_not_apply(eb, serve, project):
    server = serve(eb)
    backend = http_backend(server, "/default/prod/real")
    project("writer", "http", **backend).apply(["a"])
    passwd(eb, "ann", "pw", "default/prod/=ro")
    reader = project("reader", "http", **{**backend, "username": "ann", "password": "pw"})
    assert "No changes" in reader("plan", "-lock=false", '-var=items=["a"]')
    before = eb.generations("prod/real")
    reader.apply(["b"], status=1)
    assert eb.generations("prod/real") == before


def test_the_audit_log_has_a_line_for_each_request(eb, serve):
    server = serve(eb, "--audit-log", "audit")
    server("POST", STATE, b"new")
    server("GET", STATE + "?generation=1")
    server("GET", STATE, user="hunter2:")
    server("GET", "/default/a%0A%1B%22b")
    log = eb.cwd / "audit"
    wait_until(lambda: log.read_text().count("\n") == 4)
    lines = sorted(map(json.loads, log.read_text().splitlines()), key=lambda line: line["time"])
    seen = {(line["user"], line["method"], line["status"], line["generation"]) for line in lines}
    assert seen >= {("alice", "POST", 200, 2), ("alice", "GET", 200, 1), (None, "GET", 401, None)}
    assert {line["address"] for line in lines} == {"127.0.0.1"}
    assert STATE in {line["path"] for line in lines}
    assert "hunter2" not in log.read_text() and "\x1b" not in log.read_text()
    assert log.stat().st_mode & 0o777 == 0o600

    log.rename(eb.cwd / "audit.1")
    server("GET", STATE)
    wait_until(lambda: log.exists() and log.read_text().count("\n") == 1)


def test_history_says_who_broke_a_lock_and_who_removed_the_file(eb, serve):
    server = serve(eb)
    server("LOCK", STATE, lock_info("run"))
    server("POST", STATE + "?ID=run", b"half done")
    assert eb.json("history", "prod/app")[0]["run_status"] == "running"
    passwd(eb, "ann", "pw")
    assert server("UNLOCK", STATE, user="ann:pw").status == 200
    assert server("DELETE", STATE).status == 200

    newest = eb.json("history", "prod/app")[0]
    assert newest["run_status"] == "interrupted"
    assert [event["author"] for event in newest["events"]] == ["ann@127.0.0.1", "alice@127.0.0.1"]
    text = eb("history", "prod/app").text
    assert "removed by alice@" in text and "broken by ann@" in text and "interrupted" in text


def test_several_keys_beside_named_plain_namespaces(eb, serve):
    for name in ("one", "two"):
        eb("keygen", f"{name}.key")
        eb("ns", "create", name, "--encrypt", "--key-file", f"{name}.key")
    eb.put("f", b"plain", "-n", "planted")
    server = serve(eb, "--key-file=one.key", "--other-key-file=two.key", "--plain-namespace=default")
    for name in ("one", "two"):
        assert server("POST", f"/{name}/f", b"secret").status == 200
        assert eb.get("f", "-n", name, "--key-file", f"{name}.key") == b"secret"
    assert server("GET", STATE).body == b"old"
    assert server("POST", "/planted/f", b"secret").status == 500
    assert eb.get("f", "-n", "planted") == b"plain"


def test_a_renewed_certificate_is_served_once_its_key_is_there(eb, serve):
    def install(name, *suffixes):
        for suffix in suffixes:
            (eb.cwd / f"served.{suffix}").write_bytes((eb.cwd / f"{name}.{suffix}").read_bytes())

    def served():
        with socket.create_connection(("127.0.0.1", server.port)) as plain:
            with context.wrap_socket(plain, server_hostname="127.0.0.1") as tls:
                return tls.getpeercert()["subject"][0][0][1]

    issue(eb.cwd, "ca")
    for name in ("old", "new"):
        issue(eb.cwd, name, "ca")
    context = ssl.create_default_context(cafile=eb.cwd / "ca.pem")
    install("old", "pem", "key")
    (eb.cwd / "served.key").chmod(0o600)
    server = serve(eb, "--tls-cert=served.pem", "--tls-key=served.key")
    assert served() == "old"
    install("new", "pem")
    server.process.send_signal(signal.SIGHUP)
    assert served() == "old"
    install("new", "key")
    assert served() == "new"
    server.stop()


def test_passwd_asks_twice_on_a_terminal(eb, serve):
    with Terminal() as terminal:
        process = eb.start("passwd", "users", "ann", **terminal.options)
        for prompt in (b"New password for ann", b"Once more"):
            terminal.expect(prompt)
            terminal.type(b"typed\n")
        assert process.wait(PATIENCE) == 0
        assert b"typed" not in terminal.read()
    assert status_of(serve(eb), "ann:typed") == 200


def test_a_late_unlock_frees_no_lock_of_the_same_id_elsewhere(eb, serve):
    eb("mkdir", "dev")
    server = serve(eb)
    for path in STATE, "/default/dev/app":
        assert server("LOCK", path, lock_info("same")).status == 200
    eb("unlock", "dev/app", "same")
    assert server("UNLOCK", "/default/dev/app", lock_info("same")).status == 200
    assert [lock["path"] for lock in eb.json("locks")] == ["prod/app"]


def test_an_unlock_does_not_follow_a_directory_out_of_the_grants(eb, serve):
    passwd(eb, "ann", "pw", "default/dev/")
    eb("mkdir", "-p", "dev/team")
    server, path = serve(eb), "/default/dev/team/app"
    assert server("LOCK", path, lock_info("id"), user="ann:pw").status == 200
    eb("mv", "dev/team", "prod/team")
    server("UNLOCK", path, lock_info("id"), user="ann:pw")
    assert [lock["path"] for lock in eb.json("locks")] == ["prod/team/app"]
