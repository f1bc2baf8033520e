"""The format page's recipe recovers a file with standard tools alone."""

import re
import shutil
import subprocess

import pytest
from support import MIB, PATIENCE, REPOSITORY, random_bytes, require_tool, text_bytes


@pytest.fixture
def recover(eb, tmp_path):
    for tool in ("etcdctl", "jq", "protoc", "zstd"):
        require_tool(tool)
    page = (REPOSITORY / "docs" / "format.md").read_text()
    (tmp_path / "recover.sh").write_text(re.search(r"```bash\n(.*?)```", page, re.S)[1])
    shutil.copy(REPOSITORY / "proto" / "store.proto", tmp_path)

    def run(path):
        line = ["bash", "recover.sh", f"{eb.prefix}/default", path]
        return subprocess.run(line, cwd=tmp_path, env=eb.env, capture_output=True, timeout=PATIENCE)

    return run


def test_a_patched_chunk_in_a_patched_manifest(eb, recover):
    content = bytearray(text_bytes(24 * MIB))
    eb.put("prod/eu west/state", content)
    content[5 * MIB : 5 * MIB] = b"an edit"
    eb.put("prod/eu west/state", content)
    assert eb.json("stat", "prod/eu west/state")["patched_chunks"] > 0
    done = recover("prod/eu west/state")
    assert (done.returncode, done.stdout == content) == (0, True), done.stderr


def test_nested_manifests(eb, recover):
    eb("ns", "create", "default", "--codec", "gzip")
    content = text_bytes(24 * MIB)
    eb.put("f", content)
    assert eb.json("stat", "f")["chunks"] > 64
    done = recover("f")
    assert (done.returncode, done.stdout == content) == (0, True), done.stderr


@pytest.mark.parametrize("size", [0, 10, MIB])
def test_the_gzip_codec(eb, recover, size):
    eb("ns", "create", "default", "--codec", "gzip")
    eb.put("f", random_bytes(size))
    done = recover("f")
    assert (done.returncode, done.stdout == random_bytes(size)) == (0, True), done.stderr


def test_a_missing_file_and_a_wrong_chunk_fail(eb, etcd, recover):
    eb.put("f", b"one")
    eb.put("g", b"two")
    assert recover("none").returncode != 0
    (first, one), (second, two) = etcd.values(f"{eb.prefix}/default/data/").items()
    etcd.put(first, two)
    etcd.put(second, one)
    done = recover("f")
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"damaged" in done.stderr
