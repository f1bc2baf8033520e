"""Tiny benchmark runs. They check what is measured and what is left behind, never a time."""

import os
import shutil
import signal
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import KIB, MIB, PATIENCE, require_tool, wait_until

TINY = ("--size", "1MiB", "--runs", 1)


def mounts_under(folder):
    points = [line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines()]
    return [point for point in points if point.startswith(str(folder))]


def processes_in(folder):
    """Those that work in the folder, as etcd does, or name it, as a mount does."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            about = (process / "cmdline").read_bytes() + os.fsencode(os.readlink(process / "cwd"))
        except OSError:
            continue
        if os.fsencode(folder) in about:
            found.append(about)
    return found


@pytest.fixture
def folder(tmp_path):
    """Where bench works. Nothing may be left of it afterwards."""
    for tool in ("etcdctl", "zstd", "gzip"):
        require_tool(tool)
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("/dev/fuse cannot be opened")
    path = tmp_path / "work"
    path.mkdir()
    yield path
    assert not mounts_under(path)
    assert not list(path.iterdir())
    wait_until(lambda: not processes_in(path), "the benchmark's processes to end")


def keys_of(runner, etcd):
    return etcd.keys(runner.prefix)


def test_the_workloads_on_a_given_etcd(eb, etcd, folder):
    report = eb.json(
        "bench", *TINY, "--saves", 2, "--chart", "chart.svg",
        "--workloads", "state,random,small,in-place,encryption,series,neighbour,members,diff",
        "--folder", folder, "--endpoints", etcd.endpoints, timeout=3 * PATIENCE,
    )  # fmt: skip
    rows = {(row["workload"], row["step"], row["subject"]): row for row in report["results"]}
    assert not report["own_etcd"] and not report["skipped"]
    assert all(row["seconds"] > 0 for row in rows.values())

    def sent(*key):
        return rows[key]["etcd_bytes"]

    # Equal bytes for each subject show that none deduplicated on another's.
    for subject in ("mount", "command", "library", "raw-etcd"):
        assert MIB < sent("random", "first-write", subject) < 1.1 * MIB
    for subject in ("mount", "command", "library", "zstd-script", "gzip-script"):
        assert MIB / 12 < sent("state", "first-write", subject) < MIB / 8
    assert sent("state", "1-edit", "mount") < 16 * KIB < sent("state", "1-edit", "zstd-script")
    assert sent("small", "replace", "mount") > 4 * KIB

    mount, script = (rows["state", "first-write", name] for name in ("mount", "zstd-script"))
    assert mount["speed_against"]["zstd-script"] == pytest.approx(script["seconds"] / mount["seconds"])
    assert rows["random", "cold-read", "command"]["received_bytes"] > MIB
    assert script["writes"] == 1 and script["trips"] is None

    assert "zstd-script" in ElementTree.parse(eb.cwd / "chart.svg").getroot().itertext()
    assert not keys_of(eb, etcd)


def test_scale_covers_its_sizes(eb, etcd, folder):
    words = ("--subjects", "mount", "--folder", folder, "--endpoints", etcd.endpoints)
    report = eb.json("bench", "--size", "64KiB", "--runs", 1, "--workloads", "scale", *words)
    assert {row["size"] // KIB for row in report["results"]} == {1, 8, 64, 640, 1024}


def test_own_etcd_and_markdown(offline, folder):
    runner = offline.with_env(ETCDCTL_ENDPOINTS=f"unix:{folder}/not-to-be-used")
    words = ("--workloads", "Members", "--subjects", "mount", "--folder", folder)
    text = runner("bench", *TINY, *words).text
    table = [line for line in text.splitlines() if line.startswith("|")]
    steps = [line.split("|")[1].strip() for line in table[2:]]
    assert steps == ["first-write", "cold-read", "1-edit", "100-edits"]
    assert len({len(line) for line in table}) == 1


@pytest.mark.parametrize("given", [False, True])
def test_an_interrupt_cleans_up(eb, etcd, folder, given):
    where = ("--endpoints", etcd.endpoints) if given else ()
    endless = ("--workloads", "series", "--saves", 100000)
    bench = eb.start("bench", *TINY, *endless, "--folder", folder, *where)
    wait_until(lambda: len(mounts_under(folder)) == 2, "a writer's and a reader's mount")
    os.killpg(bench.pid, signal.SIGINT)
    assert bench.wait(PATIENCE) != 0
    assert not keys_of(eb, etcd)


def test_wrong_bytes_fail_the_run(eb, etcd, folder, tmp_path):
    faulty = tmp_path / "bin" / "gzip"
    faulty.parent.mkdir()
    faulty.write_text(f'#!/bin/bash\n{shutil.which("gzip")} "$@" | '
                      'if [ "$1" = -d ]; then sed "\\$s/}/]/"; else cat; fi\n')  # fmt: skip
    faulty.chmod(0o755)
    runner = eb.with_env(PATH=f"{faulty.parent}:{eb.env['PATH']}")
    words = ("--subjects", "gzip-script", "--folder", folder, "--endpoints", etcd.endpoints)
    assert "differs from what was saved" in runner("bench", *TINY, *words, status=6).stderr
    assert not keys_of(eb, etcd)


def test_it_keeps_clear_of_a_given_quota(eb, etcd, folder):
    words = ("--folder", folder, "--endpoints", etcd.endpoints, "--quota", "16MiB")
    assert "smaller --size" in eb("bench", *TINY, *words, status=5).stderr
    assert not keys_of(eb, etcd)


@pytest.mark.parametrize(
    ("option", "value", "remedy"),
    [
        ("--size", "12", "64KiB to 1GiB"),
        ("--runs", "0", "--runs"),
        ("--round-trip", "1m", "at most 1s"),
        ("--bandwidth", "0", "at least 1KiB"),
        ("--workloads", "state,bogus", "choose from state, random"),
        ("--subjects", "idle", "none of these subjects"),
        ("--folder", "absent", "choose another"),
    ],
)
def test_bad_options(offline, option, value, remedy):
    assert remedy in offline.fails(2, "bench", option, value)


def rows_of(report):
    return {(row["step"], row["subject"], row["size"]): row for row in report["results"]}


def test_a_link_delays_throttles_and_counts(offline, folder):
    words = ("--workloads", "random", "--subjects", "raw-etcd", "--folder", folder)
    report = offline.json("bench", *TINY, *words, "--round-trip", "100ms", "--bandwidth", "4MiB")
    write, read = (rows_of(report)[step, "raw-etcd", MIB] for step in ("first-write", "cold-read"))
    # HTTP/2's greeting, the client's first call, and the one request.
    assert (write["trips"], write["writes"], read["trips"], read["writes"]) == (3, 1, 3, 0)
    for row, figure in ((write, "etcd_bytes"), (read, "received_bytes")):
        assert MIB < row[figure] < 1.05 * MIB
        assert row["seconds"] > 0.1 + 0.25  # a floor, which a slow machine also meets


def test_trips_and_start_up(offline, folder):
    words = ("--workloads", "trips,start-up", "--round-trip", "1ms", "--folder", folder)
    rows = rows_of(offline.json("bench", "--size", "256KiB", "--runs", 1, *words))
    assert rows["get", "command", 4 * KIB]["writes"] == 0 < rows["put", "command", 4 * KIB]["writes"]
    assert rows["cp-r", "mount", 100]["trips"] >= 100
    assert rows["locked-save", "http", 256 * KIB]["writes"] >= 3
    assert rows["reread", "mount", 256 * KIB]["received_bytes"] > 0
    for subject in ("command", "zstd-alone"):
        assert 16 * KIB < rows["first-write", subject, 256 * KIB]["stored_bytes"] < 64 * KIB
    assert rows["version", "command", 0]["speed_against"]["etcdctl"] > 0


def test_terraform_beside_its_own_backends(offline, folder):
    if not shutil.which("tofu"):
        require_tool("terraform")
    with tempfile.TemporaryDirectory() as reachable:  # by PostgreSQL's user, if we are root
        os.chmod(reachable, 0o711)
        report = offline.json("bench", *TINY, "--workloads", "terraform", "--folder", reachable)
        assert not os.listdir(reachable)
        wait_until(lambda: not processes_in(reachable), "the benchmark's processes to end")
    if report["skipped"]:
        pytest.skip(str(report["skipped"]))
    applies = {row["subject"]: row for row in report["results"] if row["step"] == "apply"}
    assert applies.pop("local-backend")["trips"] is None
    assert applies.keys() == {"mount", "http", "pg-backend"}
    assert all(row["trips"] >= 3 for row in applies.values())
    assert applies["pg-backend"]["etcd_bytes"] > 16 * KIB


def test_growth_measures_each_step_at_two_sizes(offline, folder):
    words = ("--workloads", "growth", "--files", 10, "--folder", folder)
    rows = rows_of(offline.json("bench", *words, timeout=3 * PATIENCE))
    assert len(rows) == 2 * len({step for step, *_ in rows}) == 26
    assert rows["backup-save", "command", 100]["received_bytes"] > 100 * 200
    assert rows["ls-attributes", "mount", 10]["calls"] > 0
    assert rows["idle-agent", "agent", 10]["threads"] > 0


def test_the_server_on_a_given_etcd(eb, etcd, folder):
    words = ("--workloads", "trips", "--subjects", "http", "--endpoints", etcd.endpoints)
    rows = eb.json("bench", *TINY, *words, "--folder", folder)["results"]
    assert rows and all(row["writes"] >= 3 and row["trips"] is None for row in rows)
    assert not keys_of(eb, etcd)


def test_a_given_etcd_has_no_link(eb, etcd):
    words = ("--endpoints", etcd.endpoints, "--round-trip", "5ms")
    assert "the etcd that bench starts" in eb.fails(2, "bench", *words)
