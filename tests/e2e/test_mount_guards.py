"""Without its mount, Terraform fails instead of finding no state; and a mount hides no files."""

from __future__ import annotations

import json
import os
import subprocess

import pytest
from mount_fixtures import detach, is_mounted, require_fuse
from support import PATIENCE

LOOP = "too many levels of symbolic links"
FIELDS = {"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "x", "resources": []}
STATE = json.dumps(FIELDS).encode()


def test_terraform_fails_after_an_unmount_or_a_crash(a, project):
    work = project("work", "local", path=a / "envs/prod/app", workspace_dir=a / "workspaces")
    work.apply(["a"])
    work("workspace", "new", "dev")
    work.apply(["b"])
    a.kill()
    detach(a)
    assert "workspaces: file exists" in work("plan", status=1)
    (work.folder / ".terraform/environment").write_text("default")
    assert LOOP in work("plan", "-lock=false", status=1)

    a.start()
    assert "No changes" in work("plan", '-var=items=["a"]')
    a.stop()
    assert "file exists" in " ".join(work("plan", status=1).split())
    assert sorted(os.listdir(a)) == ["envs", "workspaces"]
    subprocess.run(["rm", "-rf", a], check=True, timeout=PATIENCE)


def test_a_state_that_was_only_read_is_guarded_along_with_the_link_to_it(eb, mount, project):
    eb.put("prod/state", STATE)
    eb.put("other/state", STATE)
    os.symlink("prod", mount() / "current")
    reader = mount("--read-only")
    work = project("work", "local", path=reader / "current/state")
    work("plan", "-lock=false")
    reader.stop()
    assert sorted(os.listdir(reader)) == ["current", "prod"]
    assert LOOP in work("plan", "-lock=false", status=1)


def test_what_terraform_left_in_the_bare_directory_does_not_pass_for_a_state(eb, a):
    a.stop()
    (a / "d").mkdir()
    for name in ("d/empty", "by-hand"):
        (a / name).touch()
    for name in ("d/empty", "d/missing", "by-hand/state"):
        eb.put(name, STATE)
    a.start()
    a.sh("cat d/empty d/missing by-hand/state")
    a.stop()
    assert {name: os.readlink(a / "d" / name) for name in os.listdir(a / "d")} == {
        "empty": "empty",
        "missing": "missing",
    }
    assert (a / "by-hand").read_bytes() == b""


def test_a_state_that_was_only_copied_in_or_renamed_is_guarded(eb, a):
    eb.put("old", STATE)
    (a / "copied").write_bytes(STATE)
    (a / "old").rename(a / "renamed")
    a.stop()
    assert sorted(os.listdir(a)) == ["copied", "renamed"]


def test_a_mount_without_states_leaves_nothing(a):
    a.sh("mkdir d; echo '{\"serial\": 1}' > d/f; ln -s d l; flock l/f cat l/f; touch d/.f.lock.info")
    a.stop()
    assert os.listdir(a) == []


@pytest.mark.parametrize("words", [[], ["-f"], ["--read-only"]])
@pytest.mark.parametrize("script", ["echo x > d/hidden", "ln -s elsewhere d/hidden"])
def test_mounting_over_files_is_refused(eb, tmp_path, script, words):
    require_fuse()
    point = tmp_path / "point"
    (point / "d").mkdir(parents=True)
    subprocess.run(["sh", "-c", script], cwd=point, check=True, timeout=PATIENCE)
    try:
        assert f"would hide {point}/d/hidden" in eb.fails(1, "mount", point, *words)
        assert not is_mounted(point)
    finally:
        detach(point)
