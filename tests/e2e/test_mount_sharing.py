"""Two hosts at once: fresh opens, stable readers, and races."""

from __future__ import annotations

import ctypes
import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

import pytest
from support import MIB, random_bytes, wait_until

pytestmark = pytest.mark.threads

AT_FDCWD = -100
RENAME_NOREPLACE = 1
RENAME_EXCHANGE = 2


def rename2(source: Path, target: Path, flags: int) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(AT_FDCWD, bytes(source), AT_FDCWD, bytes(target), flags) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def race(*runners: Callable[[], object]) -> list[int]:
    """Runs them at once, and returns the errno of each, or 0."""
    line = threading.Barrier(len(runners))

    def run(runner: Callable[[], object]) -> int:
        line.wait()
        try:
            runner()
        except OSError as error:
            return error.errno
        return 0

    with ThreadPoolExecutor(len(runners)) as pool:
        return list(pool.map(run, runners))


@pytest.mark.each_etcd
def test_an_open_sees_every_earlier_change(a, b):
    (a / "d").mkdir()
    for round in range(60):
        if round % 2:
            os.listdir(b / "d")  # which lets b answer from memory
        if round % 5 == 0:
            assert not (b / "d/f").exists()
        (a / "d/f").write_text("x" * (round % 7) + str(round))
        assert (b / "d/f").read_text() == "x" * (round % 7) + str(round)
        if round % 5 == 4:
            (a / "d/f").unlink()
            with pytest.raises(FileNotFoundError):
                (b / "d/f").read_text()


def test_an_open_does_not_follow_a_file_that_was_just_renamed_away(a, b):
    for round in range(20):
        (a / "log").write_text(f"old {round}")
        os.listdir(b)  # which lets b's kernel keep the name for a moment
        (a / "log").rename(a / "rotated")
        (b / "log").write_text("new")
        assert [(a / name).read_text() for name in ("rotated", "log")] == [f"old {round}", "new"]


def test_a_path_through_a_swapped_directory_or_link_is_fresh(a, b):
    a.sh("mkdir -p live/tls v0; echo 0 > live/tls/key; echo 0 > v0/key; ln -s v0 link")
    for round in range(1, 25):
        assert (b / "live/tls/key").read_text() == (b / "link/key").read_text()
        a.sh("mkdir -p next/tls v$1; echo $1 | tee next/tls/key next/only$1 > v$1/key", round)
        rename2(a / "next", a / "live", RENAME_EXCHANGE)
        if round % 2:
            (a / "next/tls/key").unlink()
        name = "tls/key" if round % 3 else f"only{round}"
        assert (b / "live" / name).read_text() == f"{round}\n"
        (a / "new-link").symlink_to(f"v{round}")
        (a / "new-link").rename(a / "link")
        assert (b / "link/key").read_text() == f"{round}\n"
        a.sh("rm -r next")


def test_a_removal_or_rename_through_a_swapped_directory_is_fresh(a, b):
    a.sh("mkdir live next")
    for round in range(12):
        a.sh("touch live/f next/f")
        os.listdir(b / "live")
        rename2(a / "next", a / "live", RENAME_EXCHANGE)
        if round % 2:
            (b / "live/f").unlink()
        else:
            (b / "live/f").rename(b / f"live/moved{round}")
        assert "f" in os.listdir(a / "next") and "f" not in os.listdir(a / "live")


def test_a_certificate_and_its_key_change_together(a, b):
    a.sh("mkdir live next; echo 0 | tee live/cert > live/key; echo 1 | tee next/cert > next/key")

    def swap() -> None:
        for _ in range(100):
            rename2(a / "next", a / "live", RENAME_EXCHANGE)

    def read() -> None:
        for _ in range(100):
            assert (b / "live/cert").read_text() in ("0\n", "1\n")
            folder = os.open(b / "live", os.O_RDONLY)
            pair = [os.open(name, os.O_RDONLY, dir_fd=folder) for name in ("cert", "key")]
            assert os.read(pair[0], 9) == os.read(pair[1], 9)
            for fd in (folder, *pair):
                os.close(fd)

    assert race(swap, read) == [0, 0]


def test_opens_survive_a_storm_of_saves(a, b):
    (a / "f").write_bytes(b"0" * 100)

    def save() -> None:
        for round in range(150):
            (a / "f").write_bytes(b"%d" % (round % 10) * (100 + round % 10))

    def read(listing: bool) -> None:
        for _ in range(150):
            if listing:
                os.listdir(b)
            content = (b / "f").read_bytes()
            assert content == content[:1] * (100 + int(content[:1]))

    assert race(save, lambda: read(False), lambda: read(True)) == [0, 0, 0]


def test_a_reader_keeps_its_generation(eb, a, b):
    eb("ns", "set", "default", "--keep", "1")
    content = random_bytes(48 * MIB)  # more than is read ahead or cached
    (a / "f").write_bytes(content)
    with open(b / "f", "rb", buffering=0) as reader:
        start = reader.read(100)
        (a / "f").write_bytes(b"new")
        assert (b / "f").read_bytes() == b"new"
        (a / "f").unlink()
        eb("rm", "--purge", "f")
        eb("gc")
        assert os.fstat(reader.fileno()).st_size == len(content)
        assert start + reader.readall() == content


def test_truncating_opens_replace_each_other_and_both_are_kept(a, b):
    for name in ("old", "new"):
        (a / "old").touch()
        with open(a / name, "w") as late:
            late.write("from a")
            (b / name).write_text("from b")
        assert (b / name).read_text() == "from a"
        kept = sorted((b / ".history" / name).iterdir())
        assert [path.read_text() for path in kept[-2:]] == ["from b", "from a"]


def test_appends_are_replayed(a, b):
    with open(a / "log", "a+b", buffering=0) as late:
        late.write(b"a1 ")
        b.sh("printf 'b1 ' >> log")
        os.fsync(late.fileno())
        assert os.pread(late.fileno(), 99, 0) == b"b1 a1 "
        late.write(b"a2 ")
        b.sh("printf 'b2 ' >> log")
    assert (a / "log").read_bytes() == (b / "log").read_bytes() == b"b1 a1 b2 a2 "

    script = "for i in $(seq 20); do echo $1$i >> many; done"
    assert race(lambda: a.sh(script, "a"), lambda: b.sh(script, "b")) == [0, 0]
    lines = [f"{host}{number}" for host in "ab" for number in range(1, 21)]
    assert sorted((a / "many").read_text().split()) == sorted(lines)


@pytest.mark.parametrize("other", ["echo newer > f", "rm f"])
def test_an_edit_that_lost_a_race_fails_and_is_rescued(eb, a, b, other):
    (a / "f").write_text("old text")
    fd = os.open(a / "f", os.O_RDWR)
    os.write(fd, b"NEW")
    b.sh(other)
    for attempt in (lambda: os.fsync(fd), lambda: os.write(fd, b"x"), lambda: os.close(fd)):
        with pytest.raises(OSError) as failure:
            attempt()
        assert failure.value.errno == errno.ESTALE
    assert a.sh("cat f 2> /dev/null || true") == ("newer\n" if "echo" in other else "")
    (rescued,) = eb.json("recover", "ls")
    assert eb("recover", "get", rescued["id"]).stdout == b"NEW text"


def test_a_handle_follows_a_rename_by_another_host(a, b):
    (a / "f").write_text("old text")
    with open(a / "f", "r+b", buffering=0) as f:
        f.write(b"NEW")
        (b / "f").rename(b / "g")
        wait_until(lambda: (a / "g").read_text() == "NEW text", "a to see the rename")
    assert os.listdir(b) == ["g"]
    assert (b / "g").read_text() == "NEW text"


def test_an_exclusive_create_and_mkdir_have_one_winner(a, b):
    def create(path: Path) -> None:
        with open(path, "x") as f:
            f.write(str(path))

    for round in range(20):
        paths = [a / f"f{round}", b / f"f{round}"]
        results = race(*(lambda path=path: create(path) for path in paths))
        assert sorted(results) == [0, errno.EEXIST]
        assert paths[0].read_text() == str(paths[results.index(0)])
        assert sorted(race((a / f"d{round}").mkdir, (b / f"d{round}").mkdir)) == [0, errno.EEXIST]

    with open(a / "claimed", "x"):
        assert not (b / "claimed").exists()
        assert race(lambda: create(b / "claimed")) == [errno.EEXIST]


def test_two_hosts_may_touch_one_new_file(a, b):
    with open(a / "f", "a"):
        (b / "f").write_text("kept")
    assert (a / "f").read_text() == "kept"


def test_crossed_directory_renames_make_no_cycle(eb, a, b):
    for round in range(15):
        a.sh("mkdir -p $1/x $1/y", round)
        results = race(
            lambda: (a / f"{round}/x").rename(a / f"{round}/y/x"),
            lambda: (b / f"{round}/y").rename(b / f"{round}/x/y"),
        )
        assert results.count(0) == 1
        winner = "y/x" if results[0] == 0 else "x/y"
        assert eb.json("ls", f"{round}/{winner}") == []
        assert os.listdir(b / str(round)) == [winner[0]]


def test_rename_can_refuse_to_replace(a, b):
    a.sh("echo 1 > one; echo 2 > two")
    assert race(lambda: rename2(b / "one", b / "two", RENAME_NOREPLACE)) == [errno.EEXIST]
    rename2(b / "one", b / "three", RENAME_NOREPLACE)
    rename2(b / "two", b / "three", RENAME_EXCHANGE)
    assert a.sh("cat two three") == "1\n2\n"
