"""An endpoint that leads to another cluster, as a member that lost its data and started alone does."""

from __future__ import annotations

import shutil
from contextlib import closing

import pytest

from etcd_server import Etcd
from support import wait_until
from terraform_fixtures import basic

pytestmark = pytest.mark.each_etcd
QUICK = ["--heartbeat-interval=50", "--election-timeout=500"]


def take_over(make_etcd, cluster: Etcd, member: int) -> Etcd:
    """Starts a new, empty cluster at a member's address."""
    stray = make_etcd()
    stray.kill()
    cluster.kill(member)
    stray.members[0].endpoint = cluster.members[member].endpoint
    stray.start()
    return stray


def test_a_member_that_comes_back_empty_is_not_used(offline, make_etcd, serve):
    etcd = make_etcd(members=3, flags=QUICK)
    eb = offline.on(etcd)
    eb.put("f", b"first")
    running = serve(eb)
    assert running("GET", "/default/f").body == b"first"
    stray = take_over(make_etcd, etcd, 0)

    assert running("GET", "/default/f").body == b"first"
    assert serve(eb)("GET", "/default/f").body == b"first"
    assert eb.get("f") == b"first"
    eb.put("f", b"second")
    assert running("GET", "/default/f").body == b"second"

    # A server that had moved on from the first member meets the stray only when the others fail.
    etcd.kill(1)
    with closing(running.connect()) as connection:
        connection.request("GET", "/default/f", headers={"Authorization": basic("alice:wonderland")})
        wait_until(lambda: f"{etcd.members[0].port}: it belongs to another cluster" in running.log.read_text())
    assert "different clusters" in eb.fails(1, "put", "-", "f", "--timeout=2s", input=b"third")
    etcd.kill(2)
    assert "lost its data" in eb.fails(1, "put", "-", "f", "--timeout=2s", input=b"third")
    assert stray.revision() == 1


def test_one_member_that_answers_is_enough_if_it_has_peers(offline, make_etcd):
    etcd = make_etcd(members=3, flags=QUICK)
    for words in ("user add root:secret", "user grant-role root root", "auth enable"):
        etcd.ctl(*words.split())
    eb = offline.on(etcd).with_env(ETCDCTL_USER="root:secret")
    eb.put("f", b"saved", "--endpoints", f"unix:gone,unix:lost,{etcd.members[0].endpoint}")
    assert eb.get("f") == b"saved"


def test_two_clusters_with_no_majority_are_refused(eb, etcd, make_etcd):
    eb.put("f", b"first")
    other = make_etcd()
    both = f"--endpoints={other.endpoints},{etcd.endpoints}"
    assert "different clusters" in eb.fails(1, "get", "f", both)
    assert "different clusters" in eb.fails(1, "put", "-", "f", both, input=b"second")
    assert other.revision() == 1 and eb.get("f") == b"first"


def test_running_clients_wait_out_an_empty_cluster_and_follow_a_restore(offline, make_etcd, serve, mount):
    etcd = make_etcd()
    eb = offline.on(etcd)
    eb.put("f", b"in the snapshot")
    server, mounted = serve(eb, "--timeout=2s"), mount(runner=eb)
    etcd.ctl("snapshot", "save", etcd.folder / "snapshot")
    mounted.sh("echo later > f")
    wait_until(lambda: server("GET", "/default/f").body == b"later\n")

    new = take_over(make_etcd, etcd, 0)
    assert server("GET", "/default/f").status == 503
    assert server("POST", "/default/f", b"{}").status == 503
    assert "restore etcd from a snapshot" in server.log.read_text()
    assert new.revision() == 1

    member = new.members[0]
    new.kill()
    shutil.rmtree(member.data)
    new.ctl(
        *("snapshot", "restore", etcd.folder / "snapshot", f"--name={member.name}", f"--data-dir={member.data}"),
        f"--initial-cluster={member.name}={member.peer_url}",
        f"--initial-advertise-peer-urls={member.peer_url}",
    )
    new.start()
    wait_until(lambda: server("GET", "/default/f").body == b"in the snapshot")
    assert mounted.sh("cat f") == "in the snapshot"
    assert "cluster id has changed" in mounted.log
