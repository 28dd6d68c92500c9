"""Ways to run trials in tests: in this process, which is quick, or as a user does."""

import io
import os
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from pipeline.cli.main import main
from pipeline.compilers.build import build
from pipeline.data.cases import Cases
from pipeline.errors import CompileError, Skip
from pipeline.planning.catalogue import Catalogue
from pipeline.planning.composition import SweepConfig, parse_axes
from pipeline.planning.expansion import plan_sweep
from pipeline.planning.points import options_of
from pipeline.results.folder import Manifest, SweepFolder
from pipeline.results.record import Outcome
from pipeline.schema.plan import Target
from pipeline.system.processes import CORES
from pipeline.tracking.store import set_mlflow_defaults
from pipeline.trial.harness import Harness
from pipeline.trial.procedure import run_trial

ROOT = Path(__file__).parents[1]
KERNELS = ROOT / "tests" / "kernels"
EXAMPLES = ROOT / "examples"
SAXPY = EXAMPLES / "saxpy"
FORMAT_1 = SweepFolder(ROOT / "tests" / "formats" / "1")
H100 = Target("H100", 90, 132, 232448, 1980, 3352, l2_bytes=50 * 2**20)
ENVIRONMENT = {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))}
BRIEF = "warmup=1 iterations=2 out=sweep"
OFFLINE = f"{BRIEF} tracking.uri=none"
COMMAND = [sys.executable, "-m", "pipeline"]


def planned(words, target=H100, config_dir=None):
    catalogue = Catalogue(config_dir)
    config = SweepConfig(parse_axes(words.split() if isinstance(words, str) else words, catalogue), catalogue)
    options_of(points := config.points())
    return plan_sweep(points, target, config.axes)


def plan(words, target=H100, config_dir=None):
    return planned(words, target, config_dir).trials


class Lab:
    def __init__(self, device, folder):
        self.device, self.folder, self.cases = device, folder, Cases(device)
        self.cases.stored = folder

    def run(self, words, timing="warmup=1 iterations=3"):
        sweep = planned(f"{timing} {words}", self.device.target)
        self.trials = sweep.trials
        for digest, values in sweep.input_arrays.items():
            np.save(self.folder / f"{digest}.npy", values)
        with ThreadPoolExecutor(CORES) as compilers:
            units = dict.fromkeys(unit for trial in self.trials for each in trial.plans for unit in each.units)
            builds = {unit: compilers.submit(build, unit) for unit in units}
        return [self._outcome(trial, builds) for trial in self.trials]

    def _outcome(self, trial, builds):
        if trial.plan.skip:
            return Outcome("skipped", trial.plan.skip)
        try:
            binaries = {unit: builds[unit].result() for each in trial.plans for unit in each.units}
        except Skip as reason:
            return Outcome("skipped", str(reason))
        except CompileError as log:
            return Outcome(log.status, log.summary)
        return run_trial(trial, binaries, self.folder, self.device, self.cases, lambda phase: None)

    def one(self, words, **options):
        (outcome,) = self.run(words, **options)
        return outcome

    def harness(self, plan):
        """The plan, ready to run on its own inputs."""
        harness = Harness(plan, self.device)
        inputs = self.cases.get(plan.problem, plan.problem.sources).inputs
        harness.set_up({unit: build(unit) for unit in plan.units}, inputs)
        harness.write(inputs)
        return harness

    def passes(self, words):
        outcomes = self.run(words)
        failures = [
            (trial.plan.kernel, trial.plan.problem.dtype.name, trial.plan.problem.arguments, trial.plan.params, outcome)
            for trial, outcome in zip(self.trials, outcomes, strict=True)
            if outcome.status != "ok"
        ]
        assert outcomes and not failures, failures
        return outcomes


def cli(words, **environment):
    arguments = words.split() if isinstance(words, str) else words
    done = subprocess.run(
        [*COMMAND, *arguments], capture_output=True, text=True, timeout=400, env=os.environ | ENVIRONMENT | environment
    )
    assert "Traceback" not in done.stdout + done.stderr, done.stdout + done.stderr
    return done


def results(folder="sweep"):
    return pd.read_csv(Path(folder) / "results.csv", dtype=dict.fromkeys(("size", "reason", "flags"), str)).fillna(
        {"reason": "", "flags": ""}
    )


def saxpy(source=None, step=None, op=None, **changes):
    """Writes a variant of the user's kernel into the current folder, and returns its override."""
    content = yaml.safe_load((SAXPY / "saxpy.yaml").read_text()) | changes
    content["op"] |= op or {}
    content["steps"][0] |= step or {}
    Path("saxpy.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    Path("saxpy.cu").write_text(source or (SAXPY / "saxpy.cu").read_text())
    Path("saxpy.py").write_text((SAXPY / "saxpy.py").read_text())
    return "kernel=saxpy.yaml"


def tracked(uri=None, experiment="kernels"):
    """The client, the parent runs and their children."""
    set_mlflow_defaults()
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{Path('outputs/mlflow.db').resolve()}")
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    return client, [run for run in runs if "mlflow.parentRunId" not in run.data.tags], children


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start(words, **environment):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*COMMAND, *words.split()], env=os.environ | ENVIRONMENT | environment, **options)


def answers(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=2).status == 200
    except OSError:
        return False


def command(words):
    """Runs one in this process, which saves its start. Returns the exit code and all that it printed."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            return main(words.split() if isinstance(words, str) else words), printed.getvalue()
    except SystemExit as ending:
        return ending.code, printed.getvalue()


def finished(folder="sweep"):
    """Each result in a sweep's folder, with the time it was written."""
    return {
        path: path.stat().st_mtime_ns
        for path in Path(folder).glob("trials/*/result.json")
        if "superseded" not in str(path)
    }


def python_kernel(statement, values=()):
    """A copy on the host that first runs this statement, and waits while the file `hold` exists."""
    Path("host.py").write_text(
        "import ctypes, os, time\nfrom pathlib import Path\n\n"
        f"def run(x, y, number):\n    while Path('hold').exists():\n        time.sleep(0.05)\n"
        f"    {statement}\n    y[:] = x\n\n"
        "def same(x):\n    return x\n"
    )
    op = {
        "name": "copy",
        "sizes": {"n": 8},
        "inputs": {"x": "T[n]"},
        "outputs": {"y": "T[n]"},
        "reference": "host.py:same",
    }
    kernel = {"op": op, "dtypes": ["int32"], "arch": "host", "params": {"number": {"default": 0, "values": [*values]}}}
    Path("host.yaml").write_text(yaml.safe_dump(kernel | {"steps": [{"call": "host.py:run", "args": "x, y, number"}]}))
    return "kernel=host.yaml device=cpu"


def result(kernel, time_ms, width=0.001, ratio=None, metrics=(), **changes):
    """A made-up result on a GPU."""
    stored = FORMAT_1.result(FORMAT_1.manifest().trials[0])
    times = {"time_ms": time_ms, "time_low_ms": time_ms * (1 - width), "time_high_ms": time_ms * (1 + width)}
    times |= {"samples": 100, "spread": width, "tflops": 2 / time_ms, "gbps": 12 / time_ms}
    metrics = stored.metrics | times | ({"vs_baseline": ratio} if ratio else {}) | dict(metrics)
    usual = {"device": "H100", "emulated": False, "environment": {"gpu": "H100"}, "flags": [], "label": kernel}
    return replace(stored, kernel=kernel, metrics=metrics, **usual | changes)


def stored_sweep(path, found, missing=(), **manifest):
    folder, names = SweepFolder(Path(path)), []
    for index, each in enumerate(found):
        names.append(f"k-{each.dtype}-{each.size}-{index}")
        replace(each, trial=names[-1]).save(folder.start_trial(names[-1]))
    usual = {"id": folder.path.name, "started": time.time(), "experiment": "kernels", "environment": {"gpu": "H100"}}
    folder.save(Manifest(**usual | manifest, trials=[*names, *missing]))
    return folder
