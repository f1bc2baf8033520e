"""On one mount, files behave as on a local disk; and what the mount adds to one."""

from __future__ import annotations

import errno
import json
import os
import random
import stat
import subprocess
import urllib.request
from base64 import b64encode
from pathlib import Path
from typing import Any, Callable

import pytest
from support import KIB, MIB, PATIENCE, require_tool


def error_of(action: Callable[[], Any]) -> int:
    with pytest.raises(OSError) as failure:
        action()
    return failure.value.errno


def test_names_are_any_bytes(a, b):
    names = [b"x" * 255, b"\xff\n\x1b ", "é".encode(), b"-", b"..."]
    for name in names:
        (a / os.fsdecode(name)).write_bytes(name)
    assert sorted(os.listdir(bytes(b.path))) == sorted(names)
    assert all((b / os.fsdecode(name)).read_bytes() == name for name in names)
    assert error_of((a / ("x" * 256)).touch) == errno.ENAMETOOLONG


def test_links_and_special_files_are_entries(a, b):
    a.sh("mkdir d; echo text > d/f; ln -s d/f link; ln -s /nowhere dangling; mkfifo pipe")
    os.mknod(a / "plain")
    assert (b / "link").read_text() == "text\n"
    assert os.readlink(b / "dangling") == "/nowhere"
    assert stat.S_ISFIFO((b / "pipe").stat().st_mode)
    assert (b / "plain").read_bytes() == b""
    assert error_of(lambda: os.link(a / "d/f", a / "hard")) == errno.EPERM


def test_attributes_make_no_generation(eb, a, b):
    (a / "f").write_text("text")
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(a / "f", *owner)
    os.chmod(a / "f", 0o2751)
    os.utime(a / "f", ns=(-1_500_000_001, 7))
    status = (b / "f").stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*owner, 0o2751)
    assert (status.st_atime_ns, status.st_mtime_ns) == (-1_500_000_001, 7)
    assert status.st_ino == (a / "f").stat().st_ino
    assert eb.generations("f") == [1]


def test_user_xattrs(a, b):
    (a / "f").touch()
    os.setxattr(a / "f", "user.one", b"\0\xff")
    os.setxattr(a / "f", "user.two", b"")
    (a / "f").write_text("a save keeps them")
    assert sorted(os.listxattr(b / "f")) == ["user.one", "user.two"]
    assert os.getxattr(b / "f", "user.one") == b"\0\xff"
    assert error_of(lambda: os.setxattr(b / "f", "user.one", b"", os.XATTR_CREATE)) == errno.EEXIST
    os.removexattr(b / "f", "user.one")
    assert error_of(lambda: os.getxattr(a / "f", "user.one")) == errno.ENODATA
    assert error_of(lambda: os.removexattr(a / "f", "user.one")) == errno.ENODATA


def test_fallocate(a, b):
    a.sh("printf abcdef > f; fallocate -l 8 f; fallocate -n -l 99 f; fallocate -p -o 1 -l 2 f")
    assert (b / "f").read_bytes() == b"a\0\0def\0\0"
    assert error_of(lambda: os.truncate(a / "f", 1 << 50)) == errno.EFBIG


def test_an_unlinked_open_file_lives_on_unseen(a, b):
    (a / "f").write_bytes(b"old")
    with open(a / "f", "r+b", buffering=0) as f:
        (a / "f").unlink()
        (a / "f").write_bytes(b"another")
        f.write(b"N")
        os.fsync(f.fileno())
        os.fchmod(f.fileno(), 0o400)
        assert os.pread(f.fileno(), 9, 0) == b"Nld"
        assert os.fstat(f.fileno()).st_nlink == 0
    assert (b / "f").read_bytes() == b"another"


def test_a_read_only_mount(eb, mount):
    eb.put("f", b"one")
    a = mount("--read-only")
    for change in ("touch g", "echo > f", "rm f", "mkdir d", "chmod 0 f", "mv f g"):
        assert "Read-only file system" in a.sh(change, status=1)
    eb.put("f", b"two")
    assert a.sh("flock -s f cat f .history/f/1") == "twoone"


def test_owners_can_be_shown_as_one_user(eb, mount):
    eb.put("f", b"")
    status = os.stat(mount("-o", f"uid={os.geteuid()},gid=4321") / "f")
    assert (status.st_uid, status.st_gid) == (os.geteuid(), 4321)


def test_git(a, b):
    require_tool("git")
    commit = "git add .; git -c user.name=test -c user.email=test@example.org commit -qm"
    a.sh(f"git init -q --template= .; seq 999 > f; {commit} one; echo >> f; {commit} two")
    b.sh("git gc -q")
    assert a.sh("git fsck --strict; git status --short; git log --format=%s") == "two\none\n"


def test_history_is_readable_and_unlisted(a, b):
    a.sh("mkdir d; umask 077; echo one > d/f; echo two > d/f; echo gone > d/g; rm d/g")
    assert os.listdir(b / "d") == ["f"]
    assert b.sh("cd d/.history; ls . f; cat g/1") == ".:\nf\ng\n\nf:\n1\n2\ngone\n"
    assert "< one" in b.sh("diff d/.history/f/1 d/f", status=1)
    assert stat.S_IMODE((b / "d/.history/f/1").stat().st_mode) == 0o400
    for missing in ("f/3", "f/01", "f/+1", "h"):
        assert not (b / "d/.history" / missing).exists()
    for change in ("echo > f/1", "rm f/1", "touch f/new", "mv f h", "chmod 777 f/1"):
        b.sh(f"cd d/.history; {change}", status=1)
    b.sh("cp d/.history/f/1 d/f")
    assert (a / "d/f").read_text() == "one\n"
    a.sh("rm -r d")
    assert (b / ".history/d/f/2").read_text() == "two\n"


def test_history_can_give_up_its_name(mount):
    mount("-o", "nohistory").sh("mkdir .history; echo mine > .history/f")
    assert (mount() / ".history/f").read_text() == "mine\n"


def fetch(etcd, path: str, body: bytes | None = None) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(etcd.members[0].endpoint + path, body, timeout=PATIENCE) as page:
        return page.read().decode()


def calls_so_far(etcd) -> int:
    """Reads and transactions that etcd has served."""
    lines = fetch(etcd, "/metrics").splitlines()
    started = [line for line in lines if line.startswith("grpc_server_started_total")]
    return sum(int(float(line.split()[-1])) for line in started if "etcdserverpb.KV" in line)


def test_replacing_a_small_file_costs_one_read_and_one_transaction(a, etcd):
    (a / "d/e").mkdir(parents=True)
    for path in (a / "f", a / "d/e/f"):
        path.write_bytes(b"first")
        before = calls_so_far(etcd)
        for round in range(100):
            path.write_bytes(b"%4096d" % round)
        assert 200 <= calls_so_far(etcd) - before < 250  # the rest is upkeep


def fill_directory(eb, etcd, path: str, count: int) -> list[str]:
    """Copies one file's entry straight into etcd, as saving each would take minutes."""
    eb.put(f"{path}/model-{path}", b"text")
    entries = etcd.values(eb.prefix + "/default/meta/entry/")
    ((key, entry),) = [item for item in entries.items() if item[0].endswith(f"/model-{path}")]
    names = [f"{number:05}" for number in range(count)]

    def put(name: str) -> dict[str, Any]:
        value = entry[:1] + os.urandom(8) + entry[9:]  # the first field is the inode number
        pair = {"key": f"{key.rpartition('/')[0]}/{name}".encode(), "value": value}
        return {"request_put": {field: b64encode(raw).decode() for field, raw in pair.items()}}

    for first in range(0, count, 128):
        body = json.dumps({"success": [put(name) for name in names[first : first + 128]]})
        fetch(etcd, "/v3/kv/txn", body.encode())
    etcd.delete(key)
    return names


@pytest.mark.parametrize("count", [5000, pytest.param(50000, marks=pytest.mark.large)])
def test_a_long_listing_costs_no_call_per_file(eb, mount, etcd, count):
    names = fill_directory(eb, etcd, "d", count)
    a = mount()
    before = calls_so_far(etcd)
    lines = [line.split() for line in a.sh("ls -l d").splitlines()[1:]]
    assert calls_so_far(etcd) - before < 100
    assert [(line[4], line[-1]) for line in lines] == [("4", name) for name in names]


def test_a_listing_survives_the_removal_of_what_it_has_listed(eb, a, etcd):
    names = fill_directory(eb, etcd, "d", 4500)  # more than one page
    seen = []
    for entry in os.scandir(a / "d"):
        seen.append(entry.name)
        if len(seen) % 128 == 0:
            os.unlink(entry)
    assert seen == names
    left = len(names) - len(names) // 128
    assert len(os.listdir(a / "d")) == len(eb.json("ls", "d")) == left


def test_pages_are_kept_across_opens(eb, a, etcd):
    content = random.Random(1).randbytes(40 * MIB)  # more than the store caches
    eb.put("f", content)
    assert (a / "f").read_bytes() == content
    before = calls_so_far(etcd)
    assert (a / "f").read_bytes() == content
    assert calls_so_far(etcd) - before < 15


def test_statfs_agrees_with_df(eb, a):
    status = os.statvfs(a)
    assert status.f_namemax == 255
    assert abs(status.f_bavail * status.f_frsize - eb.json("df")["available_bytes"]) < 16 * MIB


def test_fio_verifies(a, tmp_path):
    line = [require_tool("fio"), "--name=job", f"--directory={a}", "--rw=randwrite", "--size=6m"]
    line += ["--bsrange=1k-64k", "--verify=crc32c", "--verify_fatal=1", "--fsync=64", "--numjobs=2"]
    subprocess.run(line, cwd=tmp_path, check=True, timeout=PATIENCE, stdout=subprocess.DEVNULL)


class Player:
    """Makes a seeded series of calls in a directory, and tells what each came to."""

    PATHS = ["f", "g", "h", "d", "e", "d/f", "d/g", "d/e", "e/f", "d/e/f"]
    FLAGS = [0, os.O_CREAT, os.O_CREAT | os.O_TRUNC, os.O_CREAT | os.O_EXCL, os.O_APPEND]

    def __init__(self, root: os.PathLike, seed: int) -> None:
        self.root = Path(root)
        self.random = random.Random(seed)
        self.files: list[int] = []

    def path(self) -> Path:
        return self.root / self.random.choice(self.PATHS)

    def number(self) -> int:
        return self.random.randrange(self.random.choice([9, 9 * KIB, 700 * KIB]))

    def content(self) -> bytes:
        return self.random.randbytes(self.number())

    def open(self) -> None:
        access = self.random.choice([os.O_RDWR, os.O_RDWR, os.O_WRONLY, os.O_RDONLY])
        flags = access | self.random.choice(self.FLAGS)
        self.files.append(os.open(self.path(), flags, 0o600))

    def close(self, fd: int) -> None:
        self.files.remove(fd)
        os.close(fd)

    @staticmethod
    def describe(status: os.stat_result) -> tuple[int, int]:
        return status.st_mode, status.st_size if stat.S_ISREG(status.st_mode) else 0

    def step(self) -> tuple[str, Any]:
        actions = {
            "open": self.open,
            "open too": self.open,
            "mkdir": lambda: self.path().mkdir(0o700),
            "rmdir": lambda: self.path().rmdir(),
            "unlink": lambda: self.path().unlink(),
            "rename": lambda: os.rename(self.path(), self.path()),
            "truncate": lambda: os.truncate(self.path(), self.number()),
            "chmod": lambda: self.path().chmod(0o700 | self.random.randrange(0o100)),
            "stat": lambda: self.describe(self.path().stat()),
            "list": lambda: sorted(os.listdir(self.path().parent)),
            "read all": lambda: self.path().read_bytes(),
        }
        if self.files:
            fd, other = self.random.choice(self.files), self.random.choice(self.files)
            actions |= {
                "write": lambda: os.write(fd, self.content()),
                "pwrite": lambda: os.pwrite(fd, self.content(), self.number()),
                "pread": lambda: os.pread(fd, self.number(), self.number()),
                "ftruncate": lambda: os.ftruncate(fd, self.random.choice([0, self.number()])),
                "copy": lambda: self.copy(fd, other),
                "fsync": lambda: os.fsync(fd),
                "fstat": lambda: self.describe(os.fstat(fd)),
                "close": lambda: self.close(fd),
            }
        name = self.random.choice(list(actions))
        try:
            return name, actions[name]()
        except OSError as error:
            return name, errno.errorcode[error.errno]

    def copy(self, source: int, target: int) -> int:
        size, done = self.random.choice([self.number(), 9 * MIB]), 0
        if os.path.sameopenfile(source, target):
            return 0
        while done < size and (more := os.copy_file_range(source, target, size - done, done, done)):
            done += more
        return done

    def finish(self) -> None:
        for fd in list(self.files):
            self.close(fd)


def tree_of(root: os.PathLike) -> dict[Path, tuple[int, bytes | bool]]:
    return {
        path.relative_to(root): (path.stat().st_mode, path.is_file() and path.read_bytes())
        for path in Path(root).rglob("*")
    }


@pytest.mark.threads
@pytest.mark.parametrize("seed", range(int(os.environ.get("MOUNT_TEST_SEEDS", 3))))
def test_random_operations_match_a_local_directory(a, b, tmp_path, seed):
    local = tmp_path / "local"
    local.mkdir()
    model, player = Player(local, seed), Player(a, seed)
    for step in range(1500):
        expected, got = model.step(), player.step()
        same = got == expected
        assert same, f"step {step}: {got!r:.200} instead of {expected!r:.200}\n{a.log}"
        if step % 150 == 149:
            model.finish()
            player.finish()
            same = tree_of(b) == tree_of(local)
            assert same, f"the other mount differs after step {step}\n{a.log}"
