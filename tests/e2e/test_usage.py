"""The command line itself: parsing, messages and exit statuses. No etcd runs here."""

import os
import re
import signal
from pathlib import Path

import pytest
from support import PATIENCE, free_port, wait_until


def test_version(offline):
    assert re.fullmatch(r"etcdblob \d+\.\d+\.\d+\n", offline("--version").text)
    assert offline("ls", "-V").text == offline("--version").text


def test_every_way_of_asking_for_help_agrees(offline):
    expected = offline("ns", "create", "--help").text
    assert expected.startswith("Usage: etcdblob ns create [OPTIONS] NAME\n")
    assert offline("help", "ns", "create").text == expected
    assert offline("-h", "ns", "create", "--no-such-option").text == expected
    assert "ns rekey" in offline("ns", "--help").text


@pytest.mark.parametrize(
    "line, message",
    [
        ("", "no command given; see 'etcdblob --help'"),
        ("histroy f", "unknown command 'histroy'; did you mean 'history'?"),
        ("--json list", "did you mean 'ls'?"),
        ("frobnicate", "unknown command 'frobnicate'; see 'etcdblob --help'"),
        ("ns craete x", "unknown command 'ns craete'; did you mean 'ns create'?"),
        ("help ns nope", "unknown command 'ns nope'; see 'etcdblob ns --help'"),
        ("ls --jsno", "unknown option '--jsno'; did you mean '--json'?"),
        ("--endpoint a:1 ls", "did you mean '--endpoints'?"),
        ("ls -namespace x", "unknown option '-namespace'; did you mean '--namespace'?"),
        ("ls -lZ", "unknown option '-lZ'; see 'etcdblob ls --help'"),
        ("ls --pasword=hunter2", "unknown option '--pasword'; did you mean '--password'?"),
        ("ls --json=yes", "--json takes no value"),
        ("ls -n", "--namespace needs a value"),
        ("ls --namespace=", "--namespace is empty"),
        ("put f", "put needs PATH"),
        ("stat a b", "unexpected argument 'b'"),
        ("put - f --if-generation -1", "--if-generation: '-1'"),
        ("put - f --mode rw", "not an octal mode"),
        ("put - dir/", "names a directory"),
        ("put . f", "is a directory"),
        ("get f --generation 0", "a number from 1 on"),
        ("get a/../b", ".."),
        ("get " + "x" * 256, "255"),
        ("rollback f last!", "'last!'"),
        ("rm /", "-r empties it"),
        ("rm -r /", "give --yes"),
        ("mv / x", "root cannot be moved"),
        ("ls --timeout 5", "--timeout: '5' is not a duration"),
        ("ls --timeout 0", "not between"),
        ("ls --lease 1s", "not between 2s and 3600s"),
        ("ls --quota lots", "--quota: 'lots'"),
        ("ls --log-level loud", "not a log level"),
        ("ls -n a/b", "namespace"),
        ("ls --password x", "--password needs --user"),
        ("ls --user u", "give --password-file"),
        ("ls --user u --password x --password-file f", "keep one"),
        ("ls --local --endpoints unix:none", "--endpoints does not go with the local etcd"),
        ("ls --local --context other", "keep one"),
        ("ns create a/b", "namespace"),
        ("ns create x --keep 0", "--keep must be at least 1"),
        ("ns create x --keep 1001", "--keep must be at most 1000"),
        ("ns create x --codec lz4", "gzip"),
        ("ns create x --limit 5parsecs", "--limit"),
        ("ns create x --encrypt", "needs --key-file"),
        ("ns create x --key-file k", "add --encrypt"),
        ("ns set x", "needs --keep"),
        ("ns label x env", "neither KEY=VALUE nor KEY-"),
        ("ns rekey x", "needs --new-key-file"),
        ("keygen -", "never printed"),
        ("completion fish", "use bash or zsh"),
    ],
    ids=lambda value: value[:30],
)
def test_wrong_usage_gets_one_line_and_changes_nothing(offline, line, message):
    assert message in offline.fails(2, *line.split())
    assert not offline.state_folder.exists()


def test_an_empty_path_is_not_the_root(offline):
    assert "path is empty" in offline.fails(2, "rm", "-r", "--yes", "")


def test_messages_cannot_drive_the_terminal(offline):
    message = offline.fails(2, b"\x1b[2Jbad\n\xff")
    assert r"\x1b[2Jbad\n\xff" in message


def test_unreachable_etcd_is_named(offline):
    endpoint = f"127.0.0.1:{free_port()}"
    assert endpoint in offline.fails(1, "ls", "--endpoints", endpoint, "--timeout", "200ms")


def test_a_missing_source_is_found_before_etcd_is_tried(offline):
    assert "cannot open absent" in offline.fails(3, "put", "absent", "f", "--timeout", "1h")


def test_a_failed_write_to_standard_output_is_reported(offline):
    with open("/dev/full", "wb") as full:
        assert "cannot write the output" in offline.fails(5, "--help", stdout=full)
    assert "Bad file descriptor" in offline.fails(1, "--help", preexec_fn=lambda: os.close(1))


def test_a_closed_pipe_ends_the_command_quietly(offline):
    reader, writer = os.pipe()
    os.close(reader)
    result = offline("--help", stdout=writer, status=-signal.SIGPIPE)
    os.close(writer)
    assert result.stderr == ""


def waiting_for_etcd(offline, *words):
    process = offline.start("ls", "--timeout=1h", *words)
    wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) > 1, "gRPC to start")
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_wait_for_etcd(offline, number):
    process = waiting_for_etcd(offline)
    process.send_signal(number)
    _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == -number
    assert b"interrupted" in errors


@pytest.mark.parametrize("words", [["--user", "u:hunter2"], ["--user=u", "--password=hunter2"]])
def test_ps_does_not_show_a_password(offline, words):
    process = waiting_for_etcd(offline, *words)
    shown = Path(f"/proc/{process.pid}/cmdline").read_bytes()
    assert b"--user" in shown and b"hunter2" not in shown
