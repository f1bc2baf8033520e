"""Help, the man page, completion and docs/cli.md all describe the same commands."""

import re
import subprocess
from pathlib import Path

import pytest
from support import PATIENCE, REPOSITORY, clean_environment, require_tool
from terminal import Terminal


def listed(text):
    return re.findall(r"^  ([a-z][a-z0-9-]*(?: [a-z0-9-]+)?)  +[A-Z]", text, re.MULTILINE)


def options_in(text):
    return set(re.findall(r"^  (?:-\w, )?(--[a-z0-9-]+)", text, re.MULTILINE))


@pytest.fixture(scope="module")
def helps(program):
    """The help of every command that runs, by its name; "" is the overview."""

    def help_of(name):
        line = [program, "help", *name.split()]
        return subprocess.check_output(line, text=True, env=clean_environment())

    found = {"": help_of("")}
    for name in listed(found[""]):
        text = help_of(name)
        members = listed(text) if "\nCommands:\n" in text else []
        found.update({member: help_of(member) for member in members} or {name: text})
    assert {"put", "ns create"} < found.keys()
    return found


@pytest.fixture
def shell(offline):
    """An environment whose PATH has the program."""
    return {**offline.env, "PATH": f"{Path(offline.program).parent}:{offline.env['PATH']}"}


def test_the_man_page_is_clean_and_has_everything(offline, helps):
    line = [require_tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n"]
    page = subprocess.run(line, input=offline("help", "--man").stdout, capture_output=True)
    assert page.stderr == b""
    for name, text in helps.items():
        assert not name or f"   {name} [OPTIONS]" in page.stdout.decode()
        assert options_in(text) <= set(re.findall(r"--[a-z0-9-]+", page.stdout.decode()))


def test_the_reference_page_matches_the_table(helps):
    page = (REPOSITORY / "docs/cli.md").read_text()
    table = page.split("## Commands\n")[1].split("\n## ")[0]
    rows = "".join(re.findall(r"^\|[^|]*\|", table, re.MULTILINE))
    assert set(re.findall(r"`([^`]+)`", rows)) == helps.keys() - {""}
    mentioned = set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", page))
    assert options_in(helps[""]) <= mentioned
    assert mentioned <= set().union(*map(options_in, helps.values()))


def test_the_reference_page_has_every_variable_and_json_field(eb):
    page = (REPOSITORY / "docs/cli.md").read_text()
    eb.put("f", b"x")
    items = [eb.json("stat", "f"), eb.json("keygen", "key")]
    items += eb.json("history", "f") + eb.json("ns", "ls") + eb.json("context", "ls")
    names = set(re.findall(r"ETCD[A-Z]+_[A-Z_]+", eb("help", "--man").text)).union(*items)
    assert {name for name in names if f"`{name}`" not in page.replace("[]`", "`")} == set()


def bash_offers(env, line):
    script = """
        source <(etcdblob completion bash)
        compopt() { echo "@$2" >&3; }
        exec 3>&1
        COMP_LINE=$1 COMP_POINT=${#1}
        _etcdblob
        echo "${COMPREPLY[@]}"
    """
    output = subprocess.check_output(["bash", "-euc", script, "-", f"etcdblob {line}"], env=env)
    return output.decode().split()


@pytest.mark.parametrize(
    "line, offers",
    [
        ("rollb", ["rollback"]),
        ("-n ns --endpoints=a:1 ns re", ["rekey"]),
        ("ns create x --co", ["--codec", "--context"]),
        ("ns create x --codec ", ["zstd", "gzip"]),
        ("ns create x --codec=g", ["gzip"]),
        ("ls --context d", ["default"]),
        ("put ", ["@default"]),
        ("put my\\ file ", []),
        ("get --generation 1 f ", ["@default"]),
        ("get -- -f ", ["@default"]),
        ("completion ", ["bash", "zsh"]),
        ("nonsense ", []),
    ],
)
def test_bash_completion(shell, line, offers):
    assert bash_offers(shell, line) == offers


def test_bash_offers_every_option(shell, helps):
    for name, text in helps.items():
        assert options_in(text) <= set(bash_offers(shell, f"{name} --"))


def test_zsh_completion(offline, shell, tmp_path):
    (tmp_path / "functions").mkdir(mode=0o700)
    (tmp_path / "functions/_etcdblob").write_bytes(offline("completion", "zsh").stdout)
    (tmp_path / "unique-file").touch()
    # Ctrl-X shows the line as it stands, and clears it.
    (tmp_path / ".zshrc").write_text("""
        fpath=($PWD/functions $fpath); autoload compinit; compinit -D -u
        show() { print -r -- "<$BUFFER>"; BUFFER= }; zle -N show; bindkey -e; bindkey -rp '^X'
        bindkey '^X' show; PS1='ready '
    """)
    with Terminal() as terminal, subprocess.Popen(
        [require_tool("zsh"), "-d", "-i"],
        env={**shell, "ZDOTDIR": str(tmp_path), "TERM": "xterm"},
        cwd=tmp_path,
        stdout=terminal.theirs,
        **terminal.options,
    ) as process:
        try:
            terminal.expect(b"ready ")
            for typed, added in [
                ("rollb", "ack "),
                ("-n x ns rek", "ey "),
                ("ns create x --enc", "rypt "),
                ("ns create x --codec=g", "zip "),
                ("ls --context d", "efault "),
                ("put uniq", "ue-file "),
            ]:
                terminal.type(f"etcdblob {typed}\t\x18".encode())
                terminal.expect(f"<etcdblob {typed}{added.rstrip()}".encode())
        finally:
            process.kill()
            process.wait(PATIENCE)
