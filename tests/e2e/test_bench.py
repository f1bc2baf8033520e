"""Tiny benchmark runs. They check what is measured and what is left behind, never a time."""

import os
import shutil
import signal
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

    targets = {target["name"]: target for target in report["targets"]}
    mount, script = (rows["state", "first-write", name] for name in ("mount", "zstd-script"))
    assert targets["write_vs_zstd"]["value"] == pytest.approx(script["seconds"] / mount["seconds"])
    assert len(targets) == 14
    assert all(target["met"] is None for target in targets.values())  # not at this size

    assert "zstd-script" in ElementTree.parse(eb.cwd / "chart.svg").getroot().itertext()
    assert not keys_of(eb, etcd)


def test_scale_covers_its_sizes(eb, etcd, folder):
    words = ("--subjects", "mount", "--folder", folder, "--endpoints", etcd.endpoints)
    report = eb.json("bench", "--size", "64KiB", "--runs", 1, "--workloads", "scale", *words)
    assert {row["size"] // KIB for row in report["results"]} == {1, 8, 64, 640, 1024}
    names = [target["name"] for target in report["targets"]]
    assert names == ["scale_write", "scale_read", "scale_memory"]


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
        ("--workloads", "state,bogus", "choose from state, random"),
        ("--subjects", "idle", "none of these subjects"),
        ("--folder", "absent", "choose another"),
    ],
)
def test_bad_options(offline, option, value, remedy):
    assert remedy in offline.fails(2, "bench", option, value)
