"""Runs, diff and undo, with the real Terraform and OpenTofu."""

import json

import pytest
from support import wait_until
from terraform_fixtures import http_backend, items_in

FILE = "app.tfstate"


@pytest.fixture(params=["mount", "http"])
def app(request, eb, project):
    if request.param == "mount":
        return project("app", "local", path=request.getfixturevalue("a") / FILE)
    return project("app", "http", **http_backend(request.getfixturevalue("serve")(eb), f"/default/{FILE}"))


def addresses(diff):
    return {kind: [item["address"] for item in diff[kind]] for kind in ("added", "changed", "removed")}


def item(name):
    return f'terraform_data.item["{name}"]'


def test_undo_takes_back_a_whole_apply_and_stale_plans_are_refused(eb, app):
    app.apply(["a", "b"])
    app.apply(["b", "c", "d"])
    rows = eb("history", FILE).text.splitlines()[1:]
    assert "+2 ~0 -1" in rows[0] and "+2 ~0 -0" in rows[1] and "apply" in rows[0]
    history = eb.json("history", FILE)
    assert len({each["run"] for each in history if each["serial"] is not None}) == 2
    assert addresses(eb.json("diff", FILE)) == {"added": [item("c"), item("d")], "changed": [], "removed": [item("a")]}

    app("plan", "-out=stale", '-var=items=["b","c","d","e"]')
    assert item("c") in eb("undo", FILE).text
    assert items_in(eb.get(FILE)) == {"a", "b"}
    assert json.loads(eb.get(FILE))["serial"] > history[0]["serial"]
    app.apply(["a", "b", "x"])
    assert "stale" in app("apply", "stale", status=1)


@pytest.mark.parametrize("project", ["terraform"], indirect=True)  # OpenTofu is slow to save a checkpoint
def test_a_killed_apply_is_marked(eb, a, project):
    app = project("app", "local", path=a / FILE)
    app.apply(["a"])
    running = app.start_gated(["a", "b"])
    wait_until(lambda: "b" in items_in(eb.get(FILE)))
    assert eb.json("history", FILE)[0]["run_status"] == "running"
    running.kill()
    app.open_gate()
    wait_until(lambda: eb.json("history", FILE)[0]["run_status"] == "interrupted")
    app.apply(["a", "b", "c"])
    statuses = [each["run_status"] for each in eb.json("history", FILE)]
    assert statuses[0] == statuses[-1] == "finished" and "interrupted" in statuses


def test_addresses_are_terraforms_own_and_sensitive_values_are_masked(eb, project, serve):
    app = project("app", "http", **http_backend(serve(eb), f"/default/{FILE}"))
    (app.folder / "part").mkdir()
    (app.folder / "part/main.tf").write_text('resource "terraform_data" "inner" { count = 2 }')
    (app.folder / "more.tf").write_text(
        """
        variable "secret" { sensitive = true }
        module "part" {
          source   = "./part"
          for_each = toset(["x y", "q\\"é"])
        }
        resource "terraform_data" "held" {
          input = { open = "seen-${length(var.items)}", closed = var.secret }
        }
        output "token" {
          value     = var.secret
          sensitive = true
        }
        """
    )
    app("init")
    app.apply([], "-var=secret=first-secret")
    listed = app("state", "list").splitlines()
    assert sorted(addresses(eb.json("diff", FILE))["added"]) == sorted([*listed, "output.token"])

    app.apply(["a"], "-var=secret=second-secret")
    plain = eb("diff", FILE).text
    assert "input.open" in plain and "input.closed" in plain and "seen-" not in plain
    for words in ([], ["--json"]):
        values = eb("diff", FILE, "--values", *words).text
        assert "seen-0" in values and "seen-1" in values and "-secret" not in values


@pytest.mark.parametrize("project", ["tofu"], indirect=True)
def test_an_encrypted_state_differs_and_is_restored_exactly(eb, project, serve):
    app = project("app", "http", **http_backend(serve(eb), f"/default/{FILE}"))
    (app.folder / "encryption.tf").write_text(
        """
        terraform {
          encryption {
            key_provider "pbkdf2" "key" {
              passphrase = "sixteen characters or more"
              iterations = 200000
            }
            method "aes_gcm" "aes" { keys = key_provider.pbkdf2.key }
            state { method = method.aes_gcm.aes }
          }
        }
        """
    )
    app.apply(["a"])
    first = eb.get(FILE)
    app.apply(["a", "b"])
    result = eb("diff", FILE, "--values")
    assert "differ" in result.text + result.stderr and "encrypted_data" not in result.text
    eb("undo", FILE)
    assert eb.get(FILE) == first
    assert app("state", "list").split() == [item("a")]
