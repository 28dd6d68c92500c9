import re
from pathlib import Path

from support import ROOT

from benchmarks.publish import with_tables


def test_the_tables_are_those_of_the_committed_results():
    page = (ROOT / "docs" / "kernels.md").read_text(encoding="utf-8")
    assert with_tables(page) == page


def test_the_first_example_runs_as_written(lab):
    page = (ROOT / "docs" / "own-kernel.md").read_text(encoding="utf-8")
    for text, name in re.findall(r"```\w+\n((?:#|//) (saxpy\.\w+)\n.*?)```", page, re.DOTALL):
        Path(name).write_text(text)
    assert len(lab.passes("kernel=saxpy.yaml block=128,256")) == 2
