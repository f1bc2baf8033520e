"""Backups on the agent's schedule."""

import threading

import pytest
from backup_fixtures import s3_error, with_clock
from support import PATIENCE, wait_until


def state(eb):
    return eb.json("backup", "status", status=None)["state"]


def test_two_agents_make_one_backup(eb, mock_bucket):
    eb.put("f", b"1")
    once = ("agent", "--once", *mock_bucket.flags())
    uploading, go_on = threading.Event(), threading.Event()

    def linger(_):
        uploading.set()
        go_on.wait(PATIENCE)

    mock_bucket.faults["put"] = [linger]
    first = eb.start(*once)
    assert uploading.wait(PATIENCE)
    eb(*once)
    go_on.set()
    assert first.wait(PATIENCE) == 0
    eb(*once, "--backup-interval", "24h")
    assert mock_bucket.steps().count("put") == 1
    status = eb.json("backup", "status")
    assert (status["state"], status["schedule"]["interval_ms"]) == ("ok", 24 * 3600 * 1000)


@pytest.mark.threads
def test_saves_prunes_and_follows_rotated_credentials(eb, mock_bucket):
    eb.put("s3.conf", mock_bucket.config())
    agent = eb.start("agent", "--s3-config", "s3.conf", "--backup-interval", "50ms")
    wait_until(lambda: "delete" in mock_bucket.steps(), "a pruning")
    changes = [step for step in mock_bucket.steps() if step not in ("list", "get")]
    assert changes[:7] == ["put"] * 6 + ["delete"]

    eb.put("s3.conf", mock_bucket.config(access_key="rotated"))
    wait_until(lambda: "=rotated/" in mock_bucket.requests[-1].headers["Authorization"], "new keys")
    agent.terminate()
    assert agent.wait(PATIENCE) == 0
    wait_until(lambda: state(eb) == "overdue", "the agent to be missed")
    eb("backup", "status", "--reset")


def test_a_failing_schedule_is_not_hidden_by_another_backup(eb, mock_bucket):
    eb.put("f", b"1")
    mock_bucket.faults["put"] = [s3_error(403, "AccessDenied")]
    assert "AccessDenied" in eb("agent", "--once", *mock_bucket.flags(), status=1).stderr
    eb("backup", "save", "--file", "b.ebk")
    status = eb.json("backup", "status", status=1)
    assert status["state"] == "failing" and "AccessDenied" in status["last_error"]["message"]
    eb("backup", "save", *mock_bucket.flags())
    assert state(eb) == "ok"


def test_a_restored_namespace_is_backed_up_at_once(eb):
    eb.put("f", b"1")
    for _ in range(2):
        eb("agent", "--once", "--backup-dir", "d")
    eb("backup", "save", "--file", "b.ebk")
    eb("ns", "rm", "default", "--force")
    eb("backup", "restore", "--file", "b.ebk")
    assert "since the namespace was restored" in eb("backup", "status", status=1).text
    eb("agent", "--once", "--backup-dir", "d", "--backup-retention", 1)
    assert state(eb) == "ok"
    assert len({item["store"] for item in eb.json("backup", "ls", "--dir", "d")}) == 2
    assert len(list((eb.cwd / "d").iterdir())) == 2


@pytest.mark.parametrize("offset", ["+365d", "-365d"])
def test_a_wrong_clock_neither_hurries_nor_stops_the_schedule(eb, offset):
    def count_after(host, interval):
        host("agent", "--once", "--backup-dir", "d", "--backup-interval", interval)
        return len(list((eb.cwd / "d").iterdir()))

    wrong = with_clock(eb, offset)
    eb.put("f", b"1")
    assert [count_after(host, "1h") for host in (wrong, eb, wrong)] == [1, 1, 1]
    wait_until(lambda: count_after(eb, "1s") == 2, "the next backup")
    assert count_after(wrong, "1h") == 2
    wait_until(lambda: count_after(wrong, "1s") == 3, "the next backup")
    wait_until(lambda: state(eb) == "overdue", "the agent to be missed")
