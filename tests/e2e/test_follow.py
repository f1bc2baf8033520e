"""`get --follow`, `watch` and `lock`."""

import ctypes
import fcntl
import json
import os
import re
import select
import shutil
import signal
import socket
import ssl
import subprocess
from contextlib import suppress

import pytest
from agent_fixtures import fetch, samples
from certificates import issue
from support import PATIENCE, REPOSITORY, free_port, require_tool, wait_until
from terraform_fixtures import lock_info
from trees import kill_halfway, make_tree, mode_of, numbered, publish, read_tree

IN_MOVED_TO = 0x80


class Background:
    """A command whose output goes to files."""

    def __init__(self, eb, *words):
        self.out, self.err = (eb.cwd / f"{name}{len(eb.started)}" for name in ("stdout", "stderr"))
        with self.out.open("wb") as out, self.err.open("wb") as err:
            self.process = eb.start(*words, stdout=out, stderr=err)

    def logs(self, text, times=1):
        def logged():
            assert self.process.poll() is None, self.err.read_text()
            return self.err.read_text().count(text) >= times

        wait_until(logged, f"{text!r} in the log")
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.err.read_text()


def runs(eb):
    log = eb.cwd / "runs"
    return log.read_text().split() if log.exists() else []


def follow(eb, command="cat out/key >> runs; echo >> runs"):
    return Background(eb, "get", "-r", "b", "out", "--follow", "--exec", command)


@pytest.mark.threads
def test_the_command_runs_for_each_change_of_content_and_no_other(eb):
    out = eb.cwd / "out"
    publish(eb, {"key": b"1", "old": b""})
    follower = follow(eb)
    wait_until(lambda: runs(eb) == ["1"])
    inside = os.open(out / "..data", os.O_RDONLY)
    libc = ctypes.CDLL(None)
    watcher = libc.inotify_init()
    libc.inotify_add_watch(watcher, bytes(out), IN_MOVED_TO)

    publish(eb, {"key": b"2", "sub/new": b""})
    wait_until(lambda: runs(eb) == ["1", "2"])
    assert select.select([watcher], [], [], 0)[0] and b"..data" in os.read(watcher, 4096)
    assert sorted(os.listdir(inside)) == ["key", "old"]
    assert sorted(name for name in os.listdir(out) if name[0] != ".") == ["key", "sub"]

    eb.put("b/key", b"2")
    eb("chmod", "640", "b/key")
    wait_until(lambda: (out / "key").stat().st_mode & 0o777 == 0o640)
    follower.stop()
    follower = follow(eb).logs("up to date")
    eb.put("b/sub/new", b"edited")
    wait_until(lambda: len(runs(eb)) > 2)
    assert runs(eb) == ["1", "2", "2"] and (out / "sub/new").read_bytes() == b"edited"
    wait_until(lambda: len(list(out.glob("..etcdblob*"))) == 1, "the old trees to go")
    follower.stop()


def test_a_failed_command_is_tried_again_even_after_a_kill(eb):
    publish(eb, {"key": b"1"})
    follow(eb, "exit 7").logs("status 7", times=2).process.kill()
    follower = follow(eb)
    wait_until(lambda: runs(eb) == ["1"])
    follower.stop()


def test_the_last_good_files_outlast_a_removal_an_outage_and_a_compaction(offline, make_etcd):
    etcd = make_etcd()
    eb = offline.on(etcd)
    follower = follow(eb).logs("stays as it is")
    publish(eb, {"key": b"1"})
    wait_until(lambda: runs(eb) == ["1"])
    eb("rm", "-r", "b")
    follower.logs("no such file")
    eb("ns", "rm", "default", "--force")
    etcd.kill()
    follower.logs("for now")
    assert read_tree(eb.cwd / "out/..data") == {"key": b"1"}

    follower.process.send_signal(signal.SIGSTOP)
    etcd.start()
    publish(eb, {"key": b"2"})
    etcd.ctl("compact", etcd.revision())
    follower.process.send_signal(signal.SIGCONT)
    wait_until(lambda: runs(eb) == ["1", "2"])
    follower.stop()


@pytest.mark.parametrize("remake", [["mkdir", "b"], ["lock", "b/sub/key", "--", "true"]])
def test_an_empty_directory_in_a_bundles_place_is_not_delivered(eb, remake):
    publish(eb, {"key": b"1"})
    follower = follow(eb)
    wait_until(lambda: runs(eb) == ["1"])
    eb("rm", "-r", "b")
    eb(*remake)
    follower.logs("emptied").stop()
    follow(eb).logs("emptied").stop()
    assert runs(eb) == ["1"] and read_tree(eb.cwd / "out/..data") == {"key": b"1"}


def test_only_a_publication_takes_files_away(eb):
    data = eb.cwd / "out/..data"
    publish(eb, {"key": b"1", "cert": b"", "ca": b""})
    eb.put("b/key", b"2")
    follower = follow(eb)
    wait_until(lambda: runs(eb) == ["2"])
    eb("rm", "b/ca")
    follower.logs("names have been removed").stop()
    follower = follow(eb).logs("names have been removed")
    eb("rm", "b/cert", "b/key")
    follower.logs("emptied")
    assert runs(eb) == ["2"] and read_tree(data) == {"key": b"2", "cert": b"", "ca": b""}
    for tree in ({"key": b"2"}, {}):
        publish(eb, tree)
        wait_until(lambda tree=tree: read_tree(data) == tree)
    follower.stop()


def test_a_followed_directory_gets_the_bundles_new_mode(eb):
    source = make_tree(eb.cwd / "source", {"key": b"1"})
    follower = follow(eb)
    for mode in (0o700, 0o755):
        source.chmod(mode)
        eb("put", "-r", source, "b")
        wait_until(lambda mode=mode: (eb.cwd / "out").exists() and mode_of(eb.cwd / "out") == mode)
    follower.stop()


def test_a_follower_that_may_only_read_waits_for_a_killed_publication(offline, make_etcd):
    etcd = make_etcd()
    eb = offline.on(etcd)
    publish(eb, numbered(1, 900))
    kill_halfway(eb, etcd, "put", "-r", make_tree(eb.cwd / "source", numbered(2, 900)), "b")
    for words in ("user add root:root", "user add reader:pw", "role add reader", "user grant-role reader reader",
                  f"role grant-permission --prefix reader read {eb.prefix}/", "auth enable"):
        etcd.ctl(*words.split())
    follower = Background(eb, "get", "b/d2/f899", "copy", "--follow", "--user", "reader:pw").logs("stopped halfway")
    assert eb.get("b/d2/f899", "--user", "root:root") == b"2 899"
    follower.logs("is updated").stop()
    assert (eb.cwd / "copy").read_bytes() == b"2 899"


def test_one_file_through_a_link_that_moves(eb, a):
    for name in ("v1", "v2"):
        eb.put(f"{name}/f", name.encode())
    (a / "current").symlink_to("v1")
    follower = Background(eb, "get", "current/f", "copy", "--follow", "--exec", "cat copy >> runs; echo >> runs")
    wait_until(lambda: runs(eb) == ["v1"])
    a.sh("ln -sfn v2 current")
    wait_until(lambda: runs(eb) == ["v1", "v2"])
    eb.put("v2/f", b"v2")
    eb.put("v2/f", b"v3")
    wait_until(lambda: runs(eb) == ["v1", "v2", "v3"])
    follower.stop()


def test_a_follower_takes_over_from_get_but_from_nobody_else(eb):
    publish(eb, {"key": b"1"})
    eb("get", "-r", "b", "out")
    inodes = [(eb.cwd / path).stat().st_ino for path in ("out", "out/key")]
    follow(eb).logs("up to date").stop()
    assert runs(eb) == [] and (eb.cwd / "out/key").is_symlink()
    assert [(eb.cwd / path).stat().st_ino for path in ("out", "out/key")] == inodes
    eb.fails(4, "get", "-r", "b", make_tree(eb.cwd / "alike", {"key": b"1"}), "--follow")
    (eb.cwd / "theirs").mkdir()
    (eb.cwd / "theirs/notes").touch()
    eb.fails(4, "get", "-r", "b", "theirs", "--follow")


def test_nginx_serves_a_renewed_certificate_as_the_manual_says(eb):
    def renew(name):
        issue(eb.cwd, name, "ca")
        publish(eb, {f"tls.{kind}": (eb.cwd / f"{name}.{ending}").read_bytes() for kind, ending in (("crt", "pem"), ("key", "key"))}, path="certs/web")

    def served():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as plain:
            with context.wrap_socket(plain, server_hostname="127.0.0.1") as tls:
                return tls.getpeercert()["subject"][0][0][1]

    port = free_port()
    issue(eb.cwd, "ca")
    context = ssl.create_default_context(cafile=eb.cwd / "ca.pem")
    server = re.search(r"```nginx\n(.*?)```", (REPOSITORY / "docs/bundles.md").read_text(), re.DOTALL)[1]
    server = server.replace("/run/tls", f"{eb.cwd}/tls").replace("443", f"127.0.0.1:{port}")
    folders = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (eb.cwd / "nginx.conf").write_text(f"daemon off; pid pid; events {{}} http {{ access_log off; {folders} {server} }}")
    nginx = [require_tool("nginx"), "-p", str(eb.cwd), "-e", "stderr", "-c", "nginx.conf"]

    renew("first")
    eb("get", "-r", "certs/web", "tls")
    with subprocess.Popen(nginx) as process:
        try:
            wait_until(lambda: served() == "first")
            follower = Background(eb, "get", "-r", "certs/web", "tls", "--follow", "--exec", " ".join([*nginx, "-s", "reload"]))
            follower.logs("up to date")
            renew("second")
            wait_until(lambda: served() == "second")
            follower.stop()
        finally:
            process.terminate()


def events(watcher):
    lines = [json.loads(line) for line in watcher.out.read_text().splitlines()]
    return [(line["event"], line["path"], line["generation"]) for line in lines]


def test_watch_prints_each_change_under_a_path(eb):
    eb.put("d/old", b"x")
    watcher = Background(eb, "watch", "d", "--json").logs("watching")
    plain = Background(eb, "watch").logs("watching")
    eb.put("d2/elsewhere", b"x")
    eb.put("d/sub/f\x1b", b"x")
    eb("chmod", "644", "d/old")
    eb("mv", "d/sub", "d/moved")
    eb("rm", "d/moved/f\x1b")
    publish(eb, {"key": b"1"}, path="d/b")
    wait_until(lambda: len(events(watcher)) == 8)
    assert events(watcher) == [
        ("created", "d/sub", None), ("saved", "d/sub/f\x1b", 1), ("changed", "d/old", 1),
        ("created", "d/moved", None), ("removed", "d/sub", None), ("removed", "d/moved/f\x1b", 1),
        ("saved", "d/b", 1), ("saved", "d/b/key", 1)]
    assert all("@" in json.loads(line)["author"] for line in watcher.out.read_text().splitlines()[-3:])
    wait_until(lambda: "d/b/key" in plain.out.read_text())
    assert "d2/elsewhere" in plain.out.read_text() and "\x1b" not in plain.out.read_text()
    for each in (watcher, plain):
        each.stop()


def test_watch_follows_a_link_that_moves(eb):
    publish(eb, {"v1/f": b"1", "v2/f": b"2", "cur": "v1"})
    watcher = Background(eb, "watch", "b/cur/f", "--json").logs("watching")
    for path in ("b/v2/f", "b/v1/f"):
        eb.put(path, b"3")
    assert wait_until(lambda: events(watcher)) == [("saved", "b/v1/f", 2)]
    publish(eb, {"v1/f": b"3", "v2/f": b"3", "cur": "v2"})
    for path in ("b/v1/f", "b/v2/f"):
        eb.put(path, b"4")
    wait_until(lambda: len(events(watcher)) == 3)
    assert events(watcher)[1:] == [("changed", "b/cur", None), ("saved", "b/v2/f", 3)]
    watcher.stop()


@pytest.mark.each_etcd
@pytest.mark.parametrize("compacted", [False, True])
def test_watch_replays_a_break_or_says_that_it_cannot(offline, make_etcd, compacted):
    etcd = make_etcd()
    eb = offline.on(etcd)
    eb.put("f", b"1")
    watcher = Background(eb, "watch", "--json").logs("watching")
    watcher.process.send_signal(signal.SIGSTOP)
    etcd.restart()
    for content in (b"2", b"3"):
        eb.put("f", content)
    if compacted:
        etcd.ctl("compact", etcd.revision())
    watcher.process.send_signal(signal.SIGCONT)
    wait_until(lambda: events(watcher) == ([("gap", "", None)] if compacted else [("saved", "f", 2), ("saved", "f", 3)]))
    watcher.stop()


def test_a_compaction_before_a_break_costs_an_idle_watch_nothing(offline, make_etcd):
    def reports():
        counts = samples(fetch(f"{etcd.endpoints}/metrics")[1])
        return sum(count for name, count in counts.items() if name.startswith('grpc_server_msg_sent_total{grpc_method="Watch"'))

    etcd = make_etcd(flags=["--experimental-watch-progress-notify-interval=100ms"])
    eb = offline.on(etcd)
    eb.put("f", b"1")
    watcher = Background(eb, "watch", "--json").logs("watching")
    for _ in range(2):
        etcd.put("another client's", b"key")
    etcd.ctl("compact", etcd.revision())
    before = reports()
    wait_until(lambda: reports() > before + 2)
    etcd.restart()
    eb.put("f", b"2")
    assert wait_until(lambda: events(watcher)) == [("saved", "f", 2)]
    watcher.stop()


@pytest.mark.each_etcd
@pytest.mark.parametrize("saves", [0, 3])
def test_watch_replays_nothing_of_another_history(offline, make_etcd, saves):
    """The cluster keeps its id, and with enough saves it passes the revision that was last seen."""
    etcd = make_etcd()
    eb = offline.on(etcd)
    eb.put("f", b"1")
    etcd.ctl("snapshot", "save", eb.cwd / "snapshot")
    watcher = Background(eb, "watch", "--json").logs("watching")
    eb.put("f", b"lost")
    wait_until(lambda: events(watcher) == [("saved", "f", 2)])
    watcher.process.send_signal(signal.SIGSTOP)
    etcd.kill()
    member = etcd.members[0]
    shutil.rmtree(member.data)
    etcd.ctl(
        *("snapshot", "restore", eb.cwd / "snapshot", "--data-dir", member.data, "--name", member.name),
        f"--initial-cluster={member.name}={member.peer_url}",
        f"--initial-advertise-peer-urls={member.peer_url}",
        f"--initial-cluster-token={etcd.folder}",
    )
    etcd.start()
    for number in range(saves):
        eb.put("f", b"%d" % number)
    watcher.process.send_signal(signal.SIGCONT)
    wait_until(lambda: len(events(watcher)) > 1)
    assert events(watcher) == [("saved", "f", 2), ("gap", "", None)]
    watcher.stop()


def locked(eb, script, *words):
    return ["lock", "f", *words, "--", "sh", "-ec", script, eb.program]


def test_a_locked_command_saves_as_one_run_and_keeps_others_out(eb, a, serve):
    eb.put("f", b"0")
    holder = eb.start(*locked(eb, 'echo 1 | "$0" put - f; echo 2 | "$0" put - f; echo in; read line; exit 9'), stdin=subprocess.PIPE)
    assert holder.stdout.readline() == b"in\n"
    assert [lock["kind"] for lock in eb.json("locks")] == ["command"]
    eb.fails(4, "put", "/dev/null", "f")
    eb.fails(4, *locked(eb, "true", "--wait", "0s"))
    assert serve(eb)("LOCK", "/default/f", lock_info("x")).status == 423
    with (a / "f").open("r+b") as file:
        for take in (fcntl.flock, fcntl.lockf):
            with pytest.raises(OSError):
                take(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    waiter = eb.start(*locked(eb, '"$0" lock f -- "$0" get f'))
    assert b"waiting" in waiter.stderr.readline()
    holder.communicate(b"\n", PATIENCE)
    assert holder.returncode == 9 and waiter.communicate(timeout=PATIENCE)[0] == b"2\n"
    assert [(each["run"], each["run_status"]) for each in eb.json("history", "f")] == [(2, "finished")] * 2 + [(1, "finished")]
    assert eb.json("locks") == []


def test_a_lost_lock_stops_the_command_and_fails_its_saves(eb):
    script = 'trap \'echo late | "$0" put - other || echo refused; exit\' TERM; echo in; while :; do sleep 0.1 || :; done'
    holder = eb.start(*locked(eb, script))
    assert holder.stdout.readline() == b"in\n"
    eb("unlock", "f", eb.json("locks")[0]["id"])
    output, errors = holder.communicate(timeout=PATIENCE)
    assert (holder.returncode, output) == (4, b"refused\n") and b"was stopped" in errors
    eb.fails(3, "get", "other")


@pytest.mark.parametrize(
    "change",
    ["chmod 644 f", "mkdir d", "tag add f new", "tag rm f old", "hold add f --for g", "sync set f --all-namespaces"],
)
def test_a_lost_lock_fails_every_other_change(eb, change):
    eb.put("f", b"x")
    eb.put("g", b"x")
    eb("tag", "add", "f", "old")
    script = f'trap \'"$0" {change} || echo $?; exit\' TERM; echo in; while :; do sleep 0.1 || :; done'
    holder = eb.start(*locked(eb, script))
    assert holder.stdout.readline() == b"in\n"
    eb("unlock", "f", eb.json("locks")[0]["id"])
    assert holder.communicate(timeout=PATIENCE)[0] == b"4\n"


@pytest.mark.parametrize("mode, parents", [("644", "0755"), ("640", "0750"), ("600", "0700")])
def test_the_parents_that_a_lock_makes_end_as_a_put_would_make_them(eb, mode, parents):
    eb("lock", "pub/tls/ca", "--", eb.program, "put", "--mode", mode, "/dev/null", "pub/tls/ca")
    assert [eb.json("stat", path)["mode"] for path in ("pub", "pub/tls")] == [parents] * 2


def test_a_command_is_stopped_when_etcd_is_out_of_reach(offline, make_etcd):
    etcd = make_etcd()
    eb = offline.on(etcd)
    holder = eb.start(*locked(eb, "echo in; sleep 600", "--lease", "2s"))
    assert holder.stdout.readline() == b"in\n"
    etcd.freeze()
    assert b"was stopped" in holder.communicate(timeout=PATIENCE)[1]
