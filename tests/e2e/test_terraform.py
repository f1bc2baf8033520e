"""The real Terraform and OpenTofu on mounts, and the commands of docs/terraform.md."""

from __future__ import annotations

import base64
import fcntl
import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from k8s_secrets import listing, secrets_of
from mount_fixtures import detach, require_fuse
from support import MIB, PATIENCE, REPOSITORY, free_port, random_bytes, require_tool, text_bytes, wait_until
from terraform_fixtures import http_backend, items_in

STATE = "prod/app.tfstate"


def on(project, mounted, name: str = "project"):
    return project(name, "local", path=mounted / STATE, workspace_dir=mounted / "workspaces")


def test_a_life_from_init_to_destroy(eb, a, b, project):
    here, there = on(project, a, "here"), on(project, b, "there")
    assert "2 to add" in here("plan", '-var=items=["a","b"]')
    here.apply(["a", "b"])
    assert "No changes" in there("plan", '-var=items=["a","b"]')

    here("workspace", "new", "dev")
    here.apply(["c"])
    there("workspace", "select", "dev")
    pulled = there("state", "pull")
    assert items_in(pulled) == {"c"}
    there("destroy", "-auto-approve")
    (here.folder / "pulled").write_text(pulled)
    here("state", "push", "-force", "pulled")
    assert items_in(eb.get("workspaces/dev/terraform.tfstate")) == {"c"}
    there("workspace", "select", "default")
    there("workspace", "delete", "-force", "dev")
    assert "dev" not in there("workspace", "list")

    assert items_in(eb.get(STATE)) == {"a", "b"}
    there("destroy", "-auto-approve")
    assert items_in(eb.get(STATE)) == set() and eb.json("locks") == []


@pytest.mark.large
def test_a_state_of_64_mib(eb, a, b, project):
    here, there = on(project, a, "here"), on(project, b, "there")
    here.apply(["big"])
    state = json.loads(eb.get(STATE))
    padding = base64.b64encode(text_bytes(48 * MIB)).decode()
    state["resources"][0]["instances"][0]["private"] = padding
    (here.folder / "big").write_text(json.dumps({**state, "serial": state["serial"] + 1}))
    here("state", "push", "big")

    # The target keeps the provider from refreshing the padding away.
    there.apply(["big", "small"], '-target=terraform_data.item["small"]', "-backup=-")
    after = json.loads(here("state", "pull"))["resources"][0]["instances"]
    assert [each["index_key"] for each in after] == ["big", "small"]
    assert after[0]["private"] == padding


def test_applies_from_two_mounts_take_turns(eb, a, b, project):
    projects = {"left": on(project, a, "left"), "right": on(project, b, "right")}
    applies = [
        each.start(*each.applying([*projects], f'-target=terraform_data.item["{name}"]', "-lock-timeout=2m"))
        for name, each in projects.items()
    ]
    for process in applies:
        assert "1 added" in projects["left"].finish(process)
    assert items_in(eb.get(STATE)) == {"left", "right"}


def test_only_a_refused_process_finds_the_stand_in_lock_info(eb, a, b):
    eb.put("state", b"{}")
    info = b / ".state.lock.info"
    with open(a / "state", "r+") as holder, open(b / "state", "r+") as waiter:
        fcntl.lockf(holder, fcntl.LOCK_EX)
        assert not info.exists()
        with pytest.raises(BlockingIOError):
            fcntl.lockf(waiter, fcntl.LOCK_EX | fcntl.LOCK_NB)
        lock_id = eb.json("locks")[0]["id"]
        fcntl.lockf(holder, fcntl.LOCK_UN)
        assert json.loads(info.read_text())["ID"] == lock_id
        b.sh("test ! -e .state.lock.info")
        assert os.listdir(b) == ["state"]

        fcntl.lockf(waiter, fcntl.LOCK_EX | fcntl.LOCK_NB)
        info.write_text("the real one")
    assert eb.get(info.name) == b"the real one"


def test_a_mount_and_the_server_exclude_each_other(eb, a, serve, project):
    server = serve(eb)
    mounted = on(project, a)
    remote = project("remote", "http", **http_backend(server, f"/default/{STATE}"))

    holder = mounted.start_gated(["a"])
    assert eb.json("locks")[0]["id"] in remote("plan", status=1)
    assert "through a mount" in server("POST", f"/default/{STATE}", b"{}").json()["Info"]
    mounted.open_gate()
    mounted.finish(holder)

    remote("state", "rm", "terraform_data.gated")
    holder = remote.start_gated(["a", "b"])
    assert eb.json("locks")[0]["id"] in mounted("plan", status=1)
    waiter = mounted.start("plan", '-var=items=["a","b","gated"]', "-lock-timeout=2m")
    assert b"Acquiring state lock" in waiter.stdout.readline()
    remote.open_gate()
    remote.finish(holder)
    assert "No changes" in mounted.finish(waiter)


def test_a_killed_apply_leaves_a_checkpoint_and_the_state_before_it(eb, a, project):
    work = on(project, a)
    work.apply(["old"])
    before, generation = eb.get(STATE), eb.generations(STATE)[0]
    items = ["old", *(f"new{n}" for n in range(50))]

    process = work.start_gated(items)
    process.kill()
    process.wait(PATIENCE)
    work.open_gate()
    wait_until(lambda: eb.json("locks") == [], "the dead lock to go")
    # OpenTofu makes no checkpoint in an apply this short.
    assert items_in(eb.get(STATE)) >= set(items if project.tool == "terraform" else ["old"])

    work.apply(items)
    eb("rollback", STATE, generation, "--exact")
    assert (a / STATE).read_bytes() == before


def test_a_kill_while_the_state_is_truncated_leaves_no_empty_file(eb, a, project):
    work = on(project, a)
    work.apply(["big"])
    state = json.loads(eb.get(STATE))
    state["resources"][0]["instances"][0]["private"] = "AAAA" * MIB  # slow to serialise
    eb.put(STATE, json.dumps(state).encode())
    assert (a / STATE).read_bytes() == eb.get(STATE)

    process = work.start(*work.applying(["big", "small"], '-target=terraform_data.item["small"]'))
    while (a / STATE).stat().st_size > 0 and process.poll() is None:
        pass
    process.kill()
    process.wait(PATIENCE)
    wait_until(lambda: eb.json("locks") == [], "the dead lock to go")
    assert "big" in items_in(eb.get(STATE))
    assert all(generation["size"] > 0 for generation in eb.json("history", STATE))


@pytest.mark.parametrize("trouble", ["stopped", "full"])
def test_a_lost_save_fails_the_apply_and_can_be_recovered(offline, make_etcd, mount, project, trouble):
    etcd = make_etcd(flags=[f"--quota-backend-bytes={8 * MIB}"])
    runner = offline.on(etcd)
    work = on(project, mount("--timeout", "3s", runner=runner))
    work.apply(["old"])

    process = work.start_gated(["old", "new"])
    if trouble == "stopped":
        etcd.kill()
    else:
        wait_until(lambda: not etcd.ctl("put", "filler", input=random_bytes(MIB), check=False))
    work.open_gate()
    assert "Apply complete" not in work.finish(process, status=1)

    etcd.start()
    assert "old" in items_in(runner.get(STATE))
    errored = work.folder / "errored.tfstate"
    if errored.exists():
        recovered = errored.read_bytes()
    else:
        draft = next(each for each in runner.json("recover", "ls") if each["path"] == STATE)
        recovered = runner("recover", "get", draft["id"]).stdout
    assert items_in(recovered) == {"old", "new", "gated"}


@pytest.mark.parametrize("tool", ["terraform", "tofu"])
def test_the_commands_in_the_docs(offline, tool):
    require_fuse()
    page = (REPOSITORY / "docs" / "terraform.md").read_text().replace("8733", str(free_port()))
    script = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S))
    port = re.search(r"127\.0\.0\.1:\d+", script)[0]
    script = script.replace("etcdblob serve", f"etcdblob serve --listen {port}")

    tools = offline.cwd / "bin"
    tools.mkdir()
    (tools / "etcdblob").symlink_to(offline.program)
    (tools / "terraform").symlink_to(require_tool(tool))
    (tools / "secrets").write_bytes(listing(secrets_of(b"{}", "network") + secrets_of(b"[]", "db")))
    (tools / "kubectl").write_text(f'#!/bin/sh\n[ "$1" != get ] || cat "{tools}/secrets"\n')
    (tools / "kubectl").chmod(0o755)
    runner = offline.with_env(
        PATH=f"{tools}:{offline.env['PATH']}", CHECKPOINT_DISABLE="1", TF_CLI_ARGS="-no-color"
    )
    log = offline.cwd / "log"
    with log.open("wb") as output:
        shell = subprocess.Popen(
            ["bash", "-ex", "-c", script + "kill $!; wait $!"],
            env=runner.env,
            cwd=offline.cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert shell.wait(PATIENCE) == 0, log.read_text()
        assert re.search(r"file\s+exists", log.read_text()) and "\nrefused, as it" in log.read_text()
        assert log.read_text().count("Resources: 1 added") == 2
        assert "\nterraform_data.first\n+ kubectl" in log.read_text()
        assert runner.get("imported/tfstate-default-db.tfstate", "--local") == b"[]"
        assert json.loads(Path(offline.cwd, "app", "export.json").read_text())["items"]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        detach(offline.cwd / "state")
        runner("cluster", "down", "local", status=None)


def test_the_documented_way_to_move_each_workspace(eb, serve, project):
    app = project("app", "local")
    app.apply(["first"])
    for name in ("empty", "dev"):
        app("workspace", "new", name)
    app.apply(["second"])
    server = serve(eb)
    page = (REPOSITORY / "docs" / "terraform.md").read_text()
    script = re.search(r"```bash\n(.*?)```", page, re.DOTALL)[1].replace("terraform ", project.tool + " ")
    env = {"SERVER": server.url, "TF_HTTP_USERNAME": "alice", "TF_HTTP_PASSWORD": "wonderland", "CHECKPOINT_DISABLE": "1"}
    subprocess.run(["bash", "-ec", script], cwd=app.folder, env=eb.env | env, check=True, timeout=PATIENCE)

    for name in ("terraform.tfstate", "terraform.tfstate.d"):
        (app.folder / name).rename(eb.cwd / name)
    (app.folder / "backend.tf.json").write_text('{"terraform": {"backend": {"http": {}}}}')
    for name, item in (("default", "first"), ("dev", "second")):
        backend = http_backend(server, f"/default/prod/{name}.tfstate")
        app.runner = eb.with_env(**{f"TF_HTTP_{key.upper()}": value for key, value in backend.items()})
        app("init", "-reconfigure")
        assert "No changes" in app("plan", f'-var=items=["{item}"]')
