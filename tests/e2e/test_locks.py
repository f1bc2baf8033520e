"""locks and unlock, and what a lock means to the other commands."""

import contextlib
import fcntl
import os
import socket

import pytest


@pytest.fixture
def locked(eb, mount):
    """dir/f, with bytes 10 to 14 locked by this process."""
    eb.put("dir/f", b"old")
    descriptor = os.open(mount() / "dir/f", os.O_RDWR)
    fcntl.lockf(descriptor, fcntl.LOCK_EX, 5, 10)
    yield
    with contextlib.suppress(OSError):  # closing reports a lock that was broken
        os.close(descriptor)


def test_locks_shows_the_holder(eb, locked):
    eb.put("free", b"")
    (lock,) = eb.json("locks", "dir/f")
    assert (lock["path"], lock["host"], lock["pid"]) == ("dir/f", socket.gethostname(), os.getpid())
    assert lock["ranges"] == [{"first": 10, "last": 14, "exclusive": True}]
    headings, row = (line.split() for line in eb("locks").text.splitlines())
    assert headings == ["PATH", "ID", "KIND", "MODE", "HOST", "PROCESS", "AGE"]
    assert row[:5] == ["dir/f", lock["id"], "fcntl", "exclusive", lock["host"]]
    assert row[5] == f"{lock['process']}[{os.getpid()}]"
    assert eb.json("locks", "free") == []


@pytest.mark.each_etcd
def test_every_write_exits_4_until_the_right_lock_is_broken(eb, locked):
    eb.put("other", b"")
    for line in (
        "put - dir/f",
        "rm dir/f",
        "rm --purge dir/f",
        "rm -r dir",
        "mv dir/f g",
        "mv dir/f new/g",
        "mv other dir/f",
        "rollback dir/f 1",
    ):
        assert "locked" in eb.fails(4, *line.split())
    assert eb("ls", "-R").text.split() == ["dir", "dir/f", "other"]
    assert eb.get("dir/f") == b"old"

    (lock,) = eb.json("locks")
    eb.fails(3, "unlock", "dir/f", lock["id"][:-1])
    eb.fails(3, "unlock", "other", lock["id"])
    eb.fails(4, "put", "-", "dir/f")
    eb("unlock", "dir/f", lock["id"])
    assert eb("locks").stdout == b""
    eb.put("dir/f", b"new")
