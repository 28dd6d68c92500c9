"""`tune`, `export` and `replay`."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support import (
    EXAMPLES,
    FORMAT_1,
    H100,
    OFFLINE,
    command,
    plan,
    python_kernel,
    result,
    results,
    saxpy,
    stored_sweep,
)

from pipeline.code.archive import store
from pipeline.code.identity import identity
from pipeline.code.snapshot import Snapshot
from pipeline.planning.composition import SweepConfig
from pipeline.planning.expansion import plan_sweep
from pipeline.planning.restore import restore

# 3 would be the fastest, but is wrong; 4 is nearly as fast, and goes wrong only in the final's longer runs.
# It counts the calls in a row on one input, of which a screening makes at most 24. Its total has no such bound, since
# on a busy host it takes a closer look at new values.
SLEEPS = """this = (number, x.tobytes())
    run.calls = run.calls + 1 if getattr(run, 'last', None) == this else 1
    run.last = this
    time.sleep([0.03, 0.008, 0.02, 0, 0.002, 0.04][number])
    x = x + (number == 3 or (number == 4 and run.calls > 30))"""


def test_only_a_validated_trial_wins_and_losers_leave_early():
    words = f"tune {python_kernel(SLEEPS, values=range(6))} size=8,9 {OFFLINE} iterations=35"
    code, text = command(words)
    rows = results().query("size == '9'")
    assert code == 1 and text.count("Tried 6 of 6") == 2 and "copy int32 9: host number=1" in text
    finals = rows.query("stage == 'final'")
    assert dict(zip(finals.number, finals.status, strict=True)) == {4: "wrong", 1: "ok"}
    assert command("export sweep")[0] == 0
    assert [entry["params"] for entry in json.loads(Path("sweep/winners.json").read_text())["winners"]] == [
        {"number": 1}
    ] * 2
    assert "[1/" not in command(words)[1]  # continued, it has nothing left to run


@pytest.mark.slow
def test_equal_leaders_are_timed_side_by_side_and_a_budget_ends_the_search():
    kernel = python_kernel("time.sleep(0.002)", values=range(900))
    assert command(f"tune {kernel} budget=3s {OFFLINE}")[0] == 0 and len(results()) < 200
    assert len(json.loads(Path("sweep/sweep.json").read_text())["trials"]) == len(results())
    assert "Tried 12 of 900" in command(f"tune {kernel} trials=12 {OFFLINE} iterations=8 out=few")[1]
    finals = results("few").query("stage == 'final'")
    assert len(finals) > 1 and finals.vs_baseline_low.count() == len(finals) - 1


def test_a_program_finds_its_winner_in_the_exported_header():
    params = {"tile": 32, "default": True, "scale": 0.5, "mode": 'a"b\\\n??/é'}
    small = {"size": "8x8x8", "sizes": dict.fromkeys("mnk", 8), "problem": "small"}
    found = [result("slow", 2), result("fast", 1, params=params), result("wrong", 0.1, status="wrong")]
    found += [
        result(name, time, ratio=1 / time, baseline="library", **small) for name, time in (("library", 1), ("own", 2))
    ]
    stored_sweep("sweep", found)
    assert command("export sweep out=build/tuned")[0] == 0
    Path("main.cpp").write_text("""
        #include "build/tuned.h"
        #include <iostream>
        constexpr auto best = tuned::gemm::find("H100", "fp32", {16, 16, 16}, "layout=nn accumulate=false");
        static_assert(best->params.tile == 32 && best->params.default_ && best->params.scale == 0.5);
        static_assert(tuned::gemm::find("H100", "fp32", {8, 8, 8})->kernel == "own");
        static_assert(!tuned::gemm::find("A100", "fp32", {8, 8, 8}) && !tuned::gemm::find("H100", "fp32", {8, 8, 9}));
        int main() { std::cout << best->params.mode; }""")
    subprocess.run(["g++", "-std=c++17", "-Wall", "-Wextra", "-Werror", "main.cpp"], check=True)
    assert subprocess.check_output("./a.out", text=True) == params["mode"]


def test_a_trial_replays_after_all_its_originals_are_gone(kind):
    shutil.copytree(EXAMPLES / "layer_norm", "own")
    Path("own/data.py").write_text("def ramp(shape):\n    import numpy\n    return numpy.linspace(0, 1, shape[0])\n")
    np.save("own/x.npy", np.random.default_rng(0).normal(size=(4, 50)))
    words = "kernel=own/layer_norm.yaml dtype=bf16 block=64 eps=0.01 inputs.x=own/x.npy inputs.gain=own/data.py:ramp"
    assert command(f"{words} device={kind} {OFFLINE}")[0] == 0
    shutil.rmtree("own")
    trial = Path("sweep/trials", results().trial[0])
    assert command(f"replay {trial} out=again tracking.uri=none")[0] == 0
    same = ["trial", "block", "eps", "inputs", "error", "samples"]
    pd.testing.assert_frame_equal(results("again")[same], results()[same])
    assert command(f"replay {trial} block=32,48 out=other tracking.uri=none")[0] == 0
    assert list(results("other").status) == ["ok", "skipped"]


def test_a_replay_runs_the_stored_source_and_not_the_mended_one():
    words = f"{saxpy()} n=100 device=cpu {OFFLINE}"
    Path("saxpy.cu").write_text(Path("saxpy.cu").read_text().replace("+=", "-="))
    assert command(words)[0] == 1
    saxpy()
    assert command(words.replace("out=sweep", "out=mended"))[0] == 0  # so no cache is serving the old text
    assert command("replay sweep out=again tracking.uri=none")[0] == 1 and results("again").status[0] == "wrong"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_stored_format_replays_reports_and_compares(version):
    shutil.copytree(FORMAT_1.path.with_name(str(version)), "old")
    trial = results("old").query("status == 'ok'").trial.iloc[0]
    assert command(f"replay old/trials/{trial} device=cpu size=16 {OFFLINE}")[0] == 0
    source = [
        Path(folder, "trials", name, "source.cu").read_text()
        for folder, name in (("old", trial), ("sweep", results().trial[0]))
    ]
    own = [text[text.index('#line 1 "tiled.cu"') :].partition('#line 1 "the launch')[0] for text in source]
    assert own[0].strip() in own[1] and "__global__" in own[0]
    assert [command(words)[0] for words in ("report old", "export old", "compare old old")] == [0, 0, 0]


@pytest.mark.parametrize("words", ["experiment=nightly", "experiment=prk_dgemm", "kernel=cupy_gemm,torch_softmax"])
def test_the_archive_of_a_built_in_gives_the_same_trial(words):
    for name, trial in {trial.plan.kernel: trial for trial in plan(words)}.items():
        (folder := Path(name)).mkdir()
        store(trial.archive, Snapshot(), trial.origins, folder, folder)
        (folder / "config.yaml").write_text(yaml.safe_dump(trial.config, sort_keys=False))
        result(name, 1).save(folder)
        again = plan_sweep(SweepConfig({}, stored=restore(folder)).points(), H100).trials[-1]
        assert identity(again.plan, again.baseline) == identity(trial.plan, trial.baseline), name
