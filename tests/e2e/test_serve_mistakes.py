"""`etcdblob serve` under settings and timings that could cost a state."""

from __future__ import annotations

import json
import subprocess
from contextlib import closing

import pytest

from support import MIB, PATIENCE, random_bytes, require_tool
from terraform_fixtures import basic, http_backend, items_in

STATE = "/default/app/state"
FILE = "app/state"
LOCK = {"ID": "mine", "Operation": "OperationTypeApply", "Who": "ann@laptop"}


def state(serial: int, *items: str, lineage: str = "one") -> bytes:
    instances = [{"index_key": item, "attributes": {"id": item}} for item in items]
    resources = [{"mode": "managed", "type": "terraform_data", "name": "item", "instances": instances}]
    top = {"version": 4, "terraform_version": "1.9.0", "serial": serial, "lineage": lineage}
    return json.dumps({**top, "outputs": {}, "resources": resources}).encode()


def curl(server, method: str, path: str, body: bytes | None = None) -> int:
    line = [require_tool("curl"), "-s", "-o/dev/null", "-w%{http_code}", "-ualice:wonderland", "-X", method]
    line += ["--noproxy", "*", server.url + path, *(["--data-binary", "@-"] if body else [])]
    return int(subprocess.run(line, input=body or b"", capture_output=True, timeout=PATIENCE).stdout)


def test_a_state_that_a_mount_is_replacing_is_not_404(eb, a, serve):
    server = serve(eb)
    eb.put(FILE, state(1))
    (eb.cwd / "new").write_bytes(state(2))
    script = 'for n in 1 2 3 4 5 6 7 8; do install "$1" "$2"; cp "$1" "$1.copy"; mv "$1.copy" "$2"; done'
    replacing = subprocess.Popen(["timeout", str(PATIENCE), "sh", "-ec", script, "sh", eb.cwd / "new", a / FILE])
    answers = set()
    while replacing.poll() is None:
        reply = server("GET", STATE)
        answers.add(reply.body if reply.status == 200 else reply.status)
    assert replacing.returncode == 0 and answers <= {state(1), state(2), 503}

    a.sh("rm app/state")
    assert curl(server, "GET", STATE) == 503
    assert curl(server, "GET", "/default/app/other") == curl(server, "GET", "/default/no/state") == 404
    a.sh("rmdir app")
    assert curl(server, "GET", STATE) == 503
    eb.put(FILE, state(3))
    eb("rm", FILE)
    assert curl(server, "GET", STATE) == 404


@pytest.mark.parametrize("suffix", ["", "/lock", ".lock"])
@pytest.mark.parametrize(("lock", "unlock"), [("LOCK", "UNLOCK"), ("POST", "DELETE")])
def test_each_lock_address_and_method_guards_the_state(eb, serve, suffix, lock, unlock):
    server = serve(eb)
    mine, theirs = json.dumps(LOCK).encode(), json.dumps({**LOCK, "ID": "theirs"}).encode()
    for serial in (1, 2):
        assert curl(server, lock, STATE + suffix, mine) == 200
        assert curl(server, lock, STATE + suffix, theirs) == curl(server, "LOCK", STATE, theirs) == 423
        assert curl(server, unlock, STATE + suffix, theirs) == 423
        assert curl(server, "POST", STATE, state(serial)) == 423
        assert curl(server, "POST", STATE + "?ID=mine", state(serial)) == 200
        assert curl(server, unlock, STATE + suffix, mine) == 200
        assert eb.get(FILE) == state(serial) and eb.json("locks") == []
    assert [entry["name"] for entry in eb.json("ls", "app")] == ["state"]


@pytest.mark.parametrize("suffix", ["", "/lock"])
def test_the_real_tools_lock_with_post_and_delete(eb, serve, project, suffix):
    server = serve(eb)
    backend = {**http_backend(server, STATE), "lock_method": "POST", "unlock_method": "DELETE"}
    backend["lock_address"] = backend["unlock_address"] = backend["address"] + suffix
    one = project("one", "http", **backend)
    one.apply(["a"])
    one("plan")
    server("LOCK", STATE, LOCK)
    assert "mine" in one("plan", status=1)
    one("force-unlock", "-force", "mine")
    assert items_in(eb.get(FILE)) == {"a"} and eb.json("locks") == []


def test_a_run_that_locks_a_stray_address_can_save(eb, serve):
    first, second = serve(eb), serve(eb)
    for serial, address in enumerate(["/locks/app", "/default/app/state-lock"], 1):
        assert first("LOCK", address, LOCK).status == 200
        assert second("POST", STATE + "?ID=mine", state(serial)).status == 200
        assert first("UNLOCK", address, LOCK).status == 200
        assert second("POST", STATE + "?ID=mine", state(9)).status == 409
    assert second("POST", "/default/x.lock", state(1)).status == 200
    assert second("POST", STATE + ".lock", b"{").status == 400


def test_a_run_that_could_not_save_is_refused_at_its_lock(eb, serve, project):
    eb.put(FILE, state(1, "x" * 2000))
    server = serve(eb, "--max-body=1KiB")
    for path in ("/default/app", "/default/app/lock", STATE + "/below", STATE):
        assert server("LOCK", path, LOCK).status == server("POST", path, LOCK).status == 400
    assert server("GET", STATE, LOCK).status == 400
    assert server("LOCK", STATE, {**LOCK, "Operation": "OperationTypePlan"}).status == 200

    backend = {**http_backend(server, "/default/app/new"), "lock_address": server.url + "/default/app"}
    output = project("one", "http", **backend).apply(["a"], status=1)
    assert "400" in output and "already locked" not in output and "Creating" not in output


def test_a_full_namespace_refuses_the_lock_of_an_apply(eb, serve):
    eb.put("large", random_bytes(2 * MIB))
    eb("ns", "set", "default", "--limit=1MiB")
    server = serve(eb)
    assert server("LOCK", STATE, LOCK).status == server("POST", STATE, state(1)).status == 507
    assert server("LOCK", STATE, {**LOCK, "Operation": "OperationTypePlan"}).status == 200


ENCRYPTION = """
    terraform {
      encryption {
        key_provider "pbkdf2" "key" {
          passphrase = "a passphrase for the tests"
          iterations = 200000
          hash_function = "sha256"
        }
        method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
        state { method = method.aes_gcm.method }
      }
    }
"""


def unlocked(server) -> dict[str, str]:
    return {key: value for key, value in http_backend(server, STATE).items() if "lock" not in key}


def on_one_connection(server, *bodies: bytes | None, **headers: str) -> list[int]:
    """POSTs each body in turn, with a GET for None."""
    statuses = []
    with closing(server.connect()) as connection:
        for body in bodies:
            connection.request(
                "POST" if body else "GET", STATE, body, {"Authorization": basic("alice:wonderland"), **headers}
            )
            response = connection.getresponse()
            response.read()
            statuses.append(response.status)
    return statuses


def test_a_refused_save_cannot_get_in_by_raising_its_serial(eb, serve):
    one, other = serve(eb), serve(eb)
    assert curl(one, "POST", STATE, state(1, "old")) == 200
    assert [curl(each, "POST", STATE, state(2, "old", "a")) for each in (one, other)] == [200, 200]
    for serial, server in enumerate([one, other, one], 2):
        assert curl(server, "POST", STATE, state(serial, "old", "b")) == 409
        assert curl(server, "GET", STATE) == 200
    assert curl(one, "POST", STATE, state(9, "old", "a", lineage="two")) == 409
    assert eb.generations(FILE) == [2, 1]

    assert curl(other, "POST", STATE, state(3, "old", "a", "c")) == 200
    assert on_one_connection(one, None, state(4, "a"), state(5)) == [200] * 3


def test_a_save_that_met_a_lock_cannot_get_in_after_it(eb, serve):
    server = serve(eb)
    eb.put(FILE, state(1))
    server("LOCK", STATE, LOCK)
    assert server("POST", STATE, state(2, "b")).status == 423
    assert server("POST", STATE + "?ID=mine", state(2, "a")).status == 200
    server("UNLOCK", STATE, LOCK)
    assert server("POST", STATE, state(3, "b")).status == 409


def test_only_a_client_that_has_just_read_may_go_back(eb, serve):
    server = serve(eb)
    eb.put(FILE, state(5, "a"))
    assert on_one_connection(server, None, state(2), Via="1.1 proxy") == [200, 409]
    assert on_one_connection(server, None, state(5, "a")) == [200, 409]
    assert on_one_connection(server, None, state(2), state(1)) == [200, 200, 409]
    assert [server("POST", STATE, state(serial, "a")).status for serial in (3, 4, 5, 6)] == [200] * 4
    assert server("POST", STATE, state(7)).status == 200


@pytest.mark.parametrize("start", ["no state", "a state", "an idle connection"])
def test_of_two_applies_with_no_lock_the_later_fails(eb, serve, project, start):
    words = ["--idle-timeout=1s"] if start == "an idle connection" else []
    servers = serve(eb), serve(eb, *words)
    fast, slow = (project(name, "http", **unlocked(each)) for name, each in zip(("fast", "slow"), servers))
    before = ["old"] if start == "a state" else []
    if before:
        fast.apply(before)
    running = slow.start_gated([*before, "b"])
    fast.apply([*before, "a"])
    if words:
        with closing(servers[1].connect()) as later:
            later.connect()
            assert later.sock.recv(1) == b""
    slow.open_gate()
    assert "409" in slow.finish(running, status=1)
    assert items_in(eb.get(FILE)) == {*before, "a"}
    assert "b" in items_in((slow.folder / "errored.tfstate").read_text())
    slow.apply(["c"])
    assert items_in(eb.get(FILE)) == {"c"}


@pytest.mark.parametrize("project", ["tofu"], indirect=True)
def test_encrypted_applies_with_no_lock(eb, serve, project):
    backend = unlocked(serve(eb))
    fast, slow = project("fast", "http", **backend), project("slow", "http", **backend)
    for each in (fast, slow):
        (each.folder / "encryption.tf").write_text(ENCRYPTION)
    for item in ("a", "c"):
        (slow.folder / "waiting").unlink(missing_ok=True)
        running = slow.start_gated(["b"])
        fast.apply([item])
        slow.open_gate()
        assert "409" in slow.finish(running, status=1)
        assert b"encrypted_data" in eb.get(FILE) and items_in(fast("state", "pull")) == {item}


def test_a_lone_user_needs_no_lock(eb, serve, project):
    eb.put(FILE, state(7, lineage="unrelated").replace(b'"item"', b'"other"'))
    one = project("one", "local")
    one.apply(["a"])
    block = {"terraform": {"backend": {"http": unlocked(serve(eb))}}}
    (one.folder / "backend.tf.json").write_text(json.dumps(block))
    one("init", "-migrate-state", "-force-copy")
    assert items_in(eb.get(FILE)) == {"a"}

    one.apply(["a", "b"])
    (one.folder / "earlier").write_bytes(eb.get(FILE))
    one("state", "rm", 'terraform_data.item["a"]')
    assert items_in(eb.get(FILE)) == {"b"}
    one("state", "push", "-force", "earlier")
    one.apply(["a", "b"], "-refresh-only")
    one("workspace", "new", "other", status=1)
    assert items_in(eb.get(FILE)) == {"a", "b"}
    one("destroy", "-auto-approve")
    assert items_in(eb.get(FILE)) == set()


def test_a_state_whose_directory_is_making_way_is_not_missing(eb, serve, a):
    eb.put("d/state", b"{}")
    server = serve(eb)
    for script in ("mv d d.old", "mkdir d"):
        a.sh(script)
        assert server("GET", "/default/d/state").status == 503


def test_a_post_of_equal_bytes_ends_a_pending_deletion(eb, serve):
    for name in ("secret", "holder"):
        eb.put(name, b"{}")
    eb("hold", "add", "secret", "--for", "holder")
    eb.fails(4, "rm", "--purge", "secret")
    assert serve(eb)("POST", "/default/secret", b"{}").status == 200
    eb("rm", "holder")
    assert eb.get("secret") == b"{}"
