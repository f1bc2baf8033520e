"""The config file, and which source of a setting wins."""

import itertools

import pytest

CLEAN = "[prod]\nendpoints = a:1,b:2\nnamespace = web\nkey-file = /keys/my key\n\n[empty]\n"


def contexts(eb):
    return [
        {key: value for key, value in item.items() if value} for item in eb.json("context", "ls")
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", " \t\n    ").replace("[prod]", "[ prod ]"),
        CLEAN.replace(" = ", "="),
        CLEAN.replace(" = ", ": "),
        CLEAN.replace("web", '"web"').replace("/keys/my key", "'/keys/my key' # quoted"),
        CLEAN.replace("web", "\u201cweb\u201d"),
        CLEAN.replace("key-file", "KEY_FILE").replace("namespace", "Namespace"),
        "# " + "long " * 9000 + "\n; note\n" + CLEAN.replace("\n", " ; note\n"),
    ],
    ids=itertools.count(),
)
def test_files_as_people_save_them_read_the_same(offline, text):
    offline.write_config(text)
    assert contexts(offline) == [
        {"name": "prod", "endpoints": "a:1,b:2", "namespace": "web", "key_file": "/keys/my key"},
        {"name": "empty"},
    ]


def test_long_lines_and_names_are_not_cut(offline):
    endpoints = ",".join(f"member-{n}.example.com:2379" for n in range(300))
    offline.write_config(f"[{'n' * 63}]\nendpoints = {endpoints}\nprefix = \"/a ;b #c\"\n")
    assert contexts(offline) == [{"name": "n" * 63, "endpoints": endpoints, "prefix": "/a ;b #c"}]


@pytest.mark.parametrize(
    "text, message",
    [
        ("[a]\n\nendpoint = x\n", "line 3: unknown key 'endpoint'; did you mean 'endpoints'?"),
        ("[a]\r\ncolour = red\r\n", "line 2: unknown key 'colour'"),
        ("user = u\n", "line 1: 'user' belongs to no context"),
        ("[a]\nhunter2\n", "line 2: expected 'key = value'"),
        ("[a]\npassword hunter2=\n", "line 2: unknown key 'password'"),
        ("[a]\npassword = 'hunter2\n", "line 2: the quote"),
        ("[a]\nuser = u\nUSER = v\n", "line 3: 'user' is on line 2 already"),
        ("[a]\n[A]\n", "line 2: context 'A' is on line 1 already"),
        ("[a]\npassword =\xa0hunter2\n", "line 2: it has a no-break space"),
        ("[a\n", "line 1: a heading must be"),
        ("[a,b]\n", "line 1: a context's name"),
        ("[a]\nuser = " + "u" * 20000, "line 2: the line is over"),
        ("[a]\nendpoints = unix:none\ntimeout = soon\n", "line 3: timeout: 'soon'"),
    ],
    ids=itertools.count(),
)
def test_a_fault_is_named_with_its_line(offline, text, message):
    offline.write_config(text)
    said = offline.fails(2, "ls", "--context", "a")
    assert f"{offline.config_file}, {message}" in said
    assert "hunter2" not in said


def test_paths_start_at_home_or_beside_the_file(offline):
    offline.write_config("[a]\ncert = ~/c.pem\nkey = tls/k.pem\n")
    (context,) = contexts(offline)
    assert context["cert"] == offline.env["HOME"] + "/c.pem"
    assert context["key"] == str(offline.config_file.parent / "tls/k.pem")


def test_ls_marks_the_current_context_and_hides_passwords(offline):
    offline.write_config("[a]\nuser = u:hunter2\n[b]\nendpoints = b:1\npassword = hunter2\n")
    assert offline.with_env(ETCDBLOB_CONTEXT="B")("context", "ls").text == (
        "NAME  CURRENT  NAMESPACE  USER  ENDPOINTS\n"
        "a              -          u     -\n"
        "b     *        -          -     b:1\n"
    )
    assert "hunter2" not in offline("context", "ls", "--json").text


def test_no_file_means_no_contexts(offline):
    offline.config_file.unlink()
    assert offline.json("context") == []


def test_an_unknown_context_is_not_the_default(offline):
    offline.write_config(CLEAN)
    assert "did you mean 'prod'?" in offline.fails(3, "ls", "--context", "prdo")
    assert "--context is empty" in offline.fails(2, "ls", "--context", "")


def test_a_flag_beats_the_environment_which_beats_the_context(offline, etcd):
    offline.write_config(
        f"[default]\nendpoints = {etcd.endpoints}\nnamespace = unnamed\n"
        f"[work]\nendpoints = {etcd.endpoints}\nnamespace = context\n"
    )
    at_work = offline.with_env(ETCDBLOB_CONTEXT="work")
    offline.put("1", b"")
    at_work.put("2", b"")
    at_work.with_env(ETCDBLOB_NAMESPACE="").put("3", b"")
    at_work.with_env(ETCDBLOB_NAMESPACE="environment").put("4", b"")
    at_work.with_env(ETCDBLOB_NAMESPACE="environment").put("5", b"", "-n", "flag")
    at_work.put("6", b"", "--context", "default")
    assert {
        item["name"]: offline("ls", "-n", item["name"]).text.split()
        for item in offline.json("ns", "ls")
    } == {"unnamed": ["1", "6"], "context": ["2", "3"], "environment": ["4"], "flag": ["5"]}


def test_endpoints_from_the_environment_do_not_win_in_silence(eb):
    eb.write_config("[prod]\nendpoints = unix:none\n")
    assert "ETCDCTL_ENDPOINTS overrides" in eb("ls", "--context", "prod").stderr


@pytest.mark.parametrize("private", ["true", "false"])
def test_a_context_named_local_keeps_its_own_endpoints(offline, etcd, private):
    offline.write_config(f"[local]\nendpoints = {etcd.endpoints}\nprivate = {private}\n")
    offline.with_env(ETCDBLOB_ETCD="/none").put("f", b"content", "--context", "local")
    assert offline.on(etcd).get("f") == b"content"


def test_an_endpoints_flag_beats_an_inherited_local(offline, etcd):
    inherited = offline.with_env(ETCDBLOB_CONTEXT="local", ETCDBLOB_ETCD="/none")
    inherited.put("f", b"content", "--endpoints", etcd.endpoints)
    assert offline.on(etcd).get("f") == b"content"


def test_a_password_in_an_endpoint_is_not_listed(offline):
    offline.write_config("[a]\nendpoints = https://ann:hunter2@host:1\n[b]\nendpoints = unix:/x@y\n")
    for words in ([], ["--json"]):
        text = offline("context", "ls", *words).text
        assert "hunter2" not in text and "unix:/x@y" in text
