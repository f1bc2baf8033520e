"""When etcd or the local disk fails, the mount says so, loses nothing, and recovers."""

from __future__ import annotations

import errno
import fcntl
import os
import resource
import signal
import subprocess

import pytest
from mount_fixtures import is_mounted
from support import MIB, PATIENCE, random_bytes, wait_until


@pytest.fixture
def own_etcd(make_etcd):
    return make_etcd()


@pytest.fixture
def own(offline, own_etcd):
    return offline.on(own_etcd)


def rescued(runner) -> dict[str, bytes]:
    return {
        item["path"]: runner("recover", "get", item["id"]).stdout
        for item in runner.json("recover", "ls")
    }


@pytest.mark.threads
@pytest.mark.each_etcd
def test_a_failed_commit_is_seen_and_rescued_and_the_mount_recovers(own, own_etcd, mount):
    a = mount("--timeout", "2s", runner=own)
    a.sh("mkdir d; echo old > d/state")
    fd = os.open(a / "d/state", os.O_RDWR)
    fcntl.lockf(fd, fcntl.LOCK_EX)
    own_etcd.kill()
    os.ftruncate(fd, 0)
    os.write(fd, b"new")
    for attempt in (
        lambda: os.fsync(fd),
        lambda: os.write(fd, b"more"),
        lambda: fcntl.lockf(fd, fcntl.LOCK_UN),
        lambda: os.close(fd),
    ):
        with pytest.raises(OSError) as failure:
            attempt()
        assert failure.value.errno in (errno.ETIMEDOUT, errno.EIO)
    assert rescued(own) == {"d/state": b"new"}
    assert "d/state" in a.log

    own_etcd.start()
    wait_until(lambda: a.sh("cat d/state", status=None) == "old\n", "the mount to recover")
    wait_until(lambda: own.json("locks") == [], "the lock to go")
    a.sh("echo again > d/state")
    assert own.get("d/state") == b"again\n"


def test_one_system_call_waits_out_one_timeout(own, own_etcd, mount):
    a = mount("--timeout", "1s", runner=own)
    own.put("f", b"text")
    fd = os.open(a / "f", os.O_WRONLY | os.O_TRUNC)
    fcntl.lockf(fd, fcntl.LOCK_EX)
    os.write(fd, b"new")
    own_etcd.kill()
    with pytest.raises(OSError):
        os.close(fd)
    # A close saves, and then unlocks. Only a step that had time to try names an endpoint.
    assert a.log.count("cannot reach etcd at") == 1, a.log


def test_a_stop_with_etcd_down_rescues_what_is_pending(own, own_etcd, mount):
    a = mount("--timeout", "10m", runner=own)
    files = [open(a / name, mode, buffering=0) for name, mode in (("f", "wb"), ("log", "ab"))]
    for file in files:
        file.write(b"pending")
    own_etcd.kill()
    a.stop()
    assert not is_mounted(a)
    assert rescued(own) == {"f": b"pending", "log": b"pending"}
    for file in files:
        with pytest.raises(OSError):
            file.close()


@pytest.mark.threads
def test_a_call_that_is_stuck_can_be_interrupted(own, own_etcd, mount):
    a = mount("--timeout", "10m", runner=own)
    (a / "f").write_text("text")
    own_etcd.freeze()
    try:
        for number in (signal.SIGINT, signal.SIGKILL):
            line = ["timeout", "--foreground", "-s", str(int(number)), "0.3", "cat", a / "f"]
            assert subprocess.run(line, timeout=PATIENCE, check=False).returncode in (124, 137)
    finally:
        own_etcd.thaw()
    assert (a / "f").read_text() == "text"


@pytest.mark.each_etcd
def test_nothing_stale_is_served_after_a_gap_in_the_watch(own, own_etcd, mount):
    a = mount(runner=own)
    a.sh("mkdir d; echo old > d/f; ls -l d")
    a.freeze()
    own_etcd.restart()
    own("mv", "d", "e")
    own.put("d/f", b"longer now")
    own_etcd.ctl("compact", own_etcd.revision())
    a.thaw()
    assert (a / "d/f").read_bytes() == b"longer now"
    assert a.sh("ls; stat -c %s d/f e/f") == "d\ne\n10\n4\n"


def test_mv_with_a_full_local_disk_changes_neither_file(eb, mount, tmp_path):
    def limit_files() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    a = mount(preexec_fn=limit_files)
    content = random_bytes(48 * MIB)  # more than a draft keeps in memory
    (tmp_path / "source").write_bytes(content)
    (a / "target").write_bytes(b"old")
    assert "error writing" in a.sh('mv "$1" target', tmp_path / "source", status=1)
    assert (tmp_path / "source").read_bytes() == content
    assert (a / "target").read_bytes() == eb.get("target") == b"old"
    assert eb.generations("target") == [1]


def test_a_full_namespace_fails_cp(eb, mount, tmp_path):
    eb("ns", "create", "default", "--limit", "2MiB")
    a = mount()
    (a / "f").write_bytes(b"old")
    (tmp_path / "source").write_bytes(random_bytes(12 * MIB))
    assert "No space left" in a.sh('cp "$1" f', tmp_path / "source", status=1)
    assert (a / "f").read_bytes() == b"old"


def test_a_temporary_file_that_was_not_saved_replaces_nothing(eb, mount):
    eb("ns", "create", "default", "--limit", "64KiB")
    a = mount()
    (a / "f").write_bytes(b"old")
    text = random_bytes(100_000).hex()
    (a.path.parent / "text").write_text(text)
    script = 'text=$(cat ../text); echo > temporary; echo "$text" 1<> temporary && mv temporary f'
    assert "Input/output error" in a.sh(script, status=1)
    assert eb.get("f") == b"old"
    assert rescued(eb) == {"temporary": text.encode() + b"\n"}
    a.sh("mv temporary on-purpose")


@pytest.mark.parametrize("damage", ["changed", "missing"])
def test_a_damaged_chunk_gives_an_error_and_never_bytes(eb, etcd, mount, damage):
    eb.put("f", random_bytes(1000))
    (key,) = etcd.keys(eb.prefix + "/default/data/")
    if damage == "missing":
        etcd.delete(key)
    else:
        etcd.put(key, etcd.values(key)[key][:-9] + b"different")
    a = mount()
    with pytest.raises(OSError) as failure:
        (a / "f").read_bytes()
    assert failure.value.errno == errno.EIO
    (a / "f").write_bytes(b"a rewrite needs no old byte")
    assert eb.get("f") == b"a rewrite needs no old byte"
