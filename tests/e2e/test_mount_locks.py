"""Locks exclude across mounts, and a commit cannot outlive its lock."""

from __future__ import annotations

import errno
import fcntl
import mmap
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import PATIENCE, require_tool, wait_until

pytestmark = pytest.mark.threads

FLOCK_STRUCT = "hhqqi4x"


def set_range(fd: int, command: int, kind: int, start: int = 0, size: int = 0) -> tuple:
    asked = struct.pack(FLOCK_STRUCT, kind, os.SEEK_SET, start, size, 0)
    return struct.unpack(FLOCK_STRUCT, fcntl.fcntl(fd, command, asked))


def lock(kind: str, fd: int, how: int) -> None:
    """`how` is as for flock."""
    if kind != "ofd":
        return {"flock": fcntl.flock, "fcntl": fcntl.lockf}[kind](fd, how)
    kinds = {fcntl.LOCK_SH: fcntl.F_RDLCK, fcntl.LOCK_EX: fcntl.F_WRLCK}
    command = fcntl.F_OFD_SETLK if how & fcntl.LOCK_NB else fcntl.F_OFD_SETLKW
    set_range(fd, command, kinds.get(how & ~fcntl.LOCK_NB, fcntl.F_UNLCK))


def granted(kind: str, fd: int, how: int = fcntl.LOCK_EX) -> bool:
    try:
        lock(kind, fd, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@pytest.fixture
def opened(mount):
    """opened(path) gives an unbuffered file, which is closed before the mounts stop."""

    def close(file) -> None:
        try:
            file.close()
        except OSError:
            pass

    with ExitStack() as files:

        def open_file(path: Path):
            file = open(os.open(path, os.O_RDWR | os.O_CREAT), "r+b", buffering=0)
            files.callback(close, file)
            return file

        yield open_file


@pytest.mark.parametrize("kind", ["fcntl", "ofd", "flock"])
def test_a_lock_excludes_the_other_mount_until_its_close(eb, a, b, opened, kind):
    here, there = opened(a / "f"), opened(b / "f")
    assert granted(kind, here, fcntl.LOCK_SH) and granted(kind, there, fcntl.LOCK_SH)
    assert not granted(kind, here)
    lock(kind, there, fcntl.LOCK_UN)
    assert granted(kind, here)
    assert not granted(kind, there, fcntl.LOCK_SH)
    here.write(b"under the lock")
    here.close()
    wait_until(lambda: granted(kind, there), "the lock")
    assert there.read() == b"under the lock"
    there.close()
    wait_until(lambda: eb.json("locks") == [], "no lock to be left")


def test_ranges_split_and_are_reported(a, b, opened):
    here, there = opened(a / "f"), opened(b / "f")
    set_range(here, fcntl.F_SETLK, fcntl.F_WRLCK, 10, 30)
    set_range(here, fcntl.F_SETLK, fcntl.F_UNLCK, 20, 10)
    set_range(there, fcntl.F_SETLK, fcntl.F_WRLCK, 20, 10)
    with pytest.raises(BlockingIOError):
        set_range(there, fcntl.F_SETLK, fcntl.F_RDLCK, 29, 2)
    found = set_range(there, fcntl.F_GETLK, fcntl.F_RDLCK, 25, 0)
    assert found == (fcntl.F_WRLCK, os.SEEK_SET, 30, 10, os.getpid())
    assert set_range(there, fcntl.F_GETLK, fcntl.F_WRLCK, 40, 0)[0] == fcntl.F_UNLCK
    assert granted("flock", there)


def test_a_granted_lock_refreshes_the_handle(a, b, opened):
    (a / "f").write_bytes(b"start")
    here = opened(a / "f")
    for content in (b"longer " * 2000, b"short", b"equal"):
        here.read()
        (b / "f").write_bytes(content)
        fcntl.lockf(here, fcntl.LOCK_EX)
        assert os.pread(here.fileno(), 99999, 0) == content
        assert here.seek(0, os.SEEK_END) == len(content)
        fcntl.lockf(here, fcntl.LOCK_UN)


COUNT = """
import fcntl, os, sys
lock = getattr(fcntl, sys.argv[2])
fd = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
for _ in range(50):
    lock(fd, fcntl.LOCK_EX)
    count = int(os.pread(fd, 99, 0) or 0)
    os.pwrite(fd, b"%d" % (count + 1), 0)
    lock(fd, fcntl.LOCK_UN)
os.close(fd)
"""


def run_together(lines: list[list]) -> None:
    for process in [subprocess.Popen(line) for line in lines]:
        assert process.wait(2 * PATIENCE) == 0


@pytest.mark.parametrize("function", ["lockf", "flock"])
def test_four_processes_count_to_200(a, b, function):
    run_together([[sys.executable, "-c", COUNT, host / "n", function] for host in (a, b, a, b)])
    assert (a / "n").read_text() == "200"


def test_an_unlock_saves_what_was_stored_through_a_mapping(a, b, opened):
    (a / "n").write_bytes(b"\0")
    files = [opened(a / "n"), opened(b / "n")]
    with mmap.mmap(files[0].fileno(), 1) as here, mmap.mmap(files[1].fileno(), 1) as there:
        for count, (file, mapping) in enumerate(zip(files * 3, [here, there] * 3)):
            fcntl.flock(file, fcntl.LOCK_EX)
            assert mapping[0] == count
            mapping[0] += 1
            fcntl.flock(file, fcntl.LOCK_UN)


def test_sqlite_counts_to_200(a, b):
    sqlite = require_tool("sqlite3")
    a.sh("sqlite3 db 'create table t(n); insert into t values (0)'")
    updates = [f".timeout {int(PATIENCE * 1000)}", *["update t set n = n + 1"] * 50]
    run_together([[sqlite, host / "db", *updates] for host in (a, b, a, b)])
    assert b.sh("sqlite3 db 'select n from t; pragma integrity_check'") == "200\nok\n"


def test_100_waiters_do_not_stall_the_mount(a, b, opened):
    holder = opened(a / "f")
    fcntl.flock(holder, fcntl.LOCK_EX)
    served = []

    def wait_for_lock(file) -> None:
        fcntl.flock(file, fcntl.LOCK_EX)
        served.append(file)
        fcntl.flock(file, fcntl.LOCK_UN)

    waiters = [threading.Thread(target=wait_for_lock, args=[opened(b / "f")]) for _ in range(100)]
    for waiter in waiters:
        waiter.start()
    assert b.sh("echo alive > other; cat other") == "alive\n"
    assert not served
    fcntl.flock(holder, fcntl.LOCK_UN)
    for waiter in waiters:
        waiter.join(PATIENCE)
    assert len(served) == 100


def test_a_waiter_can_be_interrupted(eb, a, b, opened):
    (a / "f").touch()
    fcntl.flock(opened(a / "f"), fcntl.LOCK_EX)
    b.sh("flock --timeout 0.3 --conflict-exit-code 7 f true", status=7)
    b.sh("timeout --foreground -s KILL 0.3 flock f true", status=128 + signal.SIGKILL)
    assert len(eb.json("locks")) == 1


def test_a_killed_mounts_locks_free_themselves(eb, a, b, opened):
    fcntl.lockf(opened(a / "f"), fcntl.LOCK_EX)
    there = opened(b / "f")
    a.kill()
    assert not granted("fcntl", there)
    wait_until(lambda: granted("fcntl", there), "the lease to end", timeout=30)


def test_a_mount_paused_past_its_lease_cannot_commit(eb, mount, b, opened):
    a = mount("--lease", "2s")
    (a / "f").write_text("0")
    here, there = opened(a / "f"), opened(b / "f")
    fcntl.lockf(here, fcntl.LOCK_EX)
    here.write(b"1")
    a.freeze()
    fcntl.lockf(there, fcntl.LOCK_EX)
    a.thaw()
    for attempt in (lambda: os.fsync(here.fileno()), lambda: fcntl.lockf(here, fcntl.LOCK_UN)):
        with pytest.raises(OSError) as failure:
            attempt()
        assert failure.value.errno == errno.ENOLCK
    assert eb.get("f") == b"0"


def test_locks_are_listed_respected_by_commands_and_broken_by_id(eb, a, opened):
    (a / "f").write_text("old")
    here = opened(a / "f")
    fcntl.lockf(here, fcntl.LOCK_EX)
    (listed,) = eb.json("locks")
    assert (listed["path"], listed["pid"]) == ("f", os.getpid())
    assert listed["host"] == socket.gethostname()
    assert listed["process"] == Path("/proc/self/comm").read_text().strip()
    eb.fails(4, "put", "-", "f", input=b"new")
    eb.fails(4, "rm", "f")
    eb.fails(3, "unlock", "f", "0" * len(listed["id"]))
    assert len(eb.json("locks")) == 1

    eb("unlock", "f", listed["id"])
    here.write(b"NEW")
    with pytest.raises(OSError, match="No locks"):
        fcntl.lockf(here, fcntl.LOCK_UN)
    assert eb.get("f") == b"old"


@pytest.mark.parametrize("save", ["sed -i s/^/late/ f", "mv f f~", "install /dev/null f", "rm f"])
def test_no_way_of_saving_outlives_a_lock(eb, a, opened, save):
    (a / "f").write_text("old")
    fcntl.flock(opened(a / "f"), fcntl.LOCK_EX)
    a.sh("sed -i s/old/held/ f")
    eb("unlock", "f", eb.json("locks")[0]["id"])
    eb.put("f", b"another's")
    assert "No locks" in a.sh(f"({save}) || echo failed")
    assert eb.get("f") == b"another's"


# Each runs the script `late` under a lock on s.lock. The last leaves it to an orphan.
HOLDERS = [
    "flock s.lock sh ../late",
    "flock --shared s.lock sh ../late",
    "exec 9> s.lock; flock 9; sh ../late",
    "exec 3<&0; flock s.lock sh -c 'sh ../late <&3 &'",
]


@pytest.mark.parametrize(
    "holder, change",
    [(holder, "cp ../new s") for holder in HOLDERS]
    + [(HOLDERS[0], change) for change in ("mv other s", "rm s", "truncate -s 1 s")],
)
def test_a_lost_lock_fails_its_holders_changes_to_other_files(eb, a, holder, change):
    a.sh("echo old > s; echo other > other; echo late > ../new; touch s.lock")
    (a.path.parent / "late").write_text(f"cp ../new held; echo ready; read go; {change} 2>&1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-c", holder], cwd=a, **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        eb("unlock", "s.lock", eb.json("locks")[0]["id"])
        if holder == HOLDERS[-1]:
            process.wait(PATIENCE)
        else:
            a.sh("echo fine > bystander")
            assert eb.get("bystander") == b"fine\n"
        eb.put("s", b"successor")
        assert "No locks" in process.communicate("go\n", timeout=PATIENCE)[0]
    assert (eb.get("held"), eb.get("s")) == (b"late\n", b"successor")
    if change.startswith("cp"):
        (draft,) = [each for each in eb.json("recover", "ls") if each["path"] == "s"]
        assert eb("recover", "get", draft["id"]).stdout == b"late\n"


def test_an_expired_lock_fails_its_holders_saves_until_it_is_closed(eb, mount, b, opened):
    a = mount("--lease", "2s")
    (a / "s.lock").touch()
    held = opened(a / "s.lock")
    fcntl.flock(held, fcntl.LOCK_EX)
    successor = opened(b / "s.lock")
    a.freeze()  # start no child meanwhile: it would wait to close its copy of `held`
    fcntl.flock(successor, fcntl.LOCK_EX)
    a.thaw()
    (b / "s").write_text("successor\n")
    with pytest.raises(OSError, match="No locks"):
        (a / "s").write_text("late")
    assert eb.get("s") == b"successor\n"
    held.close()
    wait_until(lambda: a.sh("echo again | tee s", status=None) == "again\n", "the release")


@pytest.mark.parametrize("broken", [0, 139])
def test_every_one_of_many_locks_counts(eb, a, opened, broken):
    (a / "f").write_text("old")
    files = [opened(a / "f") for _ in range(140)]
    ids = []
    for start, file in enumerate(files):
        set_range(file, fcntl.F_OFD_SETLK, fcntl.F_WRLCK, start, 1)
        if start in (broken - 1, broken):
            ids.append({each["id"] for each in eb.json("locks")})

    def save(name: str, content: bytes) -> None:
        file = opened(a / name)
        file.write(content)
        os.fsync(file.fileno())

    save("f", b"held")
    save("g", b"held")
    (lost,) = ids[0] if broken == 0 else ids[1] - ids[0]
    eb("unlock", "f", lost)
    for name in ("f", "g"):
        with pytest.raises(OSError, match="No locks"):
            save(name, b"late")
        assert eb.get(name) == b"held"


def test_a_holders_own_unlocks_fail_none_of_its_saves(a, opened):
    file, done = opened(a / "lock"), threading.Event()

    def churn() -> None:
        while not done.is_set():
            fcntl.flock(file, fcntl.LOCK_EX)
            fcntl.flock(file, fcntl.LOCK_UN)

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for number in range(40):
            (a / "f").write_text(str(number))
    finally:
        done.set()
        thread.join(PATIENCE)
    assert (a / "f").read_text() == "39"


def test_a_name_is_free_once_its_lock_has_been_renamed_away(eb, a, opened):
    (a / "f").write_text("old")
    fcntl.flock(opened(a / "f"), fcntl.LOCK_EX)
    a.sh("sed -i s/old/held/ f; mv f g; echo new > f; sed -i s/new/newer/ f")
    assert (eb.get("f"), eb.get("g")) == (b"newer\n", b"held")


@pytest.mark.parametrize("published", [True, False])
def test_a_rename_takes_the_lock_along(eb, a, b, opened, published):
    if published:
        (a / "f").touch()
    here = opened(a / "f")
    fcntl.flock(here, fcntl.LOCK_EX)
    (a / "f").rename(a / "g")
    assert not granted("flock", opened(b / "g"))
    assert granted("flock", opened(b / "f"))
    here.write(b"moved")
    fcntl.flock(here, fcntl.LOCK_UN)
    assert eb.get("g") == b"moved"


def test_a_writer_carries_on_after_a_rename_has_saved_its_file(eb, a):
    a.sh("echo earlier > f; rm f")  # so that the commit's number is not the expected one
    with open(a / "f", "a+b", buffering=0) as f:
        fcntl.flock(f, fcntl.LOCK_EX)
        f.write(b"before ")
        (a / "f").rename(a / "g")
        f.write(b"after")
    assert eb.get("g") == b"before after"


def test_the_next_holder_sees_the_old_file_after_a_killed_rewrite(a, opened):
    (a / "f").write_text("old")
    here = opened(a / "f")
    script = "import fcntl, os; f = os.open('f', os.O_RDWR); fcntl.lockf(f, fcntl.LOCK_EX); "
    a.sh(f'exec {sys.executable} -c "{script} os.ftruncate(f, 0); os.abort()"', status=None)
    fcntl.lockf(here, fcntl.LOCK_EX)
    assert here.read() == b"old"
    here.write(b" and new")
    here.close()
    assert (a / "f").read_text() == "old and new"
