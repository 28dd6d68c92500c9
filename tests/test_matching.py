"""Which trials `compare` takes for the same, when a kernel, its data or the release has changed."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from operations import operation
from support import OFFLINE, ROOT, command, result, stored_sweep

from pipeline.results.comparison import compare, compare_sweeps
from pipeline.results.folder import SweepFolder

TILE = {"tile": {"default": 16, "values": [16, 32, 64]}}


def sweep(out, words="", kernel="y[:] = 2 * x", **keys):
    """Every version of the kernel has one name."""
    Path(operation("2 * x", kernel, **keys).partition("=")[2]).rename("twice.yaml")
    command(f"-m kernel=twice.yaml device=cpu {OFFLINE} {words} out={out}")
    return SweepFolder(Path(out)).load()


def found(base, new):
    """The differences of each pair, and the verdict of each trial that has no partner."""
    changes = compare_sweeps(base, new, 0.025)
    return [", ".join(change.differences) if change.base and change.new else change.verdict for change in changes]


def test_a_new_parameter_pairs_its_default_and_a_changed_default_is_named():
    without, swept = sweep("a"), sweep("b", "tile=32,16", params=TILE)
    assert found(without, swept) == ["new", "new tile=16"]
    assert found(swept, without) == ["no more tile=16", "missing"]
    before, after = sweep("c", params=TILE), sweep("d", params={"tile": TILE["tile"] | {"default": 64}})
    assert found(before, after) == ["default tile=16 is now 64"]
    assert "default tile=16 is now 64" in command("compare c d threshold=1000%")[1]
    assert found(before, sweep("e", "tile=64", params=TILE)) == ["new", "missing"]


def test_a_new_option_pairs_only_at_its_default():
    swept = sweep("b", "alpha=3,1", scalars={"alpha": 1})
    assert found(sweep("a"), swept) == ["new", "new alpha=1"]


def test_input_files_count_by_their_values():
    for path, scale in (("x.npy", 1), ("moved.npy", 1), ("other.npy", 2)):
        np.save(path, scale * np.arange(8, dtype=np.float32))
    base = sweep("a", "inputs.x=x.npy")
    assert found(base, sweep("b", "inputs.x=other.npy,moved.npy")) == ["new", ""]
    shutil.copy("other.npy", "x.npy")
    assert found(base, sweep("c", "inputs.x=x.npy")) == ["other values in x.npy"]


def test_a_failure_that_an_incomplete_base_lacks_is_broken():
    base = sweep("a", "size=64,128")
    shutil.rmtree(base.folder.trial(base.results[1].trial))
    sweep("b", "size=64,128,256", kernel="y[:] = (2 + (n > 64)) * x")
    code, text = command("compare a b threshold=1000%")
    assert code == 3 and "Base: a (incomplete: it lacks 1 of 2 trials)" in text
    assert "1 broken" in text and "1 new" in text


@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_a_sweep_of_any_format_is_a_base(version):
    base = SweepFolder(ROOT / "tests" / "formats" / version).load()
    old = next(each for each in base.results if each.status == "ok")
    counts = "warmup=1 iterations=8" if version == "1" else ""
    trial = f"kernel=tiled_gemm tile={old.params['tile']} size=16 timing={old.timing} {counts}"
    command(f"{trial} device=cpu tracking.uri=none out=new")
    (today,) = SweepFolder(Path("new")).load().results
    stored_sweep("moved", [replace(today, device=old.device, size=old.size)])  # as if on that machine
    (change,) = (change for change in compare_sweeps(base, SweepFolder(Path("moved")).load(), 0.025) if change.new)
    assert change.base == old and change.ratio and not change.differences


def test_a_result_that_is_now_doubted_is_not_faster():
    doubted = result("a", 0.01, flags=["above the limit: memory peaks at 3352 GB/s"])
    (change,) = compare([result("a", 1)], [doubted], 0.025)
    assert change.verdict == "broken" and "3352 GB/s" in change.note
