"""The manual's commands, tables and links."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import EXAMPLES, ROOT, command, plan

from benchmarks.publish import with_tables
from pipeline.devices.discovery import driver_is_installed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def test_the_tables_are_those_of_the_committed_results():
    page = (ROOT / "docs" / "kernels.md").read_text(encoding="utf-8")
    assert with_tables(page) == page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.nvcc
@pytest.mark.parametrize("page", [page for page in PAGES[1:] if blocks(page, "sh")], ids=lambda page: page.stem)
def test_a_pages_commands_run_in_order(page, monkeypatch):
    """A comment says what a command needs. Where that is lacking, its keys are only checked."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "none")
    Path("examples").symlink_to(EXAMPLES)
    np.save("a.npy", np.ones((4, 3)))
    Path("b.csv").write_text("1,2\n3,4\n5,6\n")
    for text in blocks(page, r"\w+"):
        if named := re.match(r"(?:#|//) (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text)
    for line in "".join(blocks(page, "sh")).splitlines():
        words, needs = shlex.split(line.removeprefix("python -m pipeline"), comments=True), line.partition("  # ")[2]
        keys = [word for word in words if "=" in word]
        if needs == "runs until Ctrl-C":
            assert "is no store" in command(words)[1]
        elif needs and not (needs == "on a GPU" and driver_is_installed()):
            assert plan(keys)
        else:
            runs_trials = words[0] not in ("check", "report", "export", "compare", "sync")
            code, printed = command([*words, *["timing=quick"] * runs_trials])
            assert code == 0 or (code, words[0]) == (3, "compare"), printed  # a busy machine may really be slower
    for text in blocks(page, "python"):
        exec(text, {})
    for text in blocks(page, "cpp")[1:]:
        subprocess.run(["g++", "-std=c++17", "-fsyntax-only", "-xc++", "-"], input=text, text=True, check=True)
