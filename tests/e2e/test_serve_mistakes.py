"""`etcdblob serve` under settings and timings that could cost a state."""

from __future__ import annotations

import json
import subprocess

import pytest

from support import MIB, PATIENCE, random_bytes, require_tool
from terraform_fixtures import http_backend, items_in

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
