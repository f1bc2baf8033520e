"""An old generation lets in nobody whom it kept out while it was current."""

import os
import stat

import pytest

from test_format_1 import STATE, load_keys, within

__all__ = ["within"]


def shown(top, path):
    return stat.S_IMODE(os.stat(top / ".history" / path).st_mode)


@pytest.mark.parametrize(
    "replace",
    ["mv public f", "install -m 644 public f", "cp -p public f", "rm f; cp public f"],
)
def test_a_secret_stays_private_under_a_public_successor(eb, a, b, replace):
    eb.put("f", b"secret")
    a.sh(f"umask 022; echo public > public; {replace}")
    assert eb.json("stat", "f")["mode"] == "0644"
    assert (shown(b, "f/1"), shown(b, f"f/{eb.generations('f')[0]}")) == (0o400, 0o444)
    eb("rollback", "f", 1)
    assert eb.json("stat", "f")["mode"] == "0600"


def test_the_current_mode_counts_too(eb, a):
    for mode in ("644", "640", "660"):
        eb.put("f", mode.encode(), "--mode", mode)
    eb("rollback", "f", 1)
    assert eb.json("stat", "f")["mode"] == "0660"
    assert shown(a, "f/1") == 0o440
    eb.put("f", b"public", "--mode", "644")
    eb("rm", "f")
    eb("rollback", "f", 2)
    assert eb.json("stat", "f")["mode"] == "0640"


def test_a_generation_of_format_1_is_taken_for_private(etcd, within, mount):
    load_keys(etcd)
    eb = within("plain")
    eb.put(STATE, eb.get(STATE), "--mode", "644")
    folder, name = os.path.split(STATE)
    assert shown(mount(runner=eb) / folder, f"{name}/1") == 0o400
    eb("rollback", STATE, 1)
    assert eb.json("stat", STATE)["mode"] == "0600"
