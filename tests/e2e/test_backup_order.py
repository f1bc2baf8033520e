"""Which backup is the newest, under wrong clocks and through restores."""

import shutil

import pytest
from backup_fixtures import with_clock


@pytest.fixture(params=["folder", "bucket"])
def place(request):
    return ["--dir", "d"] if request.param == "folder" else request.getfixturevalue("bucket").flags()


def save(eb, content, *words):
    eb.put("f", content)
    return eb.json("backup", "save", *words)["name"]


def names(eb, *words):
    return [item["name"] for item in eb.json("backup", *words)]


def latest(eb, *words):
    return eb.json("backup", "verify", "latest", *words)["name"]


def test_a_wrong_clock_changes_no_order(eb, place):
    error = "365d" if "--dir" in place else "10m"  # S3 itself refuses a clock that is further out
    ahead, behind = with_clock(eb, f"+{error}"), with_clock(eb, f"-{error}")
    made = [save(host, b"%d" % n, *place) for n, host in enumerate([ahead, eb, behind, eb, behind])]
    assert sorted(made) == [made[n] for n in (2, 4, 1, 3, 0)]
    for host in (eb, ahead, behind):
        assert names(host, "ls", *place) == made[::-1]
        assert latest(host, *place) == made[-1]
    assert names(ahead, "prune", "--retention", 3, *place) == made[:2]
    made.append(save(behind, b"last", "--retention", 2, *place))
    assert names(eb, "ls", *place) == [made[-1], made[-2]]


def test_a_bare_prune_keeps_the_retention_in_force(eb):
    made = [save(eb, b"first", "--dir", "d")]
    assert "--retention" in eb.fails(2, "backup", "prune", "--dir", "d")
    made += [save(eb, b"%d" % n, "--dir", "d", "--retention", 7) for n in range(6)]
    save(eb, b"elsewhere", "--dir", "e", "--retention", 1)
    assert names(eb, "prune", "--dir", "d") == []
    save(eb, b"by hand", "--dir", "d")
    assert names(eb, "prune", "--dir", "d") == made[:1]


def test_a_damaged_backup_pushes_out_no_good_one(eb):
    good, bad = (save(eb, content, "--dir", "d") for content in (b"1", b"2"))
    (eb.cwd / "d" / bad).write_bytes(b"rubbish")
    assert names(eb, "prune", "--dir", "d", "--retention", 1) == []
    assert bad in eb.fails(6, "backup", "verify", "latest", "--dir", "d")
    eb("backup", "verify", good, "--dir", "d")


@pytest.mark.parametrize("source", ["folder", "file"])
def test_latest_follows_restores(eb, make_etcd, source):
    first = save(with_clock(eb, "+365d"), b"first", "--dir", "d")
    save(eb, b"a mistake", "--dir", "d")
    words = [first, "--dir", "d"] if source == "folder" else ["--file", f"d/{first}"]
    new = eb.on(make_etcd())
    for content in (b"in a new cluster", b"restored from the same backup again"):
        new("backup", "restore", *words)
        assert save(new, content, "--dir", "d") == latest(eb, "--dir", "d")
        new("ns", "rm", "default", "--force")
    new("backup", "restore", "latest", "--dir", "d")
    assert new.get("f") == content
    assert save(new, b"third", "--dir", "d") == latest(eb, "--dir", "d")

    save(eb, b"the original lives on", "--dir", "d")
    save(new, b"and so does the copy", "--dir", "d")
    assert "several" in eb.fails(2, "backup", "verify", "latest", "--dir", "d")


def test_backups_after_etcd_went_back_are_the_newer(eb, make_etcd, tmp_path):
    etcd = make_etcd()
    eb = eb.on(etcd)
    eb.put("f", b"early")
    folder = etcd.members[0].data
    etcd.stop()
    shutil.copytree(folder, tmp_path / "then")
    etcd.start()
    for n in range(20):
        etcd.put("/elsewhere", b"%d" % n)
    before = eb.json("backup", "save", "--dir", "d")
    etcd.stop()
    shutil.rmtree(folder)
    shutil.copytree(tmp_path / "then", folder)
    etcd.start()
    after = [eb.json("backup", "save", "--dir", "d") for _ in range(2)]
    assert after[1]["store"] == before["store"] and after[1]["revision"] < before["revision"]
    assert latest(eb, "--dir", "d") == after[1]["name"]
    assert names(eb, "prune", "--dir", "d", "--retention", 2) == [before["name"]]
