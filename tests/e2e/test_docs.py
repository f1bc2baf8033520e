"""The README and the first page work as printed, and the manual's links lead somewhere."""

import re
import subprocess

import pytest
from mount_fixtures import require_fuse
from support import KIB, MIB, PATIENCE, REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]
BLOCK = re.compile(r"^```(.*?)\n(.*?)^```", re.MULTILINE | re.DOTALL)
HISTORY_ROW = re.compile(r"([\d.]+) (B|KiB|MiB) +\d{4}-\S+Z +\S+@\S+$", re.MULTILINE)
SEPARATOR = "--- next command ---"


def commands(page):
    """Each command with the output that the page shows for it; None outside a transcript."""
    for kind, text in BLOCK.findall((REPOSITORY / page).read_text()):
        if kind == "console":
            yield from (step.split("\n", 1) for step in re.split(r"(?m)^\$ ", text)[1:])
        else:
            # That one would run this test again.
            lines = [line for line in text.splitlines() if not line.startswith("scripts/test")]
            yield from ((line, None) for line in lines)


def added_sizes(output):
    units = {"B": 1, "KiB": KIB, "MiB": MIB}
    return [float(number) * units[unit] for number, unit in HISTORY_ROW.findall(output)]


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md"])
def test_the_commands_run_in_a_fresh_clone(clone, page):
    require_fuse()
    steps = list(commands(page))
    assert any(shown and added_sizes(shown) for _, shown in steps)
    script = f"\necho '{SEPARATOR}'\n".join(command for command, _ in steps)
    done = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", script],
        cwd=clone.cwd,
        env=clone.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    for (command, shown), printed in zip(steps, done.stdout.split(f"{SEPARATOR}\n"), strict=True):
        if shown is None:
            continue
        # Times and authors differ, and stored sizes depend on zstd's release.
        assert HISTORY_ROW.sub("", printed).split() == HISTORY_ROW.sub("", shown).split(), command
        assert added_sizes(printed) == pytest.approx(added_sizes(shown), rel=0.5), command


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings_and_the_readme_lists_every_page():
    broken, listed = [], set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
            if page == REPOSITORY / "README.md":
                listed.add(target)
    assert broken == []
    assert set(REPOSITORY.glob("docs/*.md")) - listed == set()
