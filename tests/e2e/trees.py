"""Local directory trees as dictionaries: bytes for a file, text for a link, None for a directory."""

import os
import shutil
import stat
import subprocess
from pathlib import Path


def make_tree(top: Path, tree: dict) -> Path:
    shutil.rmtree(top, ignore_errors=True)
    top.mkdir()
    for name, content in tree.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (top / name).mkdir()
        elif isinstance(content, str):
            (top / name).symlink_to(content)
        else:
            (top / name).write_bytes(content)
    return top


def read_tree(top: Path) -> dict:
    """A directory is listed only if it is empty."""
    tree = {}
    for path in top.rglob("*"):
        name = str(path.relative_to(top))
        if path.is_symlink():
            tree[name] = os.readlink(path)
        elif path.is_file():
            tree[name] = path.read_bytes()
        elif not any(path.iterdir()):
            tree[name] = None
    return tree


def mode_of(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


def publish(eb, tree: dict, *words, path="b", **options):
    return eb("put", "-r", make_tree(eb.cwd / "source", tree), path, *words, **options)


def fetch(eb, *words, path="b") -> dict:
    shutil.rmtree(eb.cwd / "fetched", ignore_errors=True)
    eb("get", "-r", path, "fetched", *words)
    return read_tree(eb.cwd / "fetched")


def numbered(version: int, count: int) -> dict:
    """Every file says which version it is of, and each version has a name of its own."""
    return {f"d{n % 3}/f{n}": b"%d %d" % (version, n) for n in range(count)} | {f"only-{version}": b""}


def kill_halfway(eb, etcd, *words) -> str:
    """Kills a command once it has committed a change in steps. Returns the key that says so."""
    key = f"{eb.prefix}/default/meta/publication"
    watch = [*etcd.ctl_line(), "watch", "--rev", str(etcd.revision() + 1), key]
    with subprocess.Popen(watch, stdout=subprocess.PIPE) as watcher:
        process = eb.start(*words)
        watcher.stdout.readline()
        process.kill()
        watcher.kill()
    process.wait()
    assert etcd.keys(key)
    return key
