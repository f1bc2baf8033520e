"""What everyday work costs etcd, in calls and bytes, and that the short cuts change no result."""

from __future__ import annotations

import json
import os
import re
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest
from support import MIB, PATIENCE, random_bytes, text_bytes, wait_until
from terraform_fixtures import basic, lock_info, state_of


@pytest.fixture
def own(make_etcd):
    return make_etcd()


@pytest.fixture
def eb(offline, own):
    return offline.on(own)


def counters(etcd):
    with urllib.request.urlopen(f"http://{etcd.endpoints.split('//')[-1]}/metrics", timeout=PATIENCE) as reply:
        page = reply.read().decode()

    def value(pattern):
        return int(sum(float(found) for found in re.findall(rf"^{pattern}\S* (\S+)$", page, re.M)))

    return {
        "calls": value('grpc_server_started_total{grpc_method="Txn"'),
        "leases": value('grpc_server_started_total{grpc_method="LeaseGrant"'),
        "sent": value("etcd_network_client_grpc_sent_bytes_total"),
    }


@contextmanager
def cost(etcd):
    spent, before = {}, counters(etcd)
    yield spent
    spent.update({name: value - before[name] for name, value in counters(etcd).items()})


def edited(content):
    return content[: len(content) // 2] + b"an edit" + content[len(content) // 2 :]


def test_small_commands_read_each_thing_once(eb, own):
    eb.put("f", b"one")
    for words, most in ((["get", "f"], 2), (["ls"], 1)):
        with cost(own) as spent:
            eb(*words)
        assert 0 < spent["calls"] <= most, words
    with cost(own) as spent:
        eb.put("f", b"two")
    assert spent["calls"] <= 4 and spent["leases"] == 1


def test_a_second_mount_downloads_only_the_edit(eb, own, mount):
    content = text_bytes(16 * MIB)
    eb.put("f", content)
    path = mount().path / "f"
    assert path.read_bytes() == content
    eb.put("f", edited(content))
    with cost(own) as spent:
        assert path.read_bytes() == edited(content)
    assert spent["sent"] < 32 * 1024


def test_a_rename_over_a_known_file_is_one_call(eb, own, mount):
    folder = mount().path
    (folder / "f").write_text("one")
    (folder / "f.tmp").write_text("two")
    with cost(own) as spent:
        os.rename(folder / "f.tmp", folder / "f")
    assert spent["calls"] <= 2  # the collector may look at its schedule meanwhile
    assert eb.get("f") == b"two"


def test_an_unlock_is_one_call_and_never_frees_a_successor(eb, own, serve):
    server, url = serve(eb), "/default/team/state"
    assert server("LOCK", url, lock_info("first")).status == 200
    assert server("POST", f"{url}?ID=first", state_of(1, {})).status == 200
    with cost(own) as spent:
        assert server("UNLOCK", url, lock_info("first")).status == 200
    assert spent["calls"] == 1 and not own.keys(f"{eb.prefix}/default/meta/lock/")

    assert server("LOCK", url, lock_info("broken")).status == 200
    other = serve(eb)
    assert other("UNLOCK", url, b"").status == 200
    assert other("LOCK", url, lock_info("successor")).status == 200
    assert server("UNLOCK", url, lock_info("broken")).json()["ID"] == "successor"
    assert own.keys(f"{eb.prefix}/default/meta/lock/")


def test_a_slow_get_pins_its_generation(eb, own):
    content = random_bytes(40 * MIB)
    eb.put("f", content)
    reader = eb.start("get", "f")
    wait_until(lambda: own.keys(f"{eb.prefix}/default/leased/pin/"))
    eb("rm", "--purge", "f")
    eb("gc", "--compact")
    assert reader.communicate(timeout=PATIENCE)[0] == content


@pytest.mark.parametrize("purge", [[], ["--purge"]])
def test_rm_batches_plain_files_and_spares_the_rest(eb, own, mount, purge):
    folder = mount().path / "d"
    folder.mkdir()
    for number in range(60):
        (folder / f"f{number:02}").write_text(str(number))
    eb.put("holder", b"x")
    eb("hold", "add", "d/f07", "--for", "holder")
    with cost(own) as spent:
        assert "held" in eb("rm", "-r", "--yes", "d", *purge, status=None).stderr
    assert spent["calls"] < 60
    assert eb("ls", "d").text.split() == ["f07"]
    if purge:
        eb.fails(3, "history", "d/f30")
    else:
        assert eb.get("d/f30", "--generation", 1) == b"30"


def test_a_file_extended_with_zeros_reads_back(eb, mount):
    path = mount().path / "f"
    with open(path, "wb") as file:
        file.write(b"start")
        file.seek(9 * MIB + 1)
        file.write(b"middle")
        file.truncate(21 * MIB + 3)
    assert eb.get("f") == (b"start".ljust(9 * MIB + 1, b"\0") + b"middle").ljust(21 * MIB + 3, b"\0")
    os.truncate(path, 15 * 1024 * MIB)
    assert eb.json("stat", "f")["size"] == 15 * 1024 * MIB
    eb("verify")


def test_namespaces_are_listed_whatever_the_index_says(eb, own):
    names = ["a", "a-b", "a.b", "b", "c"]
    for name in names:
        eb("ns", "create", name)
    own.put(f"{eb.prefix}/.names/gone", b"")
    for name in ("a-b", "c", "a", "a.b", "b"):
        own.delete(f"{eb.prefix}/.names/{name}")
        assert sorted(item["name"] for item in eb.json("ns", "ls")) == names


def bundle_of(folder, count):
    folder.mkdir()
    for number in range(count):
        (folder / str(number)).write_bytes(random_bytes(1000, number))
    return folder


def test_a_publication_repeats_no_step_and_starts_no_collection(eb, own, tmp_path):
    eb("ns", "create", "default")
    with cost(own) as spent:
        eb("put", "-r", bundle_of(tmp_path / "many", 200), "many")
    assert spent["calls"] <= 40  # 14 reads of 15 names, 14 writes, and 6 of 36 chunks
    assert not own.keys(f"{eb.prefix}/default/upkeep/pass")


def test_a_limit_is_kept_without_reading_every_stamp(eb, own, tmp_path):
    eb("put", "-r", bundle_of(tmp_path / "many", 400), "many")
    eb("ns", "set", "default", "--limit", "20MiB")
    eb.put("first", b"counts them all")
    with cost(own) as spent:
        eb.put("second", b"does not")
    assert spent["sent"] < 10_000
    eb.put("large", random_bytes(15 * MIB))
    eb("rm", "-r", "--purge", "--yes", "many")
    eb("gc")
    assert "is full" in eb("put", "-", "more", input=random_bytes(6 * MIB, 1), status=5).stderr


def test_a_long_collection_runs_after_the_command_has_ended(eb, own):
    eb.put("f", random_bytes(3 * MIB))
    stamps = f"{eb.prefix}/default/stamp/"
    for start in range(0, 10_240, 128):
        puts = "".join(f'put {stamps}{number:064x} ""\n' for number in range(start, start + 128))
        own.ctl("txn", input=f"\n{puts}\n\n".encode())
    done = subprocess.run(
        [eb.program, "rm", "--purge", "f", "--log-level", "info"], env=eb.env, capture_output=True, timeout=PATIENCE
    )
    assert done.returncode == 0 and b"collected" not in done.stderr
    wait_until(lambda: json.loads(own.ctl("get", stamps, "--prefix", "--limit=1", "-wjson")).get("count", 0) == 0)


def test_equal_bytes_are_saved_if_the_state_goes_during_their_upload(eb, own, serve):
    content = json.dumps({"padding": "x" * 3 * MIB}).encode()
    eb.put("state", content)
    connection = serve(eb).connect()
    connection.putrequest("POST", "/default/state")
    connection.putheader("Authorization", basic("alice:wonderland"))
    connection.putheader("Content-Length", len(content))
    connection.endheaders(content[:-5])
    wait_until(lambda: own.keys(f"{eb.prefix}/default/leased/pin/"))
    eb("rm", "state")
    connection.send(content[-5:])
    assert connection.getresponse().status == 200
    assert eb.get("state") == content
