"""The compile cache stays under its limit, and never loses what a running process relies on."""

import os
import subprocess
import sys

import pytest
from support import ENVIRONMENT

from pipeline.errors import UsageError
from pipeline.system.cache_limit import limit_bytes

FILL = """import sys
from pipeline.system.cache import cached
for key in sys.argv[1:]:
    cached(key, lambda folder: (folder / "binary").write_bytes(bytes(300_000)))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def fill(tmp_path):
    """Starts a process that uses these entries of 0.3 MB, in a cache of 1 MiB, and lives until its input ends."""
    environment = os.environ | ENVIRONMENT | {"XDG_CACHE_HOME": str(tmp_path), "PIPELINE_CACHE_MIB": "1"}

    def start(keys):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, "-c", FILL, *keys], env=environment, **pipes)
        process.stdout.readline()
        return process

    return start


def kept(tmp_path):
    return "".join(sorted(path.name for path in (tmp_path / "cuda-kernel-pipeline" / "entries").iterdir()))


def test_the_entries_that_were_used_longest_ago_go(fill, tmp_path):
    fill("abc").communicate()
    assert kept(tmp_path) == "abc"
    fill("ad").communicate()
    assert kept(tmp_path) == "ad"


def test_a_living_process_keeps_its_entries_and_a_killed_one_does_not(fill, tmp_path):
    first = fill("abcde")
    fill("f").communicate()
    assert kept(tmp_path) == "abcdef"
    first.kill()
    first.communicate()
    fill("f").communicate()
    assert kept(tmp_path) == "ef"


def test_a_limit_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv("PIPELINE_CACHE_MIB", "2GB")
    with pytest.raises(UsageError, match="PIPELINE_CACHE_MIB=2GB is no size"):
        limit_bytes()
