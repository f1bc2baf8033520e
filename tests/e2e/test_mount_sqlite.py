"""SQLite in WAL mode works through one mount at a time, and loses no commit."""

from __future__ import annotations

import sqlite3
import subprocess
from contextlib import closing

import pytest
from support import PATIENCE, require_tool, wait_until

pytestmark = pytest.mark.threads

CREATE = "sqlite3 db 'pragma journal_mode=wal; create table t(n)'"
INSERT = "sqlite3 db 'insert into t values (1)'"
COUNT = "sqlite3 db 'select count(*) from t; pragma integrity_check'"


@pytest.fixture(autouse=True)
def database(a):
    require_tool("sqlite3")
    a.sh(CREATE)


def connected(host) -> sqlite3.Connection:
    connection = sqlite3.connect(host / "db", isolation_level=None)
    connection.execute("insert into t values (1)")
    return connection


def test_a_second_mount_is_refused_until_the_first_has_closed(eb, a, b):
    with closing(connected(a)):
        a.sh(INSERT)
        assert "unable to open" in b.sh(f"! {INSERT}")
        assert "one mount at a time" in b.log
        b.sh("cat db-wal > /dev/null")
    b.sh(INSERT)
    assert a.sh(COUNT) == "3\nok\n"
    wait_until(lambda: eb.json("locks") == [], "no lock to be left")


def test_the_refusal_outlasts_the_first_connection(a, b):
    first = connected(a)
    with closing(connected(a)):
        first.close()
        b.sh(f"! {INSERT}")
    assert b.sh(COUNT) == "2\nok\n"


@pytest.mark.parametrize("synchronous", ["off", "full"])
def test_every_commit_that_succeeds_is_kept(a, b, synchronous):
    script = f"""
        for i in $(seq 6); do
            sqlite3 db '.timeout 3000' 'pragma synchronous={synchronous}' 'insert into t values (1)' && echo kept
        done; true"""
    writers = [subprocess.Popen(["sh", "-c", script], cwd=host, stdout=subprocess.PIPE) for host in (a, b)]
    kept = sum(writer.communicate(timeout=2 * PATIENCE)[0].count(b"kept") for writer in writers)
    assert kept > 0 and b.sh(COUNT) == f"{kept}\nok\n"
