"""diff, rollback's serial, messages, tags and times, on files made by hand."""

import json
import os
import time

import pytest
from support import random_bytes
from terraform_fixtures import state_of


def test_a_diff_names_attributes_and_shows_values_only_when_asked(eb):
    eb.put("s", state_of(1, {"kept": {"a": 1}, "gone": {}, "edited": {"tags": {"x": "one"}, "list": [1, 2]}}))
    eb.put("s", state_of(2, {"new": {"a": "three"}, "edited": {"list": [1, 5], "tags": {"x": "two"}}, "kept": {"a": 1}}))
    diff = eb.json("diff", "s")
    assert (diff["from"], diff["to"], diff["kind"], diff["equal"]) == (1, 2, "state", False)
    assert [item["address"] for item in diff["added"] + diff["removed"]] == ["thing.new", "thing.gone"]
    assert [(item["address"], sorted(item["attributes"])) for item in diff["changed"]] == [("thing.edited", ["list[1]", "tags.x"])]
    for output in (json.dumps(diff), eb("diff", "s").text):
        assert not any(value in output for value in ('"one', "two", "three"))
    assert '"one" -> "two"' in eb("diff", "s", "--values").text
    assert eb.json("diff", "s", 2, 1)["added"][0]["address"] == "thing.gone"
    assert eb.json("diff", "s", 2)["equal"]
    eb.fails(3, "diff", "s", 9)


def test_data_sources_and_deposed_objects(eb):
    instances = [{"index_key": 0, "attributes": {}}, {"index_key": 0, "deposed": "00ab", "attributes": {}}]
    listed = [
        {"module": "module.m[1]", "mode": "data", "type": "t", "name": "d", "instances": [{"attributes": {}}]},
        {"mode": "managed", "type": "t", "name": "r", "instances": instances},
    ]
    eb.put("s", json.dumps({**json.loads(state_of(1, {})), "resources": listed}).encode())
    found = [item["address"] for item in eb.json("diff", "s")["added"]]
    assert sorted(found) == ["module.m[1].data.t.d", "t.r[0]", "t.r[0] (deposed object 00ab)"]


def test_copies_of_a_secret_are_masked(eb):
    def state(n):
        secrets = {"password": f"hunter2-{n}", "pin": 4711 + n, "by_name": {f"hidden{n}": True}}
        copies = {"url": f"pg://u:hunter2-{n}@h", "code": 4711 + n, "names": {f"hidden{n}": True}}
        content = json.loads(state_of(n, {"a": secrets, "b": {**copies, "large": 10**22 + n}}))
        marks = [[{"type": "get_attr", "value": name}] for name in secrets]
        content["resources"][0]["instances"][0]["sensitive_attributes"] = marks
        return json.dumps(content).encode()

    for n in (1, 2):
        eb.put("s", state(n))
    for words in ([], ["--values"], [1, 1, "--values"]):
        text = eb("diff", "s", *words).text
        assert not any(secret in text for secret in ("hunter2", "471", "hidden")), text
    assert str(10**22 + 2) in eb("diff", "s", "--values").text


def test_a_run_after_a_removal_began_from_nothing(eb):
    eb.put("s", state_of(1, {"a": {}, "b": {}}))
    eb("rm", "s")
    eb.put("s", state_of(1, {"c": {}}))
    assert "+1 ~0 -0" in eb("history", "s").text.splitlines()[1]
    assert eb.json("diff", "s")["removed"] == []


def test_a_message_is_never_put_under_anothers_save(eb):
    eb.put("f", b"same")
    eb.put("f", b"same", "--message", "mine")
    assert [each["message"] for each in eb.json("history", "f")] == ["mine", None]


def test_other_files(eb):
    eb.put("text", b"same\nold\n")
    eb.put("text", b"same\nnew \x1b[2J\n")
    assert "old" not in eb("diff", "text").text
    unified = eb.json("diff", "text", "--values")["text"]
    assert " same\n-old\n+new" in unified
    for seed in range(2):
        eb.put("bytes", random_bytes(1000, seed))
    diff = eb.json("diff", "bytes", "--values")
    assert (diff["kind"], diff["equal"], diff.get("text")) == ("other", False, None)


def test_a_rollback_raises_the_serial_and_changes_no_other_byte(eb):
    def content(serial, name):
        return state_of(serial, {name: {"serial": 3}}).replace(b"\n", b"\r\n")

    for serial, name in ((3, "a"), (99, "b"), (5, "c")):
        eb.put("s", content(serial, name))
    assert eb.json("rollback", "s", 1)["serial"] == 100
    assert eb.get("s") == content(100, "a")
    eb("rollback", "s", 1, "--exact")
    assert eb.get("s") == content(3, "a")
    eb("rm", "s")
    eb("rollback", "s", 3)
    assert eb.get("s") == content(101, "c")


def test_an_undo_can_be_undone_and_needs_something_before_it(eb):
    eb.put("f", b"1")
    eb.fails(3, "undo", "f")
    eb.put("f", b"2")
    for expected in (b"1", b"2"):
        eb("undo", "f")
        assert eb.get("f") == expected


def test_a_message_stays_text(eb):
    message = "why\x1b[2J \u202e\"so\""
    eb.put("f", b"1", "--message", message)
    assert eb.json("history", "f")[0]["message"] == message
    text = eb("history", "f").text
    assert "why" in text and "\x1b" not in text and "\u202e" not in text
    eb.fails(2, "put", "-", "f", "--message", "x" * 100_000, input=b"2")


def test_a_tagged_generation_stays_and_the_tag_serves_as_its_number(eb, a):
    eb("ns", "set", "--keep", 2)
    eb.put("f", b"good")
    eb("tag", "add", "f", "v1.0")
    for n in range(5):
        eb.put("f", b"%d" % n)
    eb("gc")
    assert eb.generations("f") == [6, 5, 1]
    assert eb.json("history", "f")[-1]["tags"] == ["v1.0"]
    assert eb.get("f", "--generation", "v1.0") == (a / ".history/f/v1.0").read_bytes() == b"good"
    assert "v1.0" in os.listdir(a / ".history/f")
    assert eb.json("diff", "f", "v1.0")["from"] == 1
    eb.fails(4, "put", "/dev/null", "f", "--if-generation", "v1.0")
    eb.fails(4, "tag", "add", "f", "v1.0")

    eb("backup", "save", "--file", "b.ebk")
    eb("backup", "restore", "--file", "b.ebk", "-n", "copy")
    eb("rollback", "f", "v1.0", "-n", "copy")
    assert eb.get("f", "-n", "copy") == b"good"

    eb("tag", "rm", "f", "v1.0")
    eb.put("f", b"last")
    assert eb.json("tag", "ls", "f") == [] and eb.generations("f") == [7, 6]
    eb.fails(3, "get", "f", "--generation", "v1.0")


def test_a_tag_outlasts_its_files_removal(eb):
    eb("ns", "create", "default", "--keep-removed", "0s")
    eb.put("f", b"good")
    eb("tag", "add", "f", "kept")
    eb("rm", "f")
    eb("gc")
    assert eb.get("f", "--generation", "kept") == b"good"


@pytest.mark.parametrize("name", ["7", "a/b", "", "..", "a b", "x" * 300])
def test_a_tag_that_could_be_misread_is_refused(eb, name):
    eb.put("f", b"1")
    eb.fails(2, "tag", "add", "f", name)


def test_what_was_current_at_a_time(eb):
    for n in range(3):
        time.sleep(1)  # times are shown in whole seconds
        eb.put("f", b"%d" % n)
    times = [each["time"] for each in reversed(eb.json("history", "f"))]
    assert [eb.get("f", "--at", each) for each in times] == [b"0", b"1", b"2"]
    eb.fails(3, "get", "f", "--at", "1h")
    eb.fails(2, "get", "f", "--at", "teatime")
    eb("rollback", "f", "--at", times[1])
    assert eb.get("f") == b"1"
