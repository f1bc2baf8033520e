"""`backup get`. Each backup is read by a runner that has no etcd."""

import hashlib
import json
import os
import shutil
import stat

import pytest
from backup_fixtures import archive_of, frames_of
from support import KIB, MIB, REPOSITORY, random_bytes, text_bytes

SAMPLES = REPOSITORY / "tests" / "samples" / "format-1"
FILE = ("--file", "b.ebk")


def get(offline, *words, **options):
    return offline("backup", "get", *words, **options).stdout


@pytest.mark.parametrize("name", ["plain", "vault"])
def test_every_generation_of_format_1(offline, name):
    key = shutil.copy(SAMPLES / "test-only.key", offline.cwd)
    os.chmod(key, 0o600)
    source = ["--file", SAMPLES / f"{name}.backup", *(["--key-file", key] if name == "vault" else [])]
    files = json.loads((SAMPLES / "expected.json").read_text())["namespaces"][name]
    for path, file in files.items():
        for each in file["generations"]:
            content = get(offline, *source, path, "--generation", each["generation"])
            assert hashlib.sha256(content).hexdigest() == each["sha256"], path
        if file["removed"]:
            assert "--generation" in offline.fails(3, "backup", "get", *source, path)
        else:
            assert hashlib.sha256(get(offline, *source, path)).hexdigest() == file["generations"][0]["sha256"]
    assert get(offline, *source, "link") == get(offline, *source, "/states//prod/./app.tfstate")
    assert "regular" in offline.fails(4, "backup", "get", *source, "pipe")


@pytest.mark.parametrize("encrypted", [False, True])
def test_generations_tags_and_bundles(eb, offline, encrypted):
    key = []
    if encrypted:
        eb("keygen", "key")
        eb("keygen", "wrong")
        eb("ns", "create", "default", "--encrypt", "--key-file", "key")
        eb, key = eb.with_env(ETCDBLOB_KEY_FILE="key"), ["--key-file", "key"]
    first = text_bytes(3 * MIB)
    saves = [first, first.replace(b"-777", b"-778"), b"", b"last"]
    for content in saves:
        eb.put("d/f", content, "--force")
    eb("tag", "add", "d/f", "good", "--generation", 2)
    (eb.cwd / "tls").mkdir()
    (eb.cwd / "tls" / "crt").write_bytes(b"certificate")
    (eb.cwd / "tls" / "up").symlink_to("../d/f")
    (eb.cwd / "tls" / "loop").symlink_to("loop")
    eb("put", "-r", "tls", "tls")
    name = eb.json("backup", "save", "--dir", ".")["name"]
    place = ["--dir", ".", *key]

    assert [get(offline, name, "d/f", "--generation", n, *place) for n in (1, 2, 3, 4)] == saves
    assert get(offline, "latest", "d/f", "--generation=good", *place) == saves[1]
    assert get(offline, name, "tls/up", "--at=0s", *place) == b"last"
    assert get(offline, name, "tls/crt", "-o", "out", *place) == b""
    assert (eb.cwd / "out").read_bytes() == b"certificate"
    assert stat.S_IMODE((eb.cwd / "out").stat().st_mode) == 0o600

    def fails(status, *words):
        return offline.fails(status, "backup", "get", name, "-o", "out", *words)

    assert "oldest generation is 1, and its newest 4" in fails(3, "d/f", "--generation=5", *place)
    assert "It has d, tls" in fails(1, "/", *place)
    assert "It has crt, loop, up" in fails(1, "tls", *place)
    assert "too many" in fails(1, "tls/loop", *place)
    assert "no such file" in fails(3, "d/g", *place) and "no directory f" in fails(3, "d/f/g", *place)
    assert "NAME" in offline.fails(2, "backup", "get", "d/f", *place)
    assert "PATH" in offline.fails(2, "backup", "get", *place)
    if encrypted:
        assert "key" in fails(1, "d/f", "--dir=.") and "key" in fails(1, "d/f", "--dir=.", "--key-file=wrong")
    assert (eb.cwd / "out").read_bytes() == b"certificate"


def test_a_chunk_that_comes_before_its_manifest(eb, offline):
    """As when another file shares it."""
    large = random_bytes(2 * MIB)
    eb.put("z", large)
    eb("backup", "save", *FILE)
    frames = frames_of((eb.cwd / "b.ebk").read_bytes())
    first = [kind for kind, _ in frames].index(b"C")
    frames.insert(first, frames.pop(-2))
    (eb.cwd / "b.ebk").write_bytes(archive_of(frames))
    assert get(offline, *FILE, "z") == large
    assert get(offline, "--file", "-", "z", input=archive_of(frames)) == large

    del frames[first]
    (eb.cwd / "b.ebk").write_bytes(archive_of(frames))
    assert "lacks chunks" in offline.fails(6, "backup", "get", *FILE, "z")


def test_damage_spoils_only_what_comes_after_it(eb, offline):
    eb.put("a", b"early")
    eb.put("z", random_bytes(20 * KIB))
    eb("backup", "save", *FILE)
    whole = (eb.cwd / "b.ebk").read_bytes()
    (eb.cwd / "b.ebk").write_bytes(whole[: -10 * KIB])
    assert get(offline, *FILE, "a") == get(offline, "--file=-", "a", input=whole[: -10 * KIB]) == b"early"
    assert "cut off" in offline.fails(6, "backup", "get", *FILE, "z")

    *frames, (kind, payload), end = frames_of(whole)
    (eb.cwd / "b.ebk").write_bytes(archive_of([*frames, (kind, payload[:-9] + bytes(9)), end]))
    assert "damaged" in offline.fails(6, "backup", "get", *FILE, "z")


def test_a_bundle_that_was_half_published_is_read_as_published(eb, offline):
    (eb.cwd / "tls").mkdir()
    records = []
    for content in (b"old", b"new"):
        (eb.cwd / "tls" / "crt").write_bytes(content)
        eb("put", "-r", "tls", "tls")
        eb("backup", "save", *FILE)
        frames = frames_of((eb.cwd / "b.ebk").read_bytes())
        records.append(dict(payload.split(b"\0", 1) for kind, payload in frames if kind == b"R"))
    old, new = records
    crt, tls = (next(key for key in new if key.startswith(b"meta/entry") and key.endswith(end)) for end in (b"/crt", b"/tls"))
    half = {**new, crt: old[crt], b"meta/publication": new[tls]}
    body = [(b"R", key + b"\0" + value) for key, value in sorted(half.items())]
    archive = archive_of([frames[0], *body, *(frame for frame in frames[1:] if frame[0] != b"R")])
    assert get(offline, "--file=-", "tls/crt", input=archive) == b"new"


def test_from_s3_and_without_starting_the_local_etcd(eb, offline, mock_bucket):
    eb.put("f", b"content")
    eb.put("s3.conf", mock_bucket.config())
    eb("backup", "save", "--s3-config", "s3.conf")
    assert get(offline, "latest", "f", "--local", *mock_bucket.flags()) == b"content"
    assert not (offline.state_folder / "clusters").exists()
    assert "S3 settings" in offline.fails(3, "backup", "get", "latest", "s3.conf", *mock_bucket.flags())
