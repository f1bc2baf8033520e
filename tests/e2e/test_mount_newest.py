"""Readers that never look their file's name up again: `tail -f`, and a bind-mounted file."""

from __future__ import annotations

import errno
import os
import subprocess
from contextlib import contextmanager

import pytest
from support import MIB, PATIENCE, random_bytes, wait_until

pytestmark = pytest.mark.threads


@pytest.mark.parametrize("size", [0, 5, 3 * MIB])
def test_a_reader_at_the_end_gets_what_another_host_appends(a, b, size):
    (a / "log").write_bytes(random_bytes(size))
    with open(b / "log", "rb", buffering=0) as reader:
        assert reader.readall() == random_bytes(size)
        for line in (b"one\n", b"two\n"):
            with open(a / "log", "ab") as writer:
                writer.write(line)
            assert wait_until(lambda: reader.read(100)) == line


def test_tail_follows(a, b):
    (a / "log").write_text("first\n")
    with subprocess.Popen(["timeout", str(PATIENCE), "tail", "-s", "0.1", "-f", b / "log"], stdout=subprocess.PIPE) as tail:
        try:
            assert tail.stdout.readline() == b"first\n"
            with open(a / "log", "a") as writer:
                writer.write("second\n")
            assert tail.stdout.readline() == b"second\n"
        finally:
            tail.terminate()


def test_a_reader_keeps_its_generation_if_a_longer_one_differs(a, b):
    old = random_bytes(MIB)
    (a / "f").write_bytes(old)
    with open(b / "f", "rb", buffering=0) as reader:
        (a / "f").write_bytes(old[:-1] + bytes([old[-1] ^ 1]) + b"more")
        wait_until(lambda: (b / "f").stat().st_size == MIB + 4)
        fresh = subprocess.run(["stat", "-L", "--cached=never", "-c%s", "/dev/stdin"], stdin=reader, capture_output=True, timeout=PATIENCE)
        assert int(fresh.stdout) == MIB
        assert reader.readall() == old
        with open(f"/proc/self/fd/{reader.fileno()}", "rb") as again:
            assert again.read() == old


@contextmanager
def bound(source, target):
    target.touch()
    if subprocess.run(["mount", "--bind", source, target], timeout=PATIENCE).returncode:
        pytest.skip("cannot make a bind mount")
    try:
        yield target
    finally:
        subprocess.run(["umount", "--lazy", target], timeout=PATIENCE, check=True)


def test_each_open_of_a_bind_mounted_file_sees_the_newest(a, b, tmp_path):
    (a / "my state").write_text("first")
    with bound(b / "my state", tmp_path / "inside") as inside:
        for text in ("a longer second", "3rd", "4th"):
            (a / "my state").write_text(text)
            assert inside.read_text() == text
        (a / "new").write_text("renamed over it")
        (a / "new").rename(a / "my state")
        assert inside.read_text() == "renamed over it"
        with open(inside) as older:
            with open(a / "my state", "a") as writer:
                writer.write(", and more")
            assert inside.read_text() == "renamed over it, and more"
            (a / "my state").write_text("saved while a descriptor stays open")
            with pytest.raises(OSError) as error:
                inside.read_text()
            assert error.value.errno == errno.ESTALE
            assert older.read() == "renamed over it, and more"
        assert inside.read_text() == "saved while a descriptor stays open"


def test_the_log_says_that_the_namespace_was_removed(eb, mount):
    eb.put("f", b"x")
    mounted = mount()
    eb("ns", "rm", "default", "--force")
    with pytest.raises(OSError) as error:
        os.stat(mounted.path / "g")
    assert error.value.errno == errno.ESTALE
    assert "namespace default was removed" in mounted.log
