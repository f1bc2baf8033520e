"""put, get, ls, stat, mv, rm, history and rollback."""

import os
import re
import resource
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from support import MIB, PATIENCE, random_bytes, text_bytes, wait_until
from terminal import Terminal

pytestmark = pytest.mark.threads


@pytest.fixture(params=["file", "pipe"])
def save(request, eb, tmp_path):
    """Runs put from each kind of source, which take different paths through it."""

    def run(path, content, *words, status=0):
        if request.param == "pipe":
            return eb("put", "-", path, *words, input=content, status=status)
        (tmp_path / "source").write_bytes(content)
        return eb("put", "source", path, *words, status=status)

    return run


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_put_makes_parents_and_generations(eb, save):
    assert save("a/b/f", b"one").stderr == ""
    assert '"generation": 2' in save("/a//b/./f", b"two", "--json", "--mode", "640").text
    assert eb.get("a/b/f") == b"two"
    assert eb.get("a/b/f", "--generation=1") == b"one"
    assert eb.json("stat", "a/b/f")["mode"] == "0640"


def test_options_may_stand_anywhere(eb):
    eb("--if-generation", "0", "-nweb", "put", "-", "--", "-f", input=b"x")
    assert eb("get", "--namespace=web", "--", "-f").stdout == b"x"
    assert eb("ls", "-Rn", "web").text == "-f\n"


def test_if_generation(eb, save):
    save("f", b"one", "--if-generation", "0")
    save("f", b"lost", "--if-generation", "0", status=4)
    save("f", b"lost", "--if-generation", "2", status=4)
    save("f", b"2", "--if-generation", "1")
    assert (eb.get("f"), eb.generations("f")) == (b"2", [2, 1])


def test_a_put_that_must_fail_makes_nothing(eb, etcd, save):
    save("a/f", b"x", "--if-generation", "3", status=4)
    assert etcd.keys(eb.prefix) == []
    save("dir/f", b"x")
    before = etcd.keys(eb.prefix)
    save("a/f", random_bytes(MIB), "--if-generation", "3", status=4)
    assert "directory" in save("dir", random_bytes(MIB), status=1).stderr
    assert "directory" in save("dir/f/g", random_bytes(MIB), status=1).stderr
    assert etcd.keys(eb.prefix) == before


def test_put_reads_a_redirected_file_from_its_offset(eb, tmp_path):
    (tmp_path / "source").write_bytes(b"header body")
    with open(tmp_path / "source", "rb", buffering=0) as source:
        source.seek(7)
        eb("put", "-", "f", stdin=source)
    assert eb.get("f") == b"body"


def test_closed_input_is_not_an_empty_file(eb, etcd):
    assert "not open" in eb.fails(1, "put", "-", "f", preexec_fn=lambda: os.close(0))
    assert etcd.keys(eb.prefix) == []


@pytest.mark.parametrize("size", [MIB, 64 * MIB])
def test_a_source_that_changes_is_not_saved(eb, etcd, tmp_path, size):
    source = tmp_path / "source"
    source.write_bytes(random_bytes(3 * MIB))
    etcd.freeze()
    try:
        with source.open("rb") as held:
            process = eb.start("put", "-", "new/f", stdin=held)
        wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) > 1, "put to connect")
        os.truncate(source, size)
    finally:
        etcd.thaw()
    assert b"changed while it was read" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1
    assert eb.json("ls") == []


def feeding(eb, *words, **options):
    """A put that has passed its checks, because it has taken more than any pipe holds."""
    process = eb.start("put", "-", *words, stdin=subprocess.PIPE, **options)
    process.stdin.write(text_bytes(2 * MIB))
    process.stdin.flush()
    return process


def test_an_interrupted_pipe_is_not_taken_for_a_whole_file(eb):
    eb.put("f", b"old")
    process = feeding(eb, "f")
    process.terminate()
    assert b"interrupted" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == -signal.SIGTERM
    assert eb.get("f") == b"old"


def test_what_came_from_a_pipe_is_rescued(offline, make_etcd):
    etcd = make_etcd()
    eb = offline.on(etcd)
    process = feeding(eb, "f", "--timeout=3s")
    etcd.kill()
    assert b"recover" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1
    (rescued,) = eb.json("recover", "ls")
    assert eb("recover", "get", rescued["id"]).stdout == text_bytes(2 * MIB)


def test_of_two_conditional_puts_one_wins(eb):
    eb.put("f", b"base")
    rivals = [feeding(eb, "f", "--if-generation=1") for _ in range(2)]
    for number, rival in enumerate(rivals):
        rival.stdin.write(b"%d" % number)
        rival.stdin.close()
    statuses = [rival.wait(PATIENCE) for rival in rivals]
    assert sorted(statuses) == [0, 4]
    assert eb.get("f") == text_bytes(2 * MIB) + b"%d" % statuses.index(0)
    assert eb.generations("f") == [2, 1]

    (kept,) = eb.json("recover", "ls")
    assert eb("recover", "get", kept["id"]).stdout == text_bytes(2 * MIB) + b"%d" % statuses.index(4)
    eb.fails(4, "recover", "publish", kept["id"])


def test_a_pipe_that_loses_a_new_name_is_kept(eb):
    loser = feeding(eb, "new/f", "--if-generation=0")
    eb.put("new/f", b"winner")
    assert b"recover" in loser.communicate(timeout=PATIENCE)[1] and loser.returncode == 4
    (kept,) = eb.json("recover", "ls")
    eb.fails(4, "recover", "publish", kept["id"])
    assert eb("recover", "get", kept["id"]).stdout == text_bytes(2 * MIB)


def test_of_many_conditional_puts_of_files_one_wins(eb, tmp_path):
    for number in range(4):
        (tmp_path / str(number)).write_bytes(random_bytes(MIB, number))
    for generation in range(3):
        rivals = [eb.start("put", n, "new/f", "--if-generation", generation) for n in range(4)]
        statuses = [rival.wait(PATIENCE) for rival in rivals]
        assert sorted(statuses) == [0, 4, 4, 4]
        assert eb.get("new/f") == random_bytes(MIB, statuses.index(0))


def test_get_replaces_a_file_whole_and_keeps_its_mode(eb, tmp_path):
    eb.put("f", b"new")
    eb("get", "f", "fresh", preexec_fn=lambda: os.umask(0))
    assert mode_of(tmp_path / "fresh") == 0o600
    old = tmp_path / "old"
    old.write_bytes(b"the old content")
    old.chmod(0o664)
    with old.open("rb") as reader:
        eb("get", "f", "old", preexec_fn=lambda: os.umask(0o077))
        assert reader.read() == b"the old content"
    assert (old.read_bytes(), mode_of(old)) == (b"new", 0o664)


def test_get_follows_links_and_fills_folders(eb, tmp_path):
    eb.put("dir/f", b"new")
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/link").symlink_to("../dangling")
    eb("get", "dir/f", "folder/link")
    eb("get", "dir/f", "folder")
    assert (tmp_path / "folder/link").is_symlink()
    assert (tmp_path / "dangling").read_bytes() == (tmp_path / "folder/f").read_bytes() == b"new"


def test_get_writes_to_pipes_and_open_descriptors(eb, tmp_path):
    eb.put("f", b"data")
    os.mkfifo(tmp_path / "fifo")
    process = eb.start("get", "f", "fifo")
    assert (tmp_path / "fifo").read_bytes() == b"data"
    assert process.wait(PATIENCE) == 0
    with open(tmp_path / "log", "ab", buffering=0) as log:
        log.write(b"log ")
        eb("get", "f", "/dev/fd/1", stdout=log)
    assert (tmp_path / "log").read_bytes() == b"log data"
    with open("/dev/full", "wb") as full:
        eb.fails(5, "get", "f", stdout=full)


def test_a_failed_get_leaves_the_file_alone(eb, etcd, tmp_path):
    eb.put("f", random_bytes(3 * MIB))
    (tmp_path / "out").write_bytes(b"precious")
    eb.fails(3, "get", "absent", "out")
    eb.fails(3, "get", "f", "out", "--generation", "9")
    eb.fails(3, "get", "f", "no-folder/out")
    eb.fails(
        1, "get", "f", "out", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))
    )
    etcd.delete(etcd.keys(f"{eb.prefix}/default/data/")[0])
    eb.fails(6, "get", "f", "out")
    assert os.listdir(tmp_path) == ["out"]
    assert (tmp_path / "out").read_bytes() == b"precious"


def test_get_stops_quietly_when_its_reader_does(eb):
    eb.put("f", text_bytes(4 * MIB))
    process = eb.start("get", "f")
    process.stdout.read(10)
    process.stdout.close()
    assert process.wait(PATIENCE) == -signal.SIGPIPE
    assert process.stderr.read() == b""


def test_a_terminal_gets_a_progress_bar(eb, tmp_path):
    (tmp_path / "source").write_bytes(random_bytes(24 * MIB))
    with Terminal() as terminal:
        process = eb.start("put", "source", "f", "--write-rate=16MiB/s", **terminal.options)
        terminal.expect(b"\r\x1b[Kf: generation 1, 24")
        assert re.search(rb"\r +\d+% \[#*-*\] .* of 24(\.0)? MiB .*/s  f", terminal.read())
        assert process.wait(PATIENCE) == 0


def test_ls(eb):
    assert eb.json("ls") == []
    eb.fails(3, "ls", "-n", "other")
    for path in ("b", "dir/sub/f", "a"):
        eb.put(path, b"12345")
    assert eb("ls").text == "a\nb\ndir\n"
    assert eb("ls", "-R", "dir/").text == "sub\nsub/f\n"
    assert eb("ls", "dir/sub/f").text == "dir/sub/f\n"
    assert [(item["path"], item["type"], item.get("generation")) for item in eb.json("ls")] == [
        ("a", "file", 1),
        ("b", "file", 1),
        ("dir", "directory", None),
    ]
    assert "absent" in eb.fails(3, "ls", "absent")


def test_long_listings_line_up(eb):
    eb.put("a", bytes(2048))
    eb.put("dir/f", b"")
    assert re.sub(r"\d{4}-\S+Z", "2000-01-01T00:00:00Z", eb("ls", "-l").text) == (
        "MODE           SIZE  GENERATION  MODIFIED              NAME\n"
        "-rw-------  2.0 KiB           1  2000-01-01T00:00:00Z  a\n"
        "drwx------        -           -  2000-01-01T00:00:00Z  dir\n"
    )


def test_ls_lists_around_a_damaged_entry(eb, etcd):
    eb.put("bad", b"x")
    eb.put("good", b"x")
    etcd.put(next(key for key in etcd.keys(eb.prefix) if re.search("/entry/.*/bad$", key)), b"\xff")
    result = eb("ls", status=6)
    assert result.text == "bad\ngood\n"
    assert "bad: its entry is damaged" in result.stderr


def test_a_name_is_any_bytes(eb):
    names = [b" ", b"-", b'"\\', b"a\nb\x1b[0m", "é☃".encode(), b"\xff\xfe", b"%s%n", b"*"]
    for name in names:
        eb.put(name, name)
    assert [eb.get(name) for name in names] == names
    listed = [
        bytes.fromhex(item["name_hex"]) if "name_hex" in item else item["name"].encode()
        for item in eb.json("ls")
    ]
    assert listed == sorted(names)
    lines = eb("ls").text.splitlines()
    assert len(lines) == len(names) and r"a\nb\x1b[0m" in lines


def test_stat(eb):
    eb.put("dir/f", text_bytes(3 * MIB))
    info = eb.json("stat", "dir/f")
    assert (info["generation"], info["size"], info["mode"]) == (1, 3 * MIB, "0600")
    assert 3 <= info["chunks"] <= 25
    assert 0 < info["stored_size"] < MIB
    assert "3145728 bytes" in eb("stat", "dir/f").text
    assert eb.json("stat", "dir")["type"] == eb.json("stat", "/")["type"] == "directory"
    eb.fails(3, "stat", "absent")


def paths(eb, *words):
    return sorted(item["path"] for item in eb.json("ls", "-R", *words))


def test_mv(eb):
    eb.put("a", b"first")
    eb.put("b", b"second")
    eb.fails(4, "mv", "--no-clobber", "a", "b")
    eb("mv", "--exchange", "a", "b")
    eb("mv", "a", "b")
    assert (eb.get("b"), eb.generations("b")) == (b"second", [3, 2, 1])
    eb("mv", "b", "new/")
    eb("mv", "new", "x/y")
    eb.put("c", b"")
    eb("mv", "c", "x")
    assert paths(eb) == ["x", "x/c", "x/y", "x/y/b"]


def test_a_failed_mv_makes_nothing(eb):
    eb.put("dir/f", b"x")
    eb.fails(3, "mv", "absent", "new/f")
    eb.fails(2, "mv", "dir", "dir/new/dir")
    eb.fails(3, "mv", "--exchange", "dir", "new/dir")
    assert paths(eb) == ["dir", "dir/f"]


def test_rm_keeps_history_until_it_is_purged(eb):
    eb.put("dir/sub/f", b"x")
    assert "give -r" in eb.fails(1, "rm", "dir")
    eb("rm", "-r", "dir")
    eb.fails(3, "rm", "dir")
    eb("rm", "-f", "dir")
    eb.fails(3, "get", "dir/sub/f")
    assert paths(eb, "--removed") == ["dir", "dir/sub", "dir/sub/f"]
    assert eb.get("dir/sub/f", "--generation=1") == b"x"
    assert eb.json("history", "dir/sub/f")[0]["current"] is False
    eb("rm", "--purge", "dir/sub/f")
    eb.fails(3, "history", "dir/sub/f")


@pytest.mark.parametrize("answer, status, left", [(b"\n", 1, ["f"]), (b" Yes\n", 0, [])])
def test_emptying_the_namespace_asks_first(eb, answer, status, left):
    eb.put("f", b"x")
    with Terminal() as terminal:
        process = eb.start("rm", "-r", "/", **terminal.options)
        terminal.expect(b"[y/N]")
        terminal.type(answer)
        assert process.wait(PATIENCE) == status
    assert paths(eb) == left


def test_history_and_rollback(eb):
    for content in (b"1", b"22", b"333"):
        eb.put("f", content)
    assert eb.json("rollback", "f", 1)["generation"] == 4
    history = eb.json("history", "f")
    assert [(item["generation"], item["size"]) for item in history] == [
        (4, 1),
        (3, 3),
        (2, 2),
        (1, 1),
    ]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", history[0]["time"])
    assert history[0]["author"].endswith("@" + Path("/proc/sys/kernel/hostname").read_text().strip())
    assert eb.get("f") == b"1"
    assert len(eb("history", "f").text.splitlines()) == 5
    assert "generation 9 is not retained" in eb.fails(3, "rollback", "f", 9)


def test_rollback_brings_back_removed_parents(eb):
    eb.put("a/b/f", b"x")
    eb("rm", "-r", "a")
    eb.fails(3, "rollback", "a/b/f", 9)
    assert paths(eb) == []
    eb("rollback", "a/b/f", 1)
    assert (eb.get("a/b/f"), eb.generations("a/b/f")) == (b"x", [2, 1])


def test_a_trailing_slash_means_a_directory(eb):
    eb.put("dir/f", b"x")
    for command in ("get", "stat", "ls", "history", "rm"):
        assert "not a directory" in eb.fails(1, command, "dir/f/")
    assert "not a directory" in eb.fails(1, "mv", "dir/f/", "g")
    eb.put("g", b"y")
    assert "not a directory" in eb.fails(1, "mv", "-T", "g", "dir/f/")
    assert "not a directory" in eb.fails(1, "sync", "set", "dir/f/", "--all-namespaces")
    eb("mv", "dir/", "moved")
    assert eb.get("moved/f") == b"x"

    eb("rm", "g")
    for words in (["rm", "--purge", "g/"], ["history", "g/"], ["rollback", "g/", 1]):
        assert "not a directory" in eb.fails(1, *words)
    assert eb.generations("g") == [1]

    eb("rm", "-r", "moved")
    eb.put("moved", b"a file in its place")
    assert eb.json("ls", "--removed", "moved/") == eb.json("ls", "--removed", "moved") != []


def test_json_escapes_what_a_terminal_would_obey(eb):
    name = "\u00e9\x7f\x9b\u061c\u202e\u2066\u2028\U0001f600"
    eb.put(name, b"")
    printed = eb("ls", "--json").text
    assert "\u00e9\\u007F\\u009B\\u061C\\u202E\\u2066\\u2028\U0001f600" in printed
    assert eb.json("ls")[0]["name"] == name
