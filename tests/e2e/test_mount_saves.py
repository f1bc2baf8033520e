"""Each way that tools save a file makes one whole generation, and a killed writer makes none."""

from __future__ import annotations

import errno
import mmap
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

import pytest
from support import KIB, MIB, PATIENCE, random_bytes, require_tool, text_bytes, wait_until

PYTHON = f"{sys.executable} -c"
VIM = "vim -u NONE -i NONE -Nes -c 'set backupcopy=%s writebackup backupskip=' "
VIM += '-c "%%d | 0r $1 | wq" f'

# Each gives f the content of the file $1.
SAVES = {
    "cp": 'cp "$1" f',
    "cp -p": 'cp -p "$1" f',
    "mv": 'cp "$1" "$1.copy"; mv "$1.copy" f',
    "install": 'install -m 640 "$1" f',
    "rsync": 'rsync -I "$1" f',
    "sed -i": "sed -i -n -e \"1r $1\" f",
    "tee": 'tee f < "$1" > /dev/null',
    "dd": 'dd if="$1" of=f bs=64k status=none',
    "tar": 'tar -cf "$1.tar" -C "${1%/*}" f; tar -xf "$1.tar"',
    "vim copying": VIM % "yes",
    "vim renaming": VIM % "no",
    "bash >": 'cat "$1" > f',
    "dash >": "dash -c 'cat \"$0\" > f' \"$1\"",
    "brace group": '{ head -c 1000 "$1"; sleep 0.02; tail -c +1001 "$1"; } > f',
    "dash brace group": "dash -c '{ head -c 9 \"$0\"; tail -c +10 \"$0\"; } > f' \"$1\"",
    "parent closes first": f"""{PYTHON} '
import subprocess, sys
with open("f", "wb") as f:
    child = subprocess.Popen(["cat", "-", sys.argv[1]], stdin=subprocess.PIPE, stdout=f)
child.communicate()' "$1" """,
    "mmap": f"""{PYTHON} '
import mmap, sys
new = open(sys.argv[1], "rb").read()
with open("f", "w+b") as f:
    f.truncate(len(new))
    with mmap.mmap(f.fileno(), len(new)) as pages:
        pages[:] = new' "$1" """,
}
TAKES_THE_NAME_AWAY = {"mv", "install", "tar", "vim renaming"}


def version(number: int) -> bytes:
    return text_bytes(600 * KIB + number, seed=number) + b"\n"


@contextmanager
def polling(path: Path) -> Iterator[set[bytes | int]]:
    """Reads the file over and over. Collects each content, and the number of each error."""
    seen: set[bytes | int] = set()
    done = threading.Event()

    def poll() -> None:
        while not done.is_set():
            try:
                seen.add(path.read_bytes())
            except OSError as error:
                seen.add(error.errno)

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("tool", SAVES)
def test_a_save_is_one_whole_generation(eb, a, b, tmp_path, tool):
    if tool.split()[0] in ("rsync", "vim"):
        require_tool(tool.split()[0])
    versions = [version(number) for number in range(3)]
    (a / "f").write_bytes(versions[0])
    with polling(b / "f") as seen:
        for content in versions[1:]:
            (tmp_path / "f").write_bytes(content)
            a.sh(SAVES[tool], tmp_path / "f")
            assert (b / "f").read_bytes() == content
    assert seen <= {*versions, *([errno.ENOENT] if tool in TAKES_THE_NAME_AWAY else [])}
    assert eb.generations("f") == [3, 2, 1]
    assert [(b / f".history/f/{n}").read_bytes() for n in (1, 2, 3)] == versions
    assert os.listdir(b) == ["f"]


def test_a_mapping_that_outlives_its_descriptor_is_saved_when_it_ends(eb, a, b):
    with open(a / "f", "w+b") as f:
        f.truncate(4)
        pages = mmap.mmap(f.fileno(), 4)
    pages[:] = b"late"
    assert not (b / "f").exists()
    pages.close()
    wait_until((b / "f").exists, "the release")
    assert (b / "f").read_bytes() == b"late"
    assert eb.generations("f") == [1]


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_an_append_is_one_generation(eb, a, b, shell):
    a.sh("echo one >> f; { echo two; /bin/echo three; } >> f", shell=shell)
    assert (b / "f").read_text() == "one\ntwo\nthree\n"
    assert eb.generations("f") == [2, 1]


def test_opening_for_writing_commits_nothing(eb, a, etcd):
    eb.put("f", b"content")
    before = etcd.values(eb.prefix + "/default/meta/")
    for flags in (os.O_WRONLY, os.O_RDWR, os.O_WRONLY | os.O_APPEND | os.O_CREAT):
        fd = os.open(a / "f", flags)
        os.fsync(fd)
        os.close(fd)
    assert etcd.values(eb.prefix + "/default/meta/") == before


def test_touch_and_emptying(eb, a, b):
    a.sh("touch new; echo text > full; touch -d @1000000000 full")
    assert (b / "new").read_bytes() == b""
    assert (b / "full").stat().st_mtime == 1000000000
    assert eb.generations("full") == [1]
    a.sh(": > full")
    assert (b / "full").read_bytes() == b""
    os.truncate(a / "full", 3)
    assert (b / "full").read_bytes() == bytes(3)
    assert eb.generations("full") == [3, 2, 1]


def test_attributes_ride_in_the_commit(eb, a, b):
    eb.put("f", b"old")
    with open(a / "f", "wb", buffering=0) as f:
        f.write(b"new")
        os.fchmod(f.fileno(), 0o640)
        os.setxattr(f.fileno(), "user.colour", b"blue")
        os.utime(f.fileno(), ns=(1, 2))
        assert (b / "f").stat().st_mode & 0o777 != 0o640
    status = (b / "f").stat()
    assert (status.st_mode & 0o777, status.st_mtime_ns) == (0o640, 2)
    assert os.getxattr(b / "f", "user.colour") == b"blue"
    assert eb.generations("f") == [2, 1]


def test_a_new_name_is_local_until_its_first_generation(a, b):
    (a / "d").mkdir()
    (a / "d/old").write_text("old")
    with open(a / "d/new", "wb", buffering=0) as f:
        f.write(b"draft")
        assert sorted(os.listdir(a / "d")) == ["new", "old"]
        assert (a / "d/new").read_bytes() == b"draft"
        (a / "d/new").rename(a / "d/old")
        assert os.listdir(a / "d") == os.listdir(b / "d") == ["old"]
        assert (b / "d/old").read_text() == "old"
    assert (b / "d/old").read_text() == "draft"

    (a / "d/old").unlink()
    with open(a / "d/never", "wb", buffering=0) as f:
        f.write(b"draft")
        with pytest.raises(OSError, match="not empty"):
            (a / "d").rmdir()
        (a / "d/never").unlink()
    assert os.listdir(b / "d") == []
    assert os.listdir(b / "d/.history") == ["old"]


def test_of_many_fsyncs_the_state_before_them_stays(eb, a):
    eb("ns", "set", "--keep", 10)
    eb.put("f", b"before")
    with open(a / "f", "r+b", buffering=0) as f:
        for number in range(20):
            f.write(b"%d" % number)
            os.fsync(f.fileno())
    assert eb.generations("f") == [21, 20, 19, 1]


def start_writer(script: str, target: Path, shell: str = "bash") -> subprocess.Popen[bytes]:
    """Returns once the script has put some of its input into the target."""
    writer = subprocess.Popen(
        [shell, "-c", script, target], stdin=subprocess.PIPE, bufsize=0, start_new_session=True
    )
    writer.stdin.write(b"partial")

    def has_written() -> bool:
        try:
            return target.read_bytes().endswith(b"partial")
        except FileNotFoundError:
            return False

    wait_until(has_written, script)
    return writer


def end_writer(writer: subprocess.Popen[bytes], number: int) -> None:
    with writer:
        os.killpg(writer.pid, number)
        writer.wait(PATIENCE)


def test_a_killed_writer_leaves_the_old_generation_200_times(eb, a, b):
    writers = [
        ("bash", 'exec cp /dev/stdin "$0"'),
        ("bash", 'exec cat > "$0"'),
        ("dash", 'trap : TERM HUP; cat > "$0"'),
        ("bash", 'exec tee "$0" > /dev/null'),
    ]
    signals = [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP]
    (a / "f").write_bytes(b"old")
    for round in range(200):
        shell, script = writers[round % len(writers)]
        end_writer(start_writer(script, a / "f", shell), signals[round % len(signals)])
        wait_until(lambda: (a / "f").read_bytes() == b"old", "the draft to be dropped")
        assert (b / "f").read_bytes() == b"old"
    assert eb.generations("f") == [1]
    assert a.log.count("its writer was killed") == 200


def test_a_killed_writer_of_a_new_file_leaves_no_name(a, b):
    end_writer(start_writer('exec cat > "$0"', a / "f"), signal.SIGKILL)
    assert os.listdir(a) == os.listdir(b) == []


def test_a_killed_appender_is_published(a, b):
    (a / "f").write_bytes(b"old ")
    end_writer(start_writer('exec cat >> "$0"', a / "f"), signal.SIGKILL)
    assert (b / "f").read_bytes() == b"old partial"


def test_partial_files_can_be_asked_for(eb, mount):
    a = mount("-o", "publish_partial")
    (a / "f").write_bytes(b"old")
    end_writer(start_writer('exec cat > "$0"', a / "f"), signal.SIGKILL)
    assert eb.get("f") == b"partial"


def test_a_target_that_was_unlinked_for_a_killed_writer_comes_back(eb, a, b):
    (a / "f").write_bytes(b"old")
    end_writer(start_writer('exec install /dev/stdin "$0"', a / "f"), signal.SIGKILL)
    assert (a / "f").read_bytes() == (b / "f").read_bytes() == b"old"
    assert eb.generations("f") == [1]


@pytest.mark.threads
def test_big_files_pass_through_and_a_copy_sends_no_chunk(eb, a, b, etcd, tmp_path):
    content = random_bytes(5 * MIB) + text_bytes(7 * MIB)
    (tmp_path / "source").write_bytes(content)
    a.sh('cp "$1" f', tmp_path / "source")
    before = etcd.keys(eb.prefix + "/default/data/")
    a.sh("cp f copy")
    b.sh('cp copy "$1"', tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == content
    assert etcd.keys(eb.prefix + "/default/data/") == before
