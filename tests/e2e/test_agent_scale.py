"""What a running agent costs etcd and its host, in counts that must not grow with what is idle."""

import signal
import time
from pathlib import Path

import pytest

from agent_fixtures import MeasuredAgent, fetch, samples
from support import MIB, random_bytes, wait_until

NAMESPACES = 24


def calls(agent):
    return agent.figure("etcd_calls_total")


def settled_calls(agent, seconds=1.5):
    """The count, once it has stood still."""

    def still():
        before = calls(agent)
        time.sleep(seconds)
        return calls(agent) == before and before

    return wait_until(still, "the agent to fall silent")


def threads(agent):
    names = []
    for task in Path(f"/proc/{agent.process.pid}/task").iterdir():
        try:
            names.append((task / "comm").read_text().strip())
        except OSError:
            continue
    return names


def streams(etcd):
    return samples(fetch(f"{etcd.endpoints}/metrics")[1])["etcd_debugging_mvcc_watch_stream_total"]


def leases(etcd):
    """But for the one that is the cluster's clock."""
    return set(etcd.ctl("lease", "list").decode().splitlines()[1:]) - {b"etcdblob".hex()}


def arrives(eb, namespace, path, expected):
    wait_until(lambda: eb("-n", namespace, "get", path, status=None).stdout == expected, f"{path} in {namespace}", 60)


@pytest.mark.threads
@pytest.mark.each_etcd
def test_idle_namespaces_share_a_watch_that_resumes_and_cost_no_call_thread_or_lease(offline, make_etcd):
    etcd = make_etcd()
    eb = offline.on(etcd)
    eb.put("f", b"1")
    eb("sync", "set", "f", "--all-namespaces")
    for number in range(NAMESPACES):
        eb("ns", "create", f"n{number}")
    agent = MeasuredAgent(eb)
    eb("ns", "create", "late")
    arrives(eb, "late", "f", b"1")
    wait_until(lambda: eb("sync", "status", "--check", status=None).status == 0, "every copy")
    wait_until(lambda: agent.log.count("scrubbed namespace") == NAMESPACES + 2, "the scrubs")
    wait_until(lambda: not leases(etcd) and not {"eb-lease", "eb-worker"} & set(threads(agent)), "stores to close")
    assert streams(etcd) == 1 == threads(agent).count("etcd-watch")

    # A break costs less than a call for each namespace, and what it hid is still acted on.
    before = settled_calls(agent)
    agent.process.send_signal(signal.SIGSTOP)
    etcd.restart()
    eb.put("own", b"x", "-n", "n0")
    agent.process.send_signal(signal.SIGCONT)
    agent.shows(eb.json("df", "-n", "n0")["stored_bytes"], "stored_bytes", namespace="n0")
    assert settled_calls(agent, 6) - before < NAMESPACES

    # A compaction hides it for good, so everything is read again.
    agent.process.send_signal(signal.SIGSTOP)
    etcd.restart()
    eb.put("f", b"2")
    eb("ns", "rm", "late", "--force")
    etcd.ctl("compact", etcd.revision())
    agent.process.send_signal(signal.SIGCONT)
    arrives(eb, "n7", "f", b"2")
    agent.shows(None, "stored_bytes", namespace="late")

    # A namespace that stores much is cut out of the watch, which misses nothing meanwhile.
    eb.put("large", random_bytes(2 * MIB), "-n", "n3")
    eb.put("f", b"3")
    wait_until(lambda: streams(etcd) == 2, "the cut")
    arrives(eb, "n7", "f", b"3")
    before = agent.figure("etcd_received_bytes_total")
    eb.put("larger", random_bytes(8 * MIB, 1), "-n", "n3")
    wait_until(lambda: agent.figure("stored_bytes", namespace="n3") > 10 * MIB, "the count")
    assert agent.figure("etcd_received_bytes_total") - before < MIB
    agent.stop()


def test_a_save_costs_the_same_however_many_other_rules_there_are(eb, etcd):
    def cost_of_a_save(content):
        before = settled_calls(agent)
        eb.put("d/f", content)
        arrives(eb, "shop", "d/f", content)
        return settled_calls(agent) - before

    eb("ns", "create", "shop")
    eb("ns", "label", "shop", "env=prod")
    eb.put("d/f", b"0")
    eb("sync", "set", "d/f", "--selector", "env=prod")
    agent = MeasuredAgent(eb)
    alone = cost_of_a_save(b"1")

    # Some share its directory, some its name, and some its very path.
    for number in range(4):
        for namespace, path, label in [("default", f"d/g{number}", "prod"), ("default", f"e{number}/f", "prod"), (f"n{number}", "d/f", "test")]:
            eb.put(path, b"other", "-n", namespace)
            eb("sync", "set", path, "--selector", f"env={label}", "-n", namespace)
    wait_until(lambda: agent.log.count("scrubbed namespace") == 6, "the scrubs")
    # Checking a rule takes more than four calls, and some upkeep may fall into either count.
    assert cost_of_a_save(b"2") < alone + 24
    agent.stop()


def test_a_running_agent_follows_directories_that_come_and_move(eb, agent):
    eb("ns", "create", "shop")
    eb.put("a/b/f", b"1")
    eb("sync", "set", "a/b/f", "--all-namespaces")
    running = agent()
    eb.put("a/b/f", b"2")
    arrives(eb, "shop", "a/b/f", b"2")

    eb("mv", "a", "moved", "-n", "shop")
    arrives(eb, "shop", "a/b/f", b"2")
    arrives(eb, "shop", "moved/b/f", b"")

    eb("mv", "a", "old")
    arrives(eb, "shop", "a/b/f", b"")
    eb.put("a/b/f", b"3")
    arrives(eb, "shop", "a/b/f", b"3")
    eb.put("a/b/f", b"an edit", "-n", "shop")
    arrives(eb, "shop", "a/b/f", b"3")
    running.stop()
