"""A file whose manifest is stored as a patch, in everything that follows a manifest."""

import pytest
from support import MIB, random_bytes

FIRST = random_bytes(8 * MIB)
SECOND = FIRST[:MIB] + b"an edit" + FIRST[MIB:]
THIRD = SECOND[: 6 * MIB] + b"another" + SECOND[6 * MIB :]


@pytest.fixture(params=["plain", "encrypted"])
def key(request, eb):
    if request.param == "plain":
        return []
    eb("keygen", "key")
    return ["--key-file", "key"]


@pytest.fixture
def store(eb, key):
    """Keeps one generation, so that only the patch needs its base."""
    eb("ns", "create", "default", "--keep=1", *(["--encrypt", *key] if key else []))
    return eb.with_env(ETCDBLOB_KEY_FILE=key[1] if key else None)


def chunks(eb, etcd):
    return etcd.values(f"{eb.prefix}/default/data/")


def save_with_an_edit(eb, etcd, path="d/f"):
    """Returns the keys of the whole manifest, and of the two patches."""
    eb.put(path, FIRST)
    before = chunks(eb, etcd)
    eb.put(path, SECOND)
    added = {key: value for key, value in chunks(eb, etcd).items() if key not in before}
    manifest = min(before, key=lambda key: len(before[key]))
    assert len(added) == 2 and all(len(value) < len(before[manifest]) / 3 for value in added.values())
    return manifest, list(added)


def test_the_collector_keeps_the_base_and_only_what_the_patch_lists(store, etcd):
    save_with_an_edit(store, etcd)
    store.put("d/f", THIRD[: 7 * MIB])
    store("gc")
    assert store.get("d/f") == THIRD[: 7 * MIB]
    assert sum(map(len, chunks(store, etcd).values())) < 7.75 * MIB
    store("verify")
    store("rm", "--purge", "d/f")
    store("gc")
    assert chunks(store, etcd) == {}


def test_the_same_bytes_again_store_nothing(store, etcd):
    save_with_an_edit(store, etcd)
    before = chunks(store, etcd)
    store.put("d/f", SECOND)
    assert chunks(store, etcd) == before and store.get("d/f") == SECOND


def test_a_backup_holds_the_file_and_one_that_lists_its_base(store, etcd, offline, key):
    save_with_an_edit(store, etcd)
    store.put("a", FIRST)
    store.put("z", FIRST)
    store("gc")
    store("backup", "save", "--file", "b.ebk")
    store("backup", "restore", "--file", "b.ebk", "--namespace", "copy")
    for path, content in ("a", FIRST), ("d/f", SECOND), ("z", FIRST):
        assert store.get(path, "--namespace", "copy") == content
        assert offline("backup", "get", "--file", "b.ebk", path, *key).stdout == content


def test_a_bundle_takes_over_the_file(store, etcd):
    save_with_an_edit(store, etcd)
    (store.cwd / "tree").mkdir()
    for content in SECOND, THIRD:
        (store.cwd / "tree" / "f").write_bytes(content)
        store("put", "-r", "tree", "d", "--force")
        store("gc")
        store("verify")
        store("backup", "save", "--file", f"{len(content)}.ebk")
        assert store.get("d/f") == content
        store.put("d/f", THIRD)


@pytest.mark.parametrize("lost", range(3))
def test_a_save_and_a_purge_recover_from_the_loss_of_the_base_or_either_patch(eb, etcd, lost):
    manifest, patches = save_with_an_edit(eb, etcd)
    etcd.put([manifest, *patches][lost], b"rubbish")
    assert "d/f" in eb("verify", status=6).text
    assert "d/f" in eb.fails(6, "get", "d/f", "out")
    eb.put("d/f", SECOND)
    for damage in eb.json("verify", status=None)["damaged"]:
        for number in damage["generations"]:
            assert f"generation {number}: " in eb.fails(6, "rollback", "d/f", number)
            eb("rm", "--purge", "--generation", number, "d/f")
    for line in "verify", "gc", "backup save --file b.ebk":
        eb(*line.split())
    assert eb.get("d/f") == SECOND
    if lost > 0:
        assert eb.get("d/f", "--generation=1") == FIRST


def publish_an_edit_made_in_place(eb, etcd):
    """The file has a patched manifest, and its bundle the same one whole. Returns the patch's key."""
    (eb.cwd / "tree").mkdir()
    (eb.cwd / "tree" / "f").write_bytes(FIRST)
    eb("put", "-r", "tree", "d")
    before = chunks(eb, etcd)
    eb.put("d/f", SECOND)
    added = {key: value for key, value in chunks(eb, etcd).items() if key not in before}
    (eb.cwd / "tree" / "f").write_bytes(SECOND)
    eb("put", "-r", "tree", "d", "--force")
    return max(added, key=lambda key: len(added[key]))


def test_a_bundle_replaces_a_file_of_the_right_bytes_only_to_repair_it(eb, etcd):
    patch = publish_an_edit_made_in_place(eb, etcd)
    assert eb.generations("d/f") == [2, 1]
    etcd.put(patch, b"rubbish")
    assert "d/f" in eb("verify", status=6).text
    eb("put", "-r", "tree", "d", "--force")
    assert eb.get("d/f") == SECOND


def test_the_collector_deletes_nothing_behind_a_damaged_manifest(eb, etcd):
    manifest, _ = save_with_an_edit(eb, etcd)
    eb("ns", "set", "default", "--keep=1")
    before = chunks(eb, etcd)
    etcd.put(manifest, b"rubbish")
    eb("gc", status=None)
    etcd.put(manifest, before[manifest])
    assert eb.get("d/f") == SECOND
