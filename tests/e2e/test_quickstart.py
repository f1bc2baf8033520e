"""scripts/quickstart, on machines that can mount and on stand-ins for those that cannot."""

import os
import subprocess
from pathlib import Path

import pytest
from mount_fixtures import is_mounted, require_fuse
from support import PATIENCE, require_tool

ALL_CAPABILITIES = "000001ffffffffff"
DOCKERS_CAPABILITIES = "00000000a80425fb"


def files(clone):
    return Path(clone.env["HOME"], "files")


def quickstart(clone, directory=None, status=0):
    """Returns both outputs as one text, in the order that a terminal shows."""
    line = ["scripts/quickstart", directory or files(clone)]
    if os.geteuid() == 0 and "system_root" in clone.env:
        # So that the mode of the stand-in device binds root too.
        line = [require_tool("setpriv"), "--bounding-set=-dac_override", "--inh-caps=-all", *line]
    done = subprocess.run(
        line,
        cwd=clone.cwd,
        env=clone.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def machine(clone, make_device, capabilities=ALL_CAPABILITIES):
    root = clone.cwd.parent / "root"
    (root / "dev").mkdir(parents=True)
    (root / "proc/self").mkdir(parents=True)
    (root / "proc/self/status").write_text(f"Name:\tsed\nCapBnd:\t{capabilities}\n")
    make_device(root / "dev/fuse")
    return clone.with_env(system_root=root)


def absent(_):
    pass


def forbidden(device):
    device.touch(mode=0)


@pytest.mark.parametrize(
    "make_device, capabilities, cause, remedy",
    [
        (absent, ALL_CAPABILITIES, "There is no /dev/fuse", "modprobe fuse"),
        (forbidden, ALL_CAPABILITIES, "may not read and write", "chmod 666 /dev/fuse"),
        (Path.mkdir, ALL_CAPABILITIES, "cannot be opened", "--device /dev/fuse"),
        (Path.touch, DOCKERS_CAPABILITIES, "CAP_SYS_ADMIN is withheld", "--cap-add SYS_ADMIN"),
    ],
)
def test_without_fuse_the_remedy_comes_first_and_put_and_get_work(
    clone, make_device, capabilities, cause, remedy
):
    output = quickstart(machine(clone, make_device, capabilities))
    before, after = output.split("Building in")
    assert cause in before and remedy in before
    assert "\nidentical\n" in after and "Nothing is mounted" in after and remedy in after
    readme = (clone.cwd / "README.md").read_bytes()
    assert clone.get("README.md", "--local", "-n", "quickstart") == readme
    # A plain directory there would take files that the user believes to be in etcd.
    assert not files(clone).exists()


def test_a_missing_fusermount_is_named_where_the_script_cannot_install_it(clone):
    tools = Path(clone.env["HOME"], "bin")
    for name in "bash cat cmp dirname etcd findmnt ln mkdir realpath sed touch".split():
        (tools / name).symlink_to(require_tool(name))
    (tools / "apt-get").rename(tools / "id")
    (tools / "id").write_text("#!/bin/sh\necho 1000\n")
    before, after = quickstart(machine(clone, Path.touch).with_env(PATH=tools)).split("Building in")
    assert "Install the package fuse3" in before and "\nidentical\n" in after


def test_the_example_replaces_no_file_of_the_users(clone):
    clone.put("README.md", b"mine", "--local")
    quickstart(machine(clone, absent))
    assert clone.get("README.md", "--local") == b"mine"


def test_a_remedy_applied_during_the_build_gives_a_mount(clone):
    require_fuse()
    with Path(clone.env["HOME"], "bin/ninja").open("a") as ninja:
        ninja.write('chmod 666 "$system_root/dev/fuse"\n')
    output = quickstart(machine(clone, forbidden))
    assert "chmod 666" in output and "Nothing is mounted" not in output
    assert is_mounted(files(clone))


def test_with_fuse_it_mounts_and_can_be_run_again(clone):
    require_fuse()
    for _ in range(2):
        output = quickstart(clone)
        assert f"{files(clone)} is mounted" in output and "/dev/fuse" not in output
        assert is_mounted(files(clone))


def test_a_bad_directory_is_refused_before_the_build(clone):
    output = quickstart(machine(clone, Path.touch), "README.md/files", status=1)
    assert "name a directory of your own" in output and "Building" not in output
