"""`import-k8s` and `export-k8s`."""

from __future__ import annotations

import gzip
import json
import struct
import zlib

import pytest

from k8s_secrets import data_of, listing, secrets_of, with_data
from support import MIB, random_bytes, text_bytes

STATE = random_bytes(12500)
PARTS = secrets_of(STATE, part_size=1000)
NAME = "tfstate-default-app"


def flipped(secret: dict, at: int) -> dict:
    data = bytearray(data_of(secret))
    data[at] ^= 1
    return with_data(secret, data)


def renamed(secret: dict, name: str) -> dict:
    return {**secret, "metadata": {**secret["metadata"], "name": name}}


def test_parts_go_by_number_and_other_secrets_are_passed_over(eb):
    password = {"kind": "Secret", "metadata": {"name": "db"}, "data": {"password": "eA=="}}
    report = eb.json("import-k8s", "-", "dir/state", input=listing([password, *PARTS]))
    assert report == [
        {"secret": NAME, "parts": 13, "path": "dir/state", "generation": 1, "size": len(STATE)}
    ]
    assert eb.get("dir/state") == STATE
    eb.fails(4, "import-k8s", "-", "dir/state", "--if-generation", 0, input=listing(PARTS))


def test_an_import_that_must_fail_makes_nothing(eb, etcd):
    line = ["import-k8s", "-", "new/state", "--if-generation", 3]
    eb.fails(4, *line, input=listing(PARTS))
    assert etcd.keys(eb.prefix) == []
    eb.put("other", b"x")
    eb.fails(4, *line, input=listing(PARTS))
    assert eb("ls").text == "other\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_secret_as_powershell_saves_it(eb, encoding):
    state = text_bytes(MIB)
    text = json.dumps(secrets_of(state)[0], indent=4).replace("\n", "\r\n") + "\r\n"
    (eb.cwd / "secret.json").write_bytes(text.encode(encoding))
    eb("import-k8s", "secret.json", "state")
    assert eb.get("state") == state


def test_a_state_in_yaml_documents(eb):
    documents = [
        f"kind: Secret\nmetadata:\n  name: {part['metadata']['name']}\ndata:\n  tfstate: {part['data']['tfstate']}\n"
        for part in PARTS
    ]
    eb("import-k8s", "-", "state", input="---\n".join(documents).encode())
    assert eb.get("state") == STATE


def test_huge_input_and_gzip_bombs_are_refused(offline):
    with open(offline.cwd / "huge.json", "wb") as huge:
        huge.truncate(17 << 30)
    assert "limit of 1" in offline.fails(1, "import-k8s", "huge.json", "state")

    packer = zlib.compressobj(wbits=31)
    head, block = (packer.compress(b" " * MIB) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    bomb = [with_data(part, (b"" if n else head) + block * 900) for n, part in enumerate(PARTS)]
    assert "200 times" in offline.fails(1, "import-k8s", "-", "state", input=listing(bomb))

    # Each of these stays under the limit for one state, and has a sound trailer.
    spaces, crc = b" " * MIB, 0
    for _ in range(200):
        crc = zlib.crc32(spaces, crc)
    whole = head + block * 199 + b"\x03\0" + struct.pack("<II", crc, 200 * MIB)
    pieces = [with_data(secrets_of(b"", f"s{n}")[0], whole) for n in range(4)]
    assert "the states unpack" in offline.fails(1, "import-k8s", "--all", "-", "all", input=listing(pieces))


def test_utf_16_without_a_mark_is_refused_by_name(eb):
    (eb.cwd / "secret.json").write_bytes(json.dumps(secrets_of(b"{}")[0]).encode("utf-16-be"))
    assert "without a byte order mark" in eb.fails(2, "import-k8s", "secret.json", "state")


DAMAGE = {
    "gap": ([*PARTS[:10], *PARTS[11:]], "-part-10 is missing"),
    "no first part": (PARTS[1:], f"{NAME} is missing"),
    "no last part": (PARTS[:-1], "-part-12 is missing"),
    "empty part": ([*PARTS[:2], with_data(PARTS[2], b""), *PARTS[3:]], "-part-2 is empty"),
    "no data": ([*PARTS[:-1], {**PARTS[-1], "data": None}], "-part-12 is empty"),
    "listed twice": ([*PARTS, PARTS[3]], "-part-3 is listed twice"),
    "bad crc": ([*PARTS[:5], flipped(PARTS[5], 9), *PARTS[6:]], "bad CRC"),
    "bad length": ([*PARTS[:-1], flipped(PARTS[-1], -1)], "-part-12"),
    "not gzip": ([flipped(PARTS[0], 0), *PARTS[1:]], "damaged"),
    "not base64": ([{**PARTS[0], "data": {"tfstate": "a$b="}}, *PARTS[1:]], "not base64"),
    "trailing byte": ([*PARTS[:-1], with_data(PARTS[-1], data_of(PARTS[-1]) + b"\0")], "trailing"),
    "surplus part": ([*PARTS, renamed(PARTS[1], f"{NAME}-part-13")], "-part-13 has 1000 trailing"),
    "second stream": ([with_data(PARTS[0], gzip.compress(b"{}") * 2)], "trailing"),
    "empty state": (secrets_of(b""), "empty state"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named_and_changes_nothing(eb, etcd, kind):
    secrets, complaint = DAMAGE[kind]
    both = listing(secrets_of(b"{}", suffix="a") + secrets)
    message = eb.fails(6, "import-k8s", "--all", "-", "dir", input=both)
    assert complaint in message and NAME in message
    assert etcd.keys(eb.prefix) == []


def test_several_states_need_a_choice(eb):
    states = {"app": STATE, "app-2": b"digits", "db-part-1": b"no part"}
    secrets = [s for suffix in states for s in secrets_of(states[suffix], suffix, part_size=5000)]
    assert "tfstate-default-app-2" in eb.fails(2, "import-k8s", "-", "x", input=listing(secrets))
    eb.fails(3, "import-k8s", "-", "x", "--name", "other", input=listing(secrets))
    eb("import-k8s", "-", "x", "--name", f"{NAME}-2", input=listing(secrets))
    assert eb.get("x") == b"digits"
    eb("import-k8s", "-", "all", "--all", input=listing(secrets))
    assert {suffix: eb.get(f"all/tfstate-default-{suffix}.tfstate") for suffix in states} == states

    namesakes = listing(PARTS + secrets_of(b"elsewhere", namespace="test"))
    assert f"test/{NAME}" in eb.fails(2, "import-k8s", "-", "y", "--name", NAME, input=namesakes)
    eb("import-k8s", "-", "y", "--name", f"test/{NAME}", input=namesakes)
    eb("import-k8s", "-", "wide", "--all", input=namesakes)
    assert eb.get("y") == eb.get(f"wide/test/{NAME}.tfstate") == b"elsewhere"


@pytest.mark.parametrize(
    ("status", "text", "complaint"),
    [
        (2, b"", "-o json"),
        (2, b"apiVersion: v1\nkind: Secret: x\n", "line 2"),
        (2, listing(PARTS)[:-500], "ends too soon"),
        (2, b'{"version": 4, "resources": []}', "neither a Kubernetes object nor a list"),
        (2, listing([renamed(PARTS[0], "../up")]), "../up"),
        (3, listing([]), "no Secret"),
        (2, b"kind: Secret\n---\nkind: ConfigMap.\n", '"ConfigMap." is no kind'),
        (2, b"kind: Secert\n", '"Secert" is no kind'),
        (2, b"kind: Secret\ndata:\n\ta: b\n", "line 3 is indented with a tab"),
        (2, "apiVersion:\u00a0v1\nkind: Secret\n".encode(), "line 1 has a no-break space"),
        (2, b"```yaml\nkind: Secret\n```\n", "line 1 is a Markdown fence"),
    ],
    ids=["empty", "yaml", "cut off", "a state", "bad name", "empty list", "period", "typo", "tab", "nbsp", "fence"],
)
def test_other_input_is_explained(offline, status, text, complaint):
    assert complaint in offline.fails(status, "import-k8s", "-", "state", input=text)


def test_a_kind_is_read_in_any_case_and_others_are_passed_over(eb):
    kinds = {"a": " secret ", "b": "CONFIGMAP", "c": "Service", "d": "Event"}
    objects = [{"kind": kind, "metadata": {"name": name}, "data": {"k": "eA=="}} for name, kind in kinds.items()]
    assert [each["path"] for each in eb.json("import-k8s", "--all", "-", "d", input=listing(objects))] == ["d/a", "d/b"]
    assert (eb.get("d/a/k"), eb.get("d/b/k")) == (b"x", b"eA==")


def test_export_writes_what_terraform_would(eb):
    state = random_bytes(2 * MIB + 100)
    eb.put("state", state)
    result = eb("export-k8s", "state", "--name", NAME, "--k8s-namespace", "infra")
    items = json.loads(result.stdout)["items"]
    assert [{**item, "data": 0} for item in items] == [{**item, "data": 0} for item in secrets_of(state)]
    assert [len(data_of(item)) for item in items[:2]] == [MIB, MIB]
    assert gzip.decompress(b"".join(map(data_of, items))) == state
    assert f"{NAME}-part-3 and any later part" in result.stderr
    assert f"metadata.name!={NAME}-part-2'" in result.stderr
    eb("import-k8s", "-", "back", input=result.stdout)
    assert eb.get("back") == state


def test_export_names_and_labels(eb):
    eb.put("state", b"old")
    eb.put("state", b"", "--force")

    def metadata(*words):
        (item,) = eb.json("export-k8s", "state", "--generation", 1, *words)["items"]
        assert gzip.decompress(data_of(item)) == b"old"
        return item["metadata"]

    assert metadata("--name", "app")["name"] == NAME
    assert "namespace" not in metadata("--name", NAME)
    labels = metadata("--name=tfstate-eu-west-a-b", "--workspace=eu-west", "--label=team=x")["labels"]
    assert (labels["tfstateWorkspace"], labels["tfstateSecretSuffix"], labels["team"]) == ("eu-west", "a-b", "x")

    assert metadata("--name=my-app")["labels"]["tfstateSecretSuffix"] == "my-app"
    assert metadata("--name=tfstate-eu-1-7", "--workspace=eu-1")["labels"]["tfstateSecretSuffix"] == "7"
    assert "--workspace default" in eb.fails(2, "export-k8s", "state", "--name=tfstate-default-my-app")
    for name in ("tfstate-default-eu-west-1", "eu-west-1"):
        assert '"eu-west-1-state"' in eb.fails(2, "export-k8s", "state", "--name", name)

    for words in ([], ["--name=tfstate-x"], ["--name=A;b"], ["--name", NAME, "--workspace=dev"], ["--name=a", "--label=b"]):
        eb.fails(2, "export-k8s", "state", *words)
    assert "empty" in eb.fails(1, "export-k8s", "state", "--name", NAME)
    eb.fails(3, "export-k8s", "missing", "--name", NAME)
    eb.fails(3, "export-k8s", "missing")
