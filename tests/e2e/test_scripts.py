"""The set-up script, against stand-ins for the system's tools; CI's count; and the layer check."""

import json
import shutil
import subprocess

import pytest
from support import REPOSITORY, require_tool

STAND_IN = '#!/bin/sh\necho "${0##*/} $*" >>"$CALLS"\n'


@pytest.fixture
def install(tmp_path):
    """Installs the packages of a machine that lacks `missing`, and returns the commands run."""
    tools = {name: STAND_IN for name in ("apt-get", "systemctl", "update-rc.d", "service")}
    tools["sudo"] = '#!/bin/sh\necho sudo >>"$CALLS"\nexec "$@"\n'
    tools["id"] = '#!/bin/sh\necho "$USER_ID"\n'
    tools["dpkg-query"] = '#!/bin/sh\n[ "$1" = -W ] && [ "$4" != "$MISSING" ] && echo installed\n'
    for name, text in tools.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o700)
    for name in ("bash", "dirname", "env"):
        (tmp_path / name).symlink_to(shutil.which(name))

    def run(missing, user_id=0):
        calls = tmp_path / "calls"
        calls.write_text("")
        subprocess.run(
            ["bash", "-euc", 'source "$0"; install_debian_packages run', REPOSITORY / "scripts/setup.sh"],
            env={
                "PATH": str(tmp_path),
                "CALLS": calls,
                "MISSING": missing,
                "USER_ID": str(user_id),
                "system_root": tmp_path,
            },
            check=True,
        )
        return calls.read_text().splitlines()

    return run


def test_nothing_runs_when_nothing_is_missing(install):
    assert install("", user_id=1000) == []
    assert install("shellcheck", user_id=1000) == []


def test_only_what_is_missing_is_installed_and_sudo_only_if_needed(install):
    calls = install("meson")
    assert calls[-1].endswith(" install -y --no-install-recommends meson")
    assert [call.split()[0] for call in calls] == ["apt-get", "apt-get"]
    assert "sudo" in install("meson", user_id=1000)


def test_installing_etcd_leaves_no_service(install):
    assert install("etcd-server")[-2:] == ["update-rc.d etcd disable", "service etcd stop"]


def test_an_etcd_service_of_the_users_is_left_alone(install, tmp_path):
    unit = tmp_path / "etc/systemd/system/etcd.service"
    unit.parent.mkdir(parents=True)
    unit.write_text("[Service]\nExecStart=/opt/etcd/etcd\n")
    assert [call.split()[0] for call in install("etcd-server")] == ["apt-get", "apt-get"]


@pytest.mark.parametrize(
    "programs, line, status",
    [
        ([("OK", "100%: Checks: 7, Failures: 0, Errors: 0"), ("OK", "")], "8 passed, 0 failed", 0),
        ([("FAIL", "57%: Checks: 7, Failures: 2, Errors: 1")], "4 passed, 3 failed", 1),
        ([("FAIL", "== 1 failed, 5 passed, 2 errors in 61.20s (0:01:01) ==")], "5 passed, 3 failed", 1),
        ([("OK", "== 2 passed in 1.00s =="), ("TIMEOUT", "..")], "2 passed, 1 failed", 1),
        ([("OK", "== 4 deselected in 0.01s ==")], "0 passed, 0 failed", 1),
        ([], "0 passed, 1 failed", 1),
    ],
)
def test_cases_are_counted(tmp_path, programs, line, status):
    log = tmp_path / "log.json"
    log.write_text("".join(json.dumps({"result": r, "stdout": out}) + "\n" for r, out in programs))
    done = subprocess.run([REPOSITORY / "scripts/count-tests", log], capture_output=True, text=True)
    assert (done.stdout.splitlines()[-1], done.returncode) == (line, status)


@pytest.mark.parametrize(
    "user, text, complaint",
    [
        ("high/c", '#include "low/a.h"\nint eb_use(void) { return eb_a(); }', None),
        ("low/a", "int eb_c(void);\nint eb_use(void) { return eb_c(); }", "src/low/a uses eb_c"),
        ("low/a", "int eb_b(void);\nint eb_use(void) { return eb_b(); }", "src/low/a uses eb_b"),
        ("low/a", '#include "high/c.h"', "src/low includes high/c.h in a.c"),
    ],
    ids=["downward", "call to a later folder", "call to a later file", "include"],
)
def test_only_downward_uses_pass_the_layer_check(tmp_path, user, text, complaint):
    for tool in ("cc", "ar", "nm"):
        require_tool(tool)
    (tmp_path / "scripts").mkdir()
    script = shutil.copy(REPOSITORY / "scripts/check-layers", tmp_path / "scripts")
    sources, objects = [], []
    for module in ("low/a", "low/b", "high/c"):
        source = tmp_path / f"src/{module}.c"
        source.parent.mkdir(parents=True, exist_ok=True)
        function = f"int eb_{source.stem}(void)"
        source.with_suffix(".h").write_text(f"{function};\n")
        source.write_text(f"{function} {{ return 0; }}\n{text if module == user else ''}\n")
        sources.append(source)
        objects.append(f"src_{module.replace('/', '_')}.c.o")
    for source, name in zip(sources, objects):
        subprocess.run(["cc", "-Isrc", "-c", source, "-o", name], cwd=tmp_path, check=True)
    subprocess.run(["ar", "rc", "all.a", *objects], cwd=tmp_path, check=True)

    done = subprocess.run([script, "stamp", *sources, "all.a"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, (tmp_path / "stamp").exists()) == ((1, False) if complaint else (0, True))
    assert done.stderr.startswith(f"layers: {complaint},") if complaint else done.stderr == ""
