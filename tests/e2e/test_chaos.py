"""Writers, readers, publishers, followers, collectors, mistakes and upgrades on three members, while
all of them are killed and frozen.

ETCDBLOB_CHAOS_FAULTS sets the length and ETCDBLOB_CHAOS_SEED the faults and the work. The seed
does not fix the timing, so a failure may need several runs to come back. -s shows the totals,
and journal.log in the test's folder what happened when.
"""

from __future__ import annotations

import base64
import functools
import json
import os
import random
import signal
import subprocess
import threading
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from mount_fixtures import Mount, detach, require_fuse
from support import KIB, PATIENCE, random_bytes, text_bytes, wait_until
from test_format_1 import SAMPLES, assert_holds_the_sample
from trees import fetch, make_tree, numbered, read_tree

FAULTS = int(os.environ.get("ETCDBLOB_CHAOS_FAULTS", "18"))
SEED = int(os.environ.get("ETCDBLOB_CHAOS_SEED", "1"))
LEASE_SECONDS = 2
PATIENT = ("--timeout", "60s")
STATE = json.dumps({"version": 4, "serial": 7, "lineage": "l", "resources": []}, indent=2).encode()
OLD_PREFIXES = [f"/old-{n}" for n in range(2 + FAULTS // 18)]


@functools.cache
def body(kind: int) -> bytes:
    """There are few, so saves keep wanting chunks that have just become garbage."""
    if kind < 4:
        return random_bytes(4 * KIB, kind)
    return random_bytes(600 * KIB, kind) if kind == 4 else text_bytes(1500 * KIB, kind)


def content(name: str, number: int) -> bytes:
    """A version says which it is at its end. Neighbours often differ by a patch's worth."""
    return body(random.Random(f"{SEED} {name} {number // 3}").randrange(8)) + b"%16d" % number


def bundle(version: int) -> dict:
    """Every other one takes several transactions."""
    return numbered(version, 40 if version % 2 else 4)


def assert_one_version(tree: dict) -> None:
    assert tree == bundle(int(tree["d0/f0"].split()[0])), "a mixed tree"


@dataclass
class File:
    """Has one writer, so its versions are saved in the order of their numbers."""

    name: str
    home: int  # the mount that writes it, and so shows its drafts as a local disk would
    acknowledged: int = 0
    refused: set[int] = field(default_factory=set)
    seen: set[int] = field(default_factory=set)

    def check(self, data: bytes, at_least: int) -> None:
        assert data[-16:].strip().isdigit(), f"{self.name}: torn read of {len(data)} bytes"
        number = int(data[-16:])
        whole = data == content(self.name, number)
        assert whole, f"{self.name}: torn read of version {number}"
        assert number >= at_least, f"{self.name}: read {number} after {at_least} was acknowledged"
        self.seen.add(number)


class Run:
    def __init__(self, eb, etcd) -> None:
        self.eb = eb
        self.etcd = etcd
        self.files = [File(f"f{n}", home=n // 2) for n in range(4)]
        self.mounts: list[Mount] = []
        self.clients: set[subprocess.Popen[bytes]] = set()
        self.totals: Counter[str] = Counter()
        self.lasting: list[bytes] = []
        self.journal: list[str] = []
        self.lock = threading.Lock()
        self.over = threading.Event()

    def count(self, what: str, detail: str = "") -> None:
        with self.lock:
            self.totals[what] += 1
            self.journal.append(f"{time.monotonic():.3f} {what} {detail}")

    def client(self, *words, data: bytes = b"") -> tuple[str, bytes]:
        """Runs a command that may be killed or frozen. Its outcome is done, refused or unknown."""
        process = self.eb.start(*words, stdin=subprocess.PIPE)
        with self.lock:
            self.clients.add(process)
        output, errors = process.communicate(data, timeout=PATIENCE)
        with self.lock:
            self.clients.remove(process)
            self.eb.started.remove(process)
        assert process.returncode in (0, 1, 4, -signal.SIGKILL), (words, process.returncode, errors)
        if process.returncode == 0:
            return "done", output
        return "unknown" if process.returncode < 0 or b"unknown" in errors else "refused", output

    @staticmethod
    def tool(*line, data: bytes = b"") -> tuple[str, bytes]:
        done = subprocess.run(line, input=data, capture_output=True, timeout=PATIENCE, check=False)
        return "done" if done.returncode == 0 else "unknown", done.stdout

    def folder(self, mount: int) -> Path:
        """It lies inside a mount, so nothing reaches the local disk while that is down."""
        return self.mounts[mount] / "d"

    def save(self, way: str, file: File, data: bytes) -> str:
        if way == "put":
            return self.client("put", "-", f"d/{file.name}", data=data)[0]
        folder = self.folder(file.home)
        target = folder / (file.name if way == "overwrite" else f"{file.name}.tmp")
        outcome, _ = self.tool("dd", f"of={target}", "bs=1M", "conv=fsync", data=data)
        if way == "rename" and outcome == "done":
            outcome, _ = self.tool("mv", "-T", target, folder / file.name)
        return outcome

    def write(self, rng: random.Random, files: list[File]) -> None:
        number = 0
        while not self.over.wait(0.05):
            number += 1
            file = rng.choice(files)
            way = rng.choice(["put", "put", "overwrite", "rename"])
            outcome = self.save(way, file, content(file.name, number))
            self.count(f"saves {outcome}", f"{file.name} {number} by {way}")
            if outcome == "done":
                file.acknowledged = number
            elif outcome == "refused":
                file.refused.add(number)

    def increment(self, rng: random.Random) -> None:
        """The counter's content is its generation, so a save that landed twice would show."""
        while not self.over.wait(rng.uniform(0, 0.3)):
            outcome, value = self.client("get", "counter")
            if outcome == "done":
                step = b"%d" % (int(value) + 1)
                condition = f"--if-generation={int(value)}"
                outcome, _ = self.client("put", "-", "counter", condition, data=step)
                self.count(f"increments {outcome}")

    def read(self, rng: random.Random) -> None:
        while not self.over.wait(0.05):
            file = rng.choice(self.files)
            at_least, begun = file.acknowledged, time.monotonic()
            way = rng.choice(["get", "cat"])
            if way == "get":
                outcome, data = self.client("get", f"d/{file.name}")
            else:
                outcome, data = self.tool("cat", self.folder(1 - file.home) / file.name)
            detail = f"{file.name} {data[-16:].strip()!r} by {way}, begun at {begun:.3f}"
            self.count("reads done" if outcome == "done" else "reads failed", detail)
            if outcome == "done":
                file.check(data, at_least)

    def collect(self, rng: random.Random) -> None:
        while not self.over.wait(0.3):
            outcome, _ = self.client("gc", *(["--compact"] if rng.randrange(8) == 0 else []))
            self.count("passes done" if outcome == "done" else "passes failed")

    def make_mistakes(self, rng: random.Random) -> None:
        """None of these may cost the state."""
        while not self.over.wait(rng.uniform(0.2, 0.6)):
            bad = STATE[: rng.choice([0, len(STATE) // 2, len(STATE) - 1])]
            way = rng.choice(["put", "overwrite", "rename"])
            outcome = self.save(way, File("state", home=rng.randrange(2)), bad)
            self.count("mistakes", f"{len(bad)} bytes by {way}: {outcome}")

    def keep_history(self, rng: random.Random) -> None:
        """Under the default retention, every save stays."""
        while not self.over.wait(rng.uniform(0.1, 0.4)):
            data = b"%d" % rng.getrandbits(64)
            if self.client("-n", "lasting", "put", "-", "f", data=data)[0] == "done":
                self.lasting.append(data)
            if rng.randrange(4) == 0:
                self.client("-n", "lasting", "gc")

    def publish(self, rng: random.Random) -> None:
        source = self.eb.cwd / f"source{rng.getrandbits(32)}"
        while not self.over.wait(rng.uniform(0.1, 0.5)):
            outcome, _ = self.client("put", "-r", make_tree(source, bundle(rng.randrange(1000))), "b")
            self.count(f"publications {outcome}")

    def fetch(self, rng: random.Random) -> None:
        """Whatever becomes of the command, the directory has one version."""
        while not self.over.wait(rng.uniform(0.1, 0.4)):
            self.count("fetches " + self.client("get", "-r", "b", "fetched")[0])
            assert_one_version(read_tree(self.eb.cwd / "fetched"))

    def follow(self, rng: random.Random) -> None:
        followed = self.eb.cwd / "followed"
        while not self.over.is_set():
            process = self.eb.start("get", "-r", "b", followed, "--follow", stderr=subprocess.DEVNULL)
            self.over.wait(rng.uniform(0.2, 2))
            assert process.poll() is None
            process.kill()
            process.wait(PATIENCE)
            if followed.exists():
                assert_one_version(read_tree(followed / "..data"))
                self.count("followers killed")

    def upgrade(self, rng: random.Random) -> None:
        for prefix in OLD_PREFIXES:
            while not self.over.wait(rng.uniform(0, 2)):
                outcome, _ = self.client("--prefix", prefix, "-n", "plain", "put", "-", "new", data=b"new")
                self.count(f"upgrades {outcome}")
                if outcome == "done":
                    break
        self.over.wait()

    def some_client(self, rng: random.Random) -> subprocess.Popen[bytes]:
        def running() -> list[subprocess.Popen[bytes]]:
            with self.lock:
                return [process for process in self.clients if process.returncode is None]

        choice = rng.random()
        candidates = wait_until(running, "a running client")
        return candidates[int(choice * len(candidates))]

    def kill_client(self, rng: random.Random, _pause: float) -> None:
        self.some_client(rng).kill()

    def freeze_client(self, rng: random.Random, pause: float) -> None:
        freeze(self.some_client(rng), pause)

    def kill_mount(self, rng: random.Random, _pause: float) -> None:
        mount = rng.choice(self.mounts)
        assert mount.process.poll() is None, mount.log
        mount.kill()
        detach(mount)
        mount.start()

    def freeze_mount(self, rng: random.Random, pause: float) -> None:
        freeze(rng.choice(self.mounts).process, pause)

    def kill_member(self, rng: random.Random, pause: float) -> None:
        member = rng.randrange(3)
        self.etcd.kill(member)
        time.sleep(pause)
        self.etcd.start(member)

    def freeze_member(self, rng: random.Random, pause: float) -> None:
        freeze(rng.choice(self.etcd.members).process, pause)

    def kill_cluster(self, _rng: random.Random, _pause: float) -> None:
        self.etcd.kill()
        self.etcd.start()

    def faults(self, rng: random.Random):
        """Each kind comes up once in every round, and the cheap kinds more often."""
        round_ = [self.kill_cluster] + 2 * [self.kill_member, self.freeze_member, self.kill_mount]
        round_ += 2 * [self.freeze_mount, self.freeze_client] + 7 * [self.kill_client]
        while True:
            yield from rng.sample(round_, len(round_))

    def progress(self) -> int:
        with self.lock:
            return self.totals["saves done"]

    def disturb(self, rng: random.Random, workers) -> None:
        for _, fault in zip(range(FAULTS), self.faults(rng)):
            before, begun = self.progress(), time.monotonic()
            fault(rng, LEASE_SECONDS + 1 if rng.randrange(8) == 0 else rng.uniform(0.05, 0.5))
            self.count(fault.__name__, f"begun at {begun:.3f}")
            wait_until(lambda: self.progress() > before or any(w.done() for w in workers), "a save")
            if any(worker.done() for worker in workers):
                return


def freeze(process: subprocess.Popen[bytes], pause: float) -> None:
    process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(pause)
    finally:
        process.send_signal(signal.SIGCONT)


def work_under_faults(run: Run) -> None:
    jobs = [functools.partial(run.write, files=run.files[n::2]) for n in range(2)]
    jobs += 2 * [run.increment, run.read, run.collect]
    jobs += [run.make_mistakes, run.keep_history, run.upgrade, run.publish, run.publish, run.fetch, run.follow]
    with ThreadPoolExecutor(len(jobs)) as pool:
        workers = [pool.submit(job, random.Random(f"{SEED} {n}")) for n, job in enumerate(jobs)]
        try:
            run.disturb(random.Random(SEED), workers)
        finally:
            run.over.set()
        for worker in workers:
            worker.result()


def load_format_1(etcd, prefix: str) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for line in (SAMPLES / "keys.jsonl").read_text().splitlines():
        item = json.loads(line)
        if item["key"].startswith("/etcdblob/plain/"):
            key = base64.b64encode(item["key"].replace("/etcdblob", prefix, 1).encode()).decode()
            body = json.dumps({"key": key, "value": item["value"]}).encode()
            direct.open(f"{etcd.members[0].endpoint}/v3/kv/put", body, PATIENCE).close()


def members_agree(etcd) -> bool:
    report = json.loads(etcd.ctl("endpoint", "hashkv", "-w", "json"))
    return len({member["HashKV"]["hash"] for member in report}) == 1


def test_nothing_is_lost_torn_or_left_behind(offline, make_etcd):
    require_fuse()
    # Quick elections let more faults fit in the time; the short log bounds etcd's memory.
    flags = ["--heartbeat-interval=50", "--election-timeout=500", "--snapshot-count=1000"]
    etcd = make_etcd(members=3, flags=flags)
    eb = offline.on(etcd)
    eb.write_config(f"[default]\nlease = {LEASE_SECONDS}s\ntimeout = 3s\n")
    run = Run(eb, etcd)
    eb("ns", "create", "default", "--keep", 2, *PATIENT)
    eb.put("counter", b"1", *PATIENT)
    eb.put("d/state", STATE, *PATIENT)
    eb("put", "-r", make_tree(eb.cwd / "source", bundle(0)), "b", *PATIENT)
    fetch(eb, *PATIENT)
    eb("ns", "create", "lasting", *PATIENT)
    for prefix in OLD_PREFIXES:
        load_format_1(etcd, prefix)
    for file in run.files:
        eb.put(f"d/{file.name}", content(file.name, 0), *PATIENT)

    try:
        for name in ("one", "two"):
            run.mounts.append(Mount(eb, eb.cwd / name, PATIENT))
            run.mounts[-1].start()
        work_under_faults(run)
        for mount in run.mounts:
            assert mount.stop() in (0, 1), mount.log
    finally:
        for mount in run.mounts:
            mount.kill()
            detach(mount)
        (eb.cwd / "journal.log").write_text("\n".join(run.journal))
        print(f"seed {SEED}: {dict(sorted(run.totals.items()))}")

    for file in run.files:
        file.check(eb.get(f"d/{file.name}", *PATIENT), file.acknowledged)
        assert not file.seen & file.refused, "a save that was refused has landed"
    counter = int(eb.get("counter", *PATIENT))
    assert counter == eb.json("stat", "counter", *PATIENT)["generation"]
    assert 0 <= counter - 1 - run.totals["increments done"] <= run.totals["increments unknown"]
    assert run.totals["reads done"] and run.totals["passes done"]
    eb("verify", *PATIENT)
    assert run.totals["publications done"] and run.totals["followers killed"]
    assert_one_version(fetch(eb, *PATIENT))
    assert run.totals["mistakes"] and eb.get("d/state", *PATIENT) == STATE
    lasting = eb.with_env(ETCDBLOB_NAMESPACE="lasting")
    kept = [lasting.get("f", "--generation", n, *PATIENT) for n in lasting.generations("f", *PATIENT)]
    assert set(run.lasting) <= set(kept)
    for prefix in OLD_PREFIXES:
        assert_holds_the_sample(eb.with_env(ETCDBLOB_PREFIX=prefix, ETCDBLOB_NAMESPACE="plain"), "plain")

    root = f"{eb.prefix}/default"
    wait_until(lambda: not etcd.keys(f"{root}/leased/"), "the leases of killed clients to end")
    eb("gc", *PATIENT)
    usage = eb.json("df", *PATIENT)
    assert usage["stored_bytes"] == usage["current_bytes"] + usage["history_bytes"]
    for path in ("d", "counter", "b"):
        eb("rm", "-r", "--purge", path, *PATIENT)
    eb("gc", *PATIENT)
    assert etcd.keys(f"{root}/data/") == etcd.keys(f"{root}/stamp/") == []
    wait_until(lambda: members_agree(etcd), "the members to hold the same keys")
