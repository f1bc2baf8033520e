"""`mount` and `umount`: starting, refusing to start, and ending."""

from __future__ import annotations

import os
import subprocess

import pytest
from mount_fixtures import detach, is_mounted, mount_table_line, require_fuse
from support import PATIENCE, wait_until


@pytest.fixture
def point(offline, tmp_path):
    """An empty directory for a mount in the background."""
    require_fuse()
    path = tmp_path / "mount point"
    path.mkdir()
    yield path
    offline("umount", path, status=None)
    detach(path)


def test_a_mount_in_the_background_serves_at_once_and_logs(eb, point, tmp_path):
    eb("mount", "mount point", "-o", "_netdev,namespace=other,dev,suid", "--log-file", "log")
    (point / "f").write_text("text")
    source, _, kind, options, *_ = mount_table_line(point)
    assert (source, kind) == ("etcdblob:other", "fuse.etcdblob")
    assert {"nosuid", "nodev", "default_permissions"} <= set(options.split(","))
    assert "allow_other" not in options
    assert "already mounted" in eb.fails(4, "mount", point)

    with open(point / "f"):
        assert "in use" in eb.fails(4, "umount", point)
    assert eb("umount", point).stderr == ""
    assert not is_mounted(point)
    assert (tmp_path / "log").read_text().endswith("is unmounted\n")
    assert eb.get("f", "-n", "other") == b"text"
    assert "no namespace is mounted" in eb.fails(3, "umount", point)


def test_umount_tells_of_a_save_that_was_rescued(eb, point):
    eb("mount", point)
    (point / "f").write_text("old")
    with pytest.raises(OSError), open(point / "f", "r+", buffering=1) as f:
        f.write("edit\n")
        eb.put("f", b"newer")
    assert "1 save on" in eb("umount", point).stderr


def test_a_mount_that_cannot_start_says_why_and_changes_nothing(eb, offline, etcd, point):
    (point / "file").touch()
    assert "mkdir" in eb.fails(3, "mount", point / "missing")
    assert "not a directory" in eb.fails(1, "mount", point / "file")
    assert "'colour'" in eb.fails(2, "mount", point, "-o", "ro,colour")
    assert "namespace" in eb.fails(2, "mount", point, "-n", "a/b")
    assert "namespace" in eb.fails(3, "mount", point, "--read-only")
    assert "state folder" in eb.fails(2, "mount", eb.env["HOME"])
    assert "no-etcd" in offline.fails(1, "mount", point, "--timeout", "300ms")
    assert not is_mounted(point)
    assert etcd.keys(eb.prefix) == []


def test_sigterm_publishes_appends_and_rescues_a_rewrite_that_it_cuts_off(eb, a):
    a.sh("echo old | tee log > f")
    writers = [
        subprocess.Popen(["sh", "-c", script], cwd=a, stdin=subprocess.PIPE, bufsize=0)
        for script in ("exec cat >> log", "exec cat > f")
    ]
    for writer in writers:
        writer.stdin.write(b"new\n")
    wait_until(lambda: a.sh("cat log f") == "old\nnew\nnew\n", "both writes")
    assert a.stop() == 0
    assert not is_mounted(a)
    for writer in writers:
        writer.communicate(timeout=PATIENCE)
    assert (eb.get("log"), eb.get("f")) == (b"old\nnew\n", b"old\n")
    assert [item["path"] for item in eb.json("recover", "ls")] == ["f"]


def test_a_dead_mount_point_is_cleared(eb, a):
    (a / "f").write_text("kept")
    a.kill()
    with pytest.raises(OSError, match="not connected"):
        (a / "f").read_text()
    a.start()
    assert (a / "f").read_text() == "kept"
    a.kill()
    eb("umount", a)
    assert not is_mounted(a)


def test_an_unmount_by_other_means_ends_the_process(a):
    subprocess.run(["fusermount3", "-u", a], check=True, timeout=PATIENCE)
    assert a.process.wait(PATIENCE) == 0


def test_a_missing_fuse_device_is_explained(eb, point):
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev && exec "$@"', "sh"]
    if os.geteuid() != 0:
        hidden.insert(1, "--map-root-user")
    if subprocess.run([*hidden, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("mount namespaces are not available")
    line = [*hidden, eb.program, "mount", point]
    done = subprocess.run(line, env=eb.env, capture_output=True, timeout=PATIENCE, check=False)
    assert done.returncode == 1
    assert b"modprobe fuse" in done.stderr and done.stderr.count(b"\n") == 1
