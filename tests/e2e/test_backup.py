"""Backups in files and folders: what they hold, and how they are restored."""

import signal

import pytest
from backup_fixtures import archive_of, frames_of
from support import KIB, MIB, PATIENCE, REPOSITORY, random_bytes, text_bytes, wait_until


def root_of(eb, namespace="default"):
    return f"{eb.prefix}/{namespace}/"


def stored(eb, etcd, namespace):
    """What a restore must reproduce byte for byte."""
    root = root_of(eb, namespace)
    values = {key.removeprefix(root): value for key, value in etcd.values(root).items()}
    own = ("meta/settings", "backup/", "upkeep/", "leased/")
    return {key: value for key, value in values.items() if not key.startswith(own)}


def saved(eb, *words):
    eb("backup", "save", "--file", "b.ebk", *words)
    return (eb.cwd / "b.ebk").read_bytes()


def begin_slow_restore(eb, etcd, namespace):
    words = ("backup", "restore", "-n", namespace, "--file", "b.ebk", "--write-rate", "500KiB")
    process = eb.start(*words)
    wait_until(lambda: etcd.keys(root_of(eb, namespace) + "stamp/"), "the first chunks")
    process.send_signal(signal.SIGSTOP)
    return process


def test_restores_everything_into_another_cluster_prefix_and_name(eb, etcd, make_etcd):
    first = text_bytes(3 * MIB)
    second = first[:MIB] + b"an edit" + first[MIB:]
    eb("ns", "create", "default", "--keep", 7)
    eb("ns", "label", "default", "team=blue")
    eb.put("a/b/state", first)
    eb.put("a/b/state", second)
    eb.put("odd \n\udcff name", b"")
    eb.put("gone", b"removed, with history")
    eb("rm", "gone")
    eb("hold", "add", "odd \n\udcff name", "--for", "a/b/state")
    etcd.put(root_of(eb) + "later-feature/x", b"kept")
    etcd.put(root_of(eb) + "zz", b"")
    report = eb.json("backup", "save", "--file", "b.ebk")
    assert (report["files"], report["namespace"], report["recorded"]) == (2, "default", True)
    assert report["size"] == (eb.cwd / "b.ebk").stat().st_size
    assert (eb.cwd / "b.ebk").stat().st_mode & 0o777 == 0o600
    assert [item["name"] for item in eb.json("backup", "ls", "--file", "b.ebk")] == [report["name"]]

    there = make_etcd()
    other = eb.on(there).with_env(ETCDBLOB_PREFIX="/elsewhere", ETCDBLOB_NAMESPACE="copy")
    assert other.json("backup", "restore", report["name"], "--file", "b.ebk")["files"] == 2
    assert stored(other, there, "copy") == stored(eb, etcd, "default")
    assert other.get("a/b/state") == second
    assert other.get("a/b/state", "--generation", 1) == first
    assert len(other.json("hold", "ls")) == 1
    other("rollback", "gone", 1)
    assert other.get("gone") == b"removed, with history"
    (settings,) = other.json("ns", "ls")
    assert (settings["keep"], settings["labels"]) == (7, {"team": "blue"})


def test_leaves_out_garbage_and_what_belongs_to_living_clients(eb, etcd):
    eb.put("junk", random_bytes(MIB))
    junk = etcd.values(root_of(eb) + "data/")
    eb("rm", "--purge", "junk")
    eb.put("kept", b"x")
    key, value = max(junk.items(), key=lambda item: len(item[1]))
    etcd.put(key, value)
    lease = etcd.ctl("lease", "grant", 300).split()[1]
    etcd.ctl("put", "--lease", lease, root_of(eb) + "feature/leader", "me")
    for key in ("meta/lock/x", "meta/claim/x", "leased/pin/x"):
        etcd.put(root_of(eb) + key, b"x")
    archive = saved(eb)
    keys = [payload.split(b"\0")[0] for kind, payload in frames_of(archive) if kind == b"R"]
    assert len(archive) < 4 * KIB
    assert not [key for key in keys if key.startswith((b"feature", b"leased")) or b"/x" in key]


def test_version_1_stays_readable(eb):
    eb("backup", "restore", "--file", REPOSITORY / "tests/fuzz/seeds/archive/version-1")
    assert eb.get("dir/file") == b"second\n"
    assert eb.get("dir/file", "--generation", 1) == b"first\n"


def test_streams_through_pipes(eb):
    eb.put("f", random_bytes(MIB))
    archive = eb("backup", "save", "--file", "-").stdout
    eb("backup", "restore", "-n", "copy", "--file", "-", input=archive)
    assert eb.get("f", "-n", "copy") == random_bytes(MIB)

    error = eb.fails(6, "backup", "restore", "-n", "cut", "--file", "-", input=archive[:-1])
    assert "cut off" in error and "incomplete" in error
    assert "unfinished restore" in eb.fails(6, "ls", "-n", "cut")


def test_an_encrypted_backup_stays_encrypted(eb, etcd):
    eb("keygen", "key")
    eb("keygen", "wrong")
    keyed = eb.with_env(ETCDBLOB_KEY_FILE="key")
    secret = random_bytes(64).hex().encode()
    keyed.put("f", secret)
    archive = saved(keyed)
    assert secret[:16] not in archive
    assert keyed.json("backup", "verify", "--file", "b.ebk")["files"] == 1
    assert eb.json("backup", "verify", "--file", "b.ebk")["files"] is None

    restore = ("backup", "restore", "--file", "b.ebk")
    assert "--key-file" in eb.fails(1, *restore, "-n", "copy")
    assert "wrong key" in eb.fails(1, *restore, "-n", "copy", "--key-file", "wrong")
    assert etcd.keys(root_of(eb, "copy")) == []
    keyed(*restore, "-n", "copy")
    assert keyed.get("f", "-n", "copy") == secret

    assert "only checksums" in eb(*restore, "--prefix", eb.prefix + "-2").stderr
    assert keyed.get("f", "--prefix", eb.prefix + "-2") == secret


def test_restores_only_where_nothing_would_be_lost(eb, etcd):
    eb.put("f", b"backed up")
    saved(eb)
    eb.put("g", b"history", "-n", "emptied")
    eb("rm", "g", "-n", "emptied")
    etcd.put(root_of(eb, "foreign") + "thing", b"another program's")
    eb("keygen", "key")
    eb("ns", "create", "sealed", "--encrypt", "--key-file", "key")
    before = etcd.values(eb.prefix)
    refusals = {"default": "not empty", "emptied": "history", "foreign": "--prefix", "sealed": "is encrypted"}
    for namespace, reason in refusals.items():
        assert reason in eb.fails(4, "backup", "restore", "--file", "b.ebk", "-n", namespace)
    assert etcd.values(eb.prefix) == before

    eb("ns", "create", "fresh")
    eb("backup", "restore", "--file", "b.ebk", "-n", "fresh")
    assert eb.get("f", "-n", "fresh") == b"backed up"


def test_a_bad_archive_is_refused_before_anything_is_written(eb, etcd):
    eb.put("f", random_bytes(2 * MIB))
    good = saved(eb)
    header, *body, end = frames_of(good)
    records = [frame for frame in body if frame[0] == b"R"]
    chunks = body[len(records) :]

    def forged(*middle):
        return archive_of([header, *middle, end])

    last = chunks[-1][1]
    cases = [
        (b"", "cut off"),
        (good[: len(good) // 2], "cut off"),
        (good[:-37], "cut off"),
        (good + b"\n", "more bytes follow"),
        (good[:MIB] + bytes([good[MIB] ^ 1]) + good[MIB + 1 :], "checksum"),
        (good[:17] + b"\xff" + good[18:], "impossible length"),
        (b'{"version": 4, "resources": []}', "does not begin"),
        (forged(*records, *chunks[:-1]), "is missing"),
        (forged(*body, chunks[-1]), "twice"),
        (forged(*body, (b"C", bytes(40))), "belongs to no file"),
        (forged(*body[:-1], (b"C", last[:-9] + bytes(9))), "chunk"),
        (forged(*reversed(records), *chunks), "out of order"),
        (forged(*body, (b"R", b"zz\0")), "out of order"),
        (forged(*body, (b"X", bytes(40))), "neither a record nor a chunk"),
        (forged((b"R", b"history/0000000000000001/a\0\xff"), *body), "history/"),
        (forged(), "top directory"),
    ]
    for key in (b"../other/x", b"/x", b"", b"meta/settings", b"data/x", b"leased/x", b"a" * 5000):
        cases.append((forged((b"R", key + b"\0value"), *body), "no place in a backup"))
    before = etcd.revision_at_rest()
    for archive, reason in cases:
        (eb.cwd / "bad").write_bytes(archive)
        assert reason in eb.fails(6, "backup", "restore", "-n", "copy", "--file", "bad")

    (eb.cwd / "bad").write_bytes(archive_of([(b"H", b"\x08\x02\x10\x01"), end]))
    assert "upgrade" in eb.fails(1, "backup", "restore", "-n", "copy", "--file", "bad")
    assert etcd.revision() == before


@pytest.mark.parametrize("damage", ["missing", "altered", "record"])
def test_a_damaged_namespace_makes_no_backup(eb, etcd, damage):
    eb.put("f", random_bytes(MIB))
    good = saved(eb)
    key = etcd.keys(root_of(eb) + ("history/" if damage == "record" else "data/"))[-1]
    if damage == "missing":
        etcd.delete(key)
    else:
        etcd.put(key, b"\xff\xff\xff")
    assert "is damaged" in eb.fails(6, "backup", "save", "--file", "b.ebk")
    assert [path.name for path in eb.cwd.iterdir()] == ["b.ebk"]
    assert (eb.cwd / "b.ebk").read_bytes() == good
    assert eb.json("backup", "status", status=1)["state"] == "failing"


def test_an_interrupted_restore_never_looks_complete(eb, etcd):
    eb.put("f", random_bytes(4 * MIB))
    saved(eb)
    process = begin_slow_restore(eb, etcd, "copy")
    process.kill()
    process.wait(PATIENCE)
    assert "unfinished restore" in eb.fails(6, "get", "-n", "copy", "f")
    eb.fails(6, "put", "-n", "copy", "-", "g", input=b"x")
    eb("backup", "restore", "-n", "copy", "--file", "b.ebk")
    assert stored(eb, etcd, "copy") == stored(eb, etcd, "default")


def test_two_restores_do_not_mix(eb, etcd):
    eb.put("first", random_bytes(4 * MIB))
    saved(eb)
    eb.put("second", b"2", "-n", "two")
    eb("backup", "save", "-n", "two", "--file", "two.ebk")
    slow = begin_slow_restore(eb, etcd, "copy")
    eb("backup", "restore", "-n", "copy", "--file", "two.ebk")
    slow.send_signal(signal.SIGCONT)
    assert b"took over" in slow.communicate(timeout=PATIENCE)[1]
    assert slow.returncode == 4
    assert stored(eb, etcd, "copy") == stored(eb, etcd, "two")


def test_a_backup_is_one_moment_and_outlasts_a_compaction(offline, make_etcd):
    etcd = make_etcd()
    eb = offline.on(etcd)
    eb.put("big", random_bytes(10 * MIB))
    eb.put("small", b"before")
    process = eb.start("backup", "save", "--file", "-", bufsize=0)
    start = process.stdout.read(1)  # it now waits for the pipe, with most chunks unread
    eb.put("small", b"after")
    etcd.ctl("compact", "--physical", etcd.revision())
    archive = start + process.stdout.read()
    assert process.wait(PATIENCE) == 0
    eb("backup", "restore", "-n", "copy", "--file", "-", input=archive)
    assert eb.get("small", "-n", "copy") == b"before"
    assert eb.get("big", "-n", "copy") == random_bytes(10 * MIB)


def test_a_full_etcd_is_backed_up_and_a_restore_never_fills_one(offline, make_etcd):
    etcd = make_etcd(flags=[f"--quota-backend-bytes={16 * MIB}"])
    eb = offline.on(etcd)
    eb.put("f", random_bytes(7 * MIB))
    archive = saved(eb)
    assert "has room for" in eb.fails(5, "backup", "restore", "-n", "copy", "--file", "b.ebk")
    assert etcd.keys(root_of(eb, "copy")) == []
    assert "incomplete" in eb.fails(5, "backup", "restore", "-n", "copy", "--file", "-", input=archive)
    assert etcd.keys(root_of(eb, "copy")) == [root_of(eb, "copy") + "meta/settings"]
    assert etcd.ctl("alarm", "list") == b""

    def fill():
        etcd.ctl("put", "/filler", input=b"x" * MIB, check=False)
        return b"NOSPACE" in etcd.ctl("alarm", "list")

    wait_until(fill, "the alarm")
    assert "not recorded" in eb("backup", "save", "--file", "full.ebk").stderr
    assert eb.json("backup", "verify", "--file", "full.ebk")["files"] == 1


def test_the_right_to_read_is_enough(offline, make_etcd):
    etcd = make_etcd(flags=["--bcrypt-cost=4"])
    eb = offline.on(etcd)
    eb.put("f", random_bytes(MIB))
    for words in (
        "user add root:root",
        "user add reader:pw",
        "role add reader",
        f"role grant-permission --prefix reader read {root_of(eb)}",
        "user grant-role reader reader",
        "auth enable",
    ):
        etcd.ctl(*words.split())
    report = eb.json("backup", "save", "--dir", "d", "--user", "reader:pw")
    assert report["recorded"] is False
    assert offline.json("backup", "verify", "latest", "--dir", "d")["name"] == report["name"]


def test_retention_counts_only_this_stores_backups(eb):
    def save(*words):
        return eb.json("backup", "save", "--dir", "d", *words)["name"]

    def names(*words):
        return [item["name"] for item in eb.json("backup", *words, "--dir", "d/")]

    eb.put("f", b"1")
    before_restore = save()
    eb("ns", "rm", "default", "--force")
    eb("backup", "restore", "latest", "--dir", "d")
    eb.put("f", b"2", "--prefix", eb.prefix + "-2")
    namesake = save("--prefix", eb.prefix + "-2")
    (eb.cwd / "d" / "notes.ebk").write_text("not a backup")
    ours = [save() for _ in range(7)]

    assert names("prune", "--dry-run", "--retention", 5) == ours[:2]
    assert len(names("ls")) == 9
    assert names("prune", "--retention", 5) == ours[:2]
    assert names("ls") == [*ours[:1:-1], namesake, before_restore]
    assert "several" in eb.fails(2, "backup", "verify", "latest", "--dir", "d")

    newest = save("--retention", 1)
    eb.fails(3, "backup", "rm", "--dir", "d", namesake, "notes.ebk")
    eb("backup", "rm", "--dir", "d", namesake)
    assert names("ls") == [newest, before_restore]
    assert (eb.cwd / "d" / "notes.ebk").exists()


def test_status_follows_successes_errors_and_age(eb):
    eb.put("f", b"1")
    assert eb.json("backup", "status", status=1)["state"] == "none"
    name = eb.json("backup", "save", "--dir", "d")["name"]
    assert eb.json("backup", "status", "--max-age", "1h")["last_success"]["name"] == name
    assert eb.json("backup", "status", "--max-age", "1ms", status=1)["state"] == "overdue"

    eb("backup", "save", "--file", "/dev/full", status=5)
    status = eb.json("backup", "status", status=1)
    assert (status["state"], status["last_success"]["name"]) == ("failing", name)
    assert "No space" in status["last_error"]["message"]
    saved(eb)
    assert "No space" in eb("backup", "status").text
    assert eb.json("backup", "status", "--reset")["last_error"] is None


@pytest.mark.parametrize(
    "words, reason",
    [
        ("save", "say where"),
        ("save --file a --dir b", "one place"),
        ("save --dir b --s3-config c", "two places"),
        ("save --file a --retention 2", "needs a folder"),
        ("save --file - --json", "standard output"),
        ("prune --dir d --retention 0", "--retention"),
        ("restore --dir d", "give NAME"),
        ("restore --dir d ../x", "give NAME"),
        ("restore --file .", "use --dir"),
        ("ls --s3-config-namespace n", "needs --s3-config"),
    ],
)
def test_wrong_usage(eb, words, reason):
    assert reason in eb.fails(2, "backup", *words.split())
