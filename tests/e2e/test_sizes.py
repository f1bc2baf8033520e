"""Files at every limit, on an etcd with no flag changed."""

import gzip
import hashlib
import random
import subprocess
import time

import pytest
from support import GIB, KIB, MIB, PATIENCE, random_bytes, text_bytes

LONGEST_NAME = "n" * 255
LONGEST_NAMESPACE = "s" * 63

# The least, usual and greatest chunk; etcd's limits on a request and a message; gRPC's on a reply.
LIMITS = [128 * KIB, 256 * KIB, MIB, 1536 * KIB, 2 * MIB, 4 * MIB]


def stored(eb, etcd, namespace="default"):
    return list(etcd.values(f"{eb.prefix}/{namespace}/data/").values())


@pytest.mark.parametrize("limit", [1, *LIMITS])
@pytest.mark.each_etcd
def test_sizes_around_each_limit(eb, tmp_path, limit):
    eb = eb.with_env(ETCDBLOB_NAMESPACE=LONGEST_NAMESPACE)
    for size in (limit - 1, limit, limit + 1):
        # Zeros are never cut before the greatest chunk, and random bytes do not shrink.
        (tmp_path / "source").write_bytes(random_bytes(size, size))
        eb("put", "source", LONGEST_NAME)
        assert eb.get(LONGEST_NAME) == random_bytes(size, size)
        eb.put(LONGEST_NAME, bytes(size))
        assert eb.get(LONGEST_NAME) == bytes(size)


def round_trip(eb, source, pieces):
    """Saves and reads a file without holding it in memory. Returns what stat says."""
    written = hashlib.sha256()
    with source.open("wb") as file:
        for piece in pieces:
            file.write(piece)
            written.update(piece)
    eb("put", source, LONGEST_NAME, timeout=5 * PATIENCE)
    source.unlink()
    process = eb.start("get", LONGEST_NAME)
    assert hashlib.file_digest(process.stdout, "sha256").digest() == written.digest()
    assert process.wait(PATIENCE) == 0
    return eb.json("stat", LONGEST_NAME)


@pytest.mark.large
def test_a_gibibyte_of_text(eb, tmp_path):
    block = text_bytes(MIB)
    pieces = (block.replace(b"resource", b"%08d" % n) for n in range(GIB // MIB))
    assert round_trip(eb, tmp_path / "source", pieces)["size"] == GIB


@pytest.mark.large
def test_256_mebibytes_of_random_bytes(offline, make_etcd, tmp_path):
    pieces = (random_bytes(MIB, n) for n in range(256))
    info = round_trip(offline.on(make_etcd()), tmp_path / "source", pieces)
    assert info["stored_size"] >= info["size"] == 256 * MIB


def chunks_of(eb, etcd, content):
    """Saves the content with gzip, and returns its stored chunks in the file's order."""
    eb("ns", "create", "gz", "--codec", "gzip")
    eb.put("f", content, "-n", "gz")
    places = [(content.find(gzip.decompress(value)), value) for value in stored(eb, etcd, "gz")]
    return [value for place, value in sorted(places) if place >= 0]  # not the manifest


def test_gzip_chunks_put_together_are_a_gzip_file(eb, etcd):
    content = text_bytes(3 * MIB)
    chunks = chunks_of(eb, etcd, content)
    assert len(chunks) == eb.json("stat", "f", "-n", "gz")["chunks"] > 1
    assert subprocess.check_output(["gzip", "-d"], input=b"".join(chunks)) == content


@pytest.mark.large
def test_removing_a_file_of_5000_chunks(eb, etcd, tmp_path):
    # Whatever ended one short chunk ends the next, so the file can be as small as possible.
    samples = chunks_of(eb, etcd, random_bytes(8 * MIB))[:-1]
    ending = gzip.decompress(min(samples, key=len))[-256:]
    pieces = (b"%08d" % n + bytes(128 * KIB) + ending for n in range(5000))
    assert round_trip(eb, tmp_path / "source", pieces)["chunks"] == 5000
    assert len(etcd.keys(f"{eb.prefix}/default/data/")) > 5000
    eb("rm", "--purge", LONGEST_NAME)
    eb("gc")
    assert stored(eb, etcd) == []


@pytest.mark.large
def test_gc_leaves_only_what_is_kept(eb, etcd):
    eb("ns", "create", "default", "--keep", "1")
    eb.put("f", random_bytes(64 * MIB))
    eb.put("f", random_bytes(MIB, 1))
    eb("gc")
    assert MIB < sum(map(len, etcd.values(eb.prefix).values())) < 1.02 * MIB
    assert eb.get("f") == random_bytes(MIB, 1)


def test_a_killed_put_leaves_one_whole_generation(eb, tmp_path):
    def start(seed):
        (tmp_path / "source").write_bytes(random_bytes(4 * MIB, seed))
        return time.monotonic(), eb.start("put", "source", "f")

    began, process = start(0)
    assert process.wait(PATIENCE) == 0
    duration = time.monotonic() - began
    moments = random.Random(1)
    whole = {1: 0}  # each generation's seed
    for seed in range(1, 25):
        _, process = start(seed)
        time.sleep(moments.uniform(0, 1.1 * duration))
        process.kill()
        finished = process.wait(PATIENCE) == 0
        generation = eb.json("stat", "f")["generation"]
        content = eb.get("f", "--generation", generation)
        if generation not in whole:
            # A commit that was on its way may land after its sender has died.
            late = [n for n in (seed, seed - 1) if content == random_bytes(4 * MIB, n)]
            assert late, "the new generation is none that was put"
            whole[generation] = late[0]
        assert content == random_bytes(4 * MIB, whole[generation])
        assert not finished or whole[generation] == seed
    assert len(whole) < 25, "no put was killed in time"
