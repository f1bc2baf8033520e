"""An empty or cut-off file does not replace a state, and a save that cannot fit fails its write."""

from __future__ import annotations

import base64
import errno
import json
import os
import shutil
import subprocess

import pytest

from k8s_secrets import listing, secrets_of
from support import MIB, PATIENCE, random_bytes, require_tool
from terraform_fixtures import Project, http_backend, items_in

ENCRYPTION = """
terraform {
  encryption {
    key_provider "pbkdf2" "key" { passphrase = "only for this one test" }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
  }
}
"""


def state(serial: int, resources: int = 3, indent: int | None = 2) -> bytes:
    items = [{"name": f"r{n}", "instances": [{"id": f"{n * 7919:x}" * 40}]} for n in range(resources)]
    head = {"version": 4, "terraform_version": "1.9.0", "serial": serial, "lineage": "one"}
    return json.dumps({**head, "resources": items}, indent=indent).encode() + b"\n"


def cut(whole: bytes) -> bytes:
    """Ends as the whole one does, with a brace and a line break."""
    return whole[: whole.rindex(b"}", 0, -2) + 1] + b"\n"


def rescued(eb) -> list[bytes]:
    return [eb("recover", "get", item["id"]).stdout for item in eb.json("recover", "ls")]


@pytest.mark.parametrize("resources, indent", [(3, 2), (3, None), (6000, 2), (6000, None)])
def test_put_and_mv(eb, resources, indent):
    old, new = state(5, resources, indent), state(4, resources, indent)
    eb.put("s", old)
    for bad in (b"", b"\n", new[:9], cut(new)):
        (eb.cwd / "bad").write_bytes(bad)
        assert "would replace a state (serial 5)" in eb.fails(1, "put", "bad", "s")
    eb("put", "bad", "other")
    assert "cut off" in eb.fails(1, "mv", "other", "s")
    eb("put", "-", "s", input=cut(new), status=1)
    assert rescued(eb) == [cut(new)]
    assert eb.generations("s") == [1]

    eb.put("s", new)
    eb.put("s", cut(new), "--force")
    eb("rollback", "s", 1, "--exact")
    eb.fails(1, "rollback", "s", 3)
    eb("mv", "s", "moved")
    eb.fails(1, "put", "bad", "moved")
    assert eb.get("moved") == old
    eb.put("moved", b"any whole file")
    eb("put", "bad", "moved")


def test_an_empty_pipe_replaces_no_content(eb):
    eb.put("f", b"text")
    assert "--force" in eb.fails(1, "put", "-", "f", input=b"")
    eb.fails(1, "put", "-", "f")
    assert eb.get("f") == b"text" and rescued(eb) == []
    eb.put("f", b"", "--force")
    eb.put("f", b"")
    eb.put("new", b"")
    assert eb.get("f") == eb.get("new") == b""


def test_an_import_replaces_a_different_file_only_by_force(eb):
    line, secrets = ["import-k8s", "-", "s"], listing(secrets_of(state(1)))
    for other in (state(2), state(1) + b"\n", state(1)[:-1]):
        eb.put("s", other)
        assert "--force" in eb.fails(4, *line, input=secrets)
        assert eb.get("s") == other
    eb(*line, "--force", input=secrets)
    eb(*line, input=secrets)
    eb.fails(1, *line, "--force", input=listing(secrets_of(cut(state(1)))))
    assert eb.get("s") == state(1)


def test_a_synced_copy_is_guarded_but_follows_its_source(eb):
    eb.put("s", state(1))
    eb("ns", "create", "prod")
    eb("ns", "label", "prod", "env=prod")
    eb("sync", "set", "s", "--selector", "env=prod")
    (eb.cwd / "empty").touch()
    assert "(serial 1)" in eb.fails(1, "-n", "prod", "put", "empty", "s")
    eb("put", "--force", "empty", "s")
    eb("agent", "--once")
    assert eb.get("s", "-n", "prod") == b""


def test_a_post(eb, serve):
    server = serve(eb)
    eb.put("s", state(1))
    line = [require_tool("curl"), "-s", "--noproxy", "*", "-u", "alice:wonderland", "-w", "%{http_code}"]
    line += ["--data-binary", "@-", f"{server.url}/default/s"]
    answer = subprocess.run(line, input=cut(state(2)), capture_output=True, timeout=PATIENCE, check=True)
    assert answer.stdout.endswith(b"400") and b"cut off" in answer.stdout
    assert eb.get("s") == state(1)


@pytest.mark.parametrize(
    "script",
    [
        'cp "$1" s',
        'cat "$1" > s',
        'dd if="$1" of=s bs=300 oflag=dsync',
        'install "$1" s',
        'mv "$1" s',
        'cp "$1" temporary; mv temporary s',
        'cp "$1" temporary; cp temporary s',
    ],
)
def test_tools_on_a_mount(eb, a, script):
    source = eb.cwd / "source"
    eb.put("s", state(5))
    source.write_bytes(cut(state(6)))
    a.sh(script, source, status=1)
    assert eb.get("s") == (a / "s").read_bytes() == state(5)
    assert cut(state(6)) in (eb.get("temporary") if "mv temporary" in script else b"", *rescued(eb))

    source.write_bytes(b"")
    a.sh(script, source, status=None if script.startswith("cat") else 1)
    assert eb.get("s") == (a / "s").read_bytes() == state(5)

    source.write_bytes(state(4))
    a.sh(script, source)
    assert eb.get("s") == state(4)


@pytest.mark.parametrize("indent", [2, None])
def test_edits_in_place_on_a_mount(eb, a, indent):
    whole = state(5, 6000, indent)
    eb.put("s", whole)
    a.sh("echo >> s; cp s copy")
    for size in (0, len(whole) // 2, len(whole) - 2):
        a.sh('truncate -s "$1" copy', size, status=1)
    a.sh(': > s; echo "$unset" > s')
    assert eb.get("s") == eb.get("copy") == whole + b"\n"
    assert "an empty file would replace a state" in a.log

    a.sh("rm s; : > s; echo text > f; : > f")
    assert eb.get("s") == eb.get("f") == b""


def test_an_fsync_of_a_part_fails_and_the_rest_may_follow(eb, a):
    eb.put("s", state(1))
    with open(a / "s", "r+b", buffering=0) as file:
        file.truncate(0)
        for part in (state(2)[:200], state(2)[200:]):
            with pytest.raises(OSError) as refusal:
                os.fsync(file.fileno())
            assert refusal.value.errno == errno.EPERM and eb.get("s") == state(1)
            file.write(part)
    assert eb.get("s") == state(2)


def test_a_state_migrates_off_a_mount_and_back(eb, a, serve, project):
    work = project("work", "local")
    work.folder = shutil.copytree(work.folder, a / "work", ignore=shutil.ignore_patterns(".*", "backend*"))
    work.apply(["a"])
    block = {"terraform": {"backend": {"http": http_backend(serve(eb), "/default/remote")}}}
    (work.folder / "backend.tf.json").write_text(json.dumps(block))
    work("init", "-migrate-state", "-force-copy")
    assert eb.get("work/terraform.tfstate") == b""
    assert items_in(eb.get("remote")) == items_in(eb.get("work/terraform.tfstate.backup")) == {"a"}

    (work.folder / "pulled").write_text(work("state", "pull"))
    work("destroy", "-auto-approve")
    work("state", "push", "-force", "pulled")
    assert items_in(eb.get("remote")) == {"a"}

    work.apply(["b"])
    (work.folder / "backend.tf.json").unlink()
    work("init", "-migrate-state", "-force-copy")
    assert items_in(eb.get("work/terraform.tfstate")) == {"b"}
    assert "not saved" not in a.log and rescued(eb) == []


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_a_write_past_the_limit_fails(eb, mount, shell):
    big = random_bytes(2 * MIB)
    eb.put("big", big)
    eb.put("f", b"old\n")
    eb("ns", "set", "default", "--limit", 2 * MIB + 20_000)
    a = mount()
    text = base64.b64encode(random_bytes(60_000, seed=1))
    (eb.cwd / "text").write_bytes(text)
    for redirection in (">", ">>"):
        a.sh(f'text=$(cat "$1"); echo "$text" {redirection} f', eb.cwd / "text", shell=shell, status=1)
        if redirection == ">":
            assert eb.get("f") == b"old\n"
    assert eb.get("f").startswith(b"old\n")


def test_what_fits_by_compression_or_as_a_patch_is_written(eb, mount):
    big = bytearray(random_bytes(2 * MIB))
    eb.put("big", big)
    eb("ns", "set", "default", "--limit", 2 * MIB + 20_000)
    a = mount()
    big[MIB] ^= 1
    (eb.cwd / "edited").write_bytes(big)
    a.sh('printf "%0200000d" 0 > zeros; dd if="$1" of=big bs=40k; echo more >> big', eb.cwd / "edited")
    assert eb.get("zeros") == b"0" * 200_000 and eb.get("big") == big + b"more\n"


def test_a_state_that_opentofu_encrypted(eb, a):
    work = Project("tofu", eb, "work", "local", path=a / "s")
    (work.folder / "encryption.tf").write_text(ENCRYPTION)
    work.apply(["a"])
    whole = eb.get("s")
    assert b"encrypted_data" in whole
    (eb.cwd / "bad").write_bytes(whole[:-1])
    assert f"(serial {json.loads(whole)['serial']})" in eb.fails(1, "put", "bad", "s")
