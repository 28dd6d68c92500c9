"""One trial from start to end: validate, warm up, time, validate again."""

import json
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from pipeline.code.files import Function
from pipeline.code.functions import call_by_name
from pipeline.data.cases import Case, Cases, has_new_values
from pipeline.devices.cpu import CpuDevice
from pipeline.devices.device import Device, Fault
from pipeline.devices.nvml import open_sensors
from pipeline.errors import CompileError, Skip, UsageError, Wrong
from pipeline.results.record import TIMED_PHASE, Outcome
from pipeline.schema.plan import Call, Plan, Problem, Trial
from pipeline.system.storage import write_csv
from pipeline.trial import energy, timing
from pipeline.trial.bench import Bench
from pipeline.trial.summary import summarise
from pipeline.trial.validation import Announce, Validator


def run_trial(trial: Trial, folder: Path, device: Device, cases: Cases, announce: Announce) -> Outcome:
    outcome = Outcome()
    try:
        _Procedure(trial, folder, device, cases, announce, outcome).run()
    except Skip as reason:
        return Outcome("skipped", str(reason))
    except CompileError as log:
        return Outcome(log.status, log.summary)
    except Wrong as reason:
        return Outcome(metrics=outcome.metrics).fail("wrong", str(reason))
    except Fault as reason:
        return Outcome("crashed", str(reason))
    except UsageError as reason:
        return Outcome("error", str(reason))
    except Exception as error:
        traceback.print_exc()  # into the trial's log
        return Outcome("error", f"{type(error).__name__}: {error}")
    return outcome


def _time_rounds(benches: Sequence[Bench], cold: bool, turns: list[int], rounds: int) -> np.ndarray:
    """The kernels of a round take turns to go first."""
    order = []
    for _ in range(rounds):
        turns.reverse()
        order += turns
    if len({id(bench.device) for bench in benches}) == 1:
        times = benches[0].device.time([benches[index].run for index in order], cold)
    else:
        times = [benches[index].device.time([benches[index].run], cold)[0] for index in order]
    return np.array([[t for i, t in zip(order, times, strict=True) if i == index] for index in range(len(turns))]).T


def _require_host_memory(problem: Problem) -> None:
    """Two cases at once, each with a reference, and the outputs as read back."""
    inputs, outputs = problem.inputs.values(), problem.outputs.values()
    needed = 2 * sum(array.nbytes for array in inputs)
    needed += sum(array.nbytes + 2 * (array.nbytes if array.dtype.is_integer else 8 * array.count) for array in outputs)
    if needed > (total := psutil.virtual_memory().total):
        raise Skip(f"checking it needs {needed:,} bytes of host memory, and there are {total:,}")


@dataclass
class _Procedure:
    trial: Trial
    folder: Path
    device: Device
    cases: Cases
    announce: Announce
    outcome: Outcome

    def run(self) -> None:
        trial, problem = self.trial, self.trial.plan.problem
        plans = [trial.plan, trial.baseline] if trial.baseline and not trial.is_baseline else [trial.plan]
        host = CpuDevice() if self.device.target.is_gpu else self.device
        benches = [Bench(plan, host if plan.on_host else self.device) for plan in plans]
        _require_host_memory(problem)
        cases = [self.cases.get(plan.problem, plan.problem.sources) for plan in plans]
        validators = list(map(self._set_up, benches, cases))
        bench, case, validator = benches[0], cases[0], validators[0]
        try:
            outputs = self._validate_first(validator, case)
            if len(plans) > 1:  # its own trial has judged the baseline; this run only loads its code
                validators[1].load(cases[1])
                benches[1].run()
            for each, data in zip(validators, cases, strict=True):
                each.load(data)
            samples = self._time(benches)
            in_place = bool(problem.inputs.keys() & problem.outputs.keys())
            accumulated = validator.inspect(case, "after the timed runs", compare=not in_place)
            summarise(self.outcome, samples, trial.plan, bench.device.target, trial.settings)
            if trial.figures:
                self._add_figures(trial.figures, case, outputs, accumulated, samples[:, 0])
            del outputs, accumulated
            if trial.settings.energy:
                self._measure_energy(bench)
            self._validate_again(validator, trial.plan)
        finally:
            self.outcome.metrics |= validator.metrics
        self.outcome.flags += validator.flags
        self.outcome.metrics |= bench.resources
        self.outcome.notes |= bench.notes
        if trial.is_baseline:
            self.outcome.metrics["vs_baseline"] = 1.0

    def _set_up(self, bench: Bench, case: Case) -> Validator:
        bench.allocate()
        if any(isinstance(step, Call) for step in bench.plan.steps):
            bench.write(case.inputs)
        bench.prepare()
        return Validator(bench, self.folder, self.announce, self.trial.settings.save_outputs)

    def _validate_first(self, validator: Validator, case: Case) -> dict[str, np.ndarray]:
        problem = self.trial.plan.problem
        outputs = validator.check_first(case)
        for name, sources in problem.probes.items():
            if sources != problem.sources:
                self.announce("set-up")
                validator.check(self.cases.get(problem, sources), f"on {name}")
        return outputs if self.trial.figures else {}

    def _validate_again(self, validator: Validator, plan: Plan) -> None:
        """The old answer stays in the outputs, so a kernel that skips work when it finds one there is caught."""
        problem, sources = plan.problem, plan.problem.sources
        if not any(map(has_new_values, sources.values())):
            sources = next(iter(problem.probes.values()), sources)  # files and constants have no new values to give
        self.announce("set-up")
        validator.check(self.cases.get(problem, sources, draw=1), "on new values after timing", poison=False)

    def _time(self, benches: Sequence[Bench]) -> np.ndarray:
        settings = self.trial.settings
        time_rounds = partial(_time_rounds, benches, settings.cache == "cold", list(range(len(benches))))
        self.announce("warm-up")
        self.outcome.metrics["warmups"] = timing.warm_up(time_rounds, settings.timing, settings.warmup)
        self.announce(TIMED_PHASE)
        samples = timing.measure(time_rounds, settings.timing, settings.iterations)
        if not benches[0].device.hides_launch_cost:
            self.outcome.flags.append("launch cost included: a step waits for the device")
        header = ("sample", "time_ms", "baseline_ms")[: 1 + len(benches)]
        write_csv(self.folder / "samples.csv", header, ([index, *row] for index, row in enumerate(samples.tolist())))
        return samples

    def _measure_energy(self, bench: Bench) -> None:
        sensors = open_sensors(bench.device.target.pci_bus_id)
        if sensors.read("energy_j") is None:
            self.outcome.flags.append("no energy: this device has no energy counter")
            return
        self.announce("energy")
        seconds, time_ms = self.trial.settings.timing.energy_s, self.outcome.metrics["time_ms"]
        energy.account(self.outcome, *energy.run_loop(bench, sensors, seconds, time_ms), bench.plan.problem)

    def _add_figures(self, function: Function, case: Case, outputs: Any, accumulated: Any, samples: np.ndarray) -> None:
        available = {
            **self.trial.plan.problem.arguments,
            "inputs": case.inputs,
            "expected": {name: expected.values for name, expected in case.expected.items()},
            "outputs": outputs,
            "accumulated": accumulated,
            "runs": int(self.outcome.metrics["warmups"]) + len(samples),
            "samples_ms": samples,
        }
        try:
            figures = dict(call_by_name(function, available))
        except AssertionError as failure:
            raise Wrong(f"{function.symbol}: {failure}") from None
        self.outcome.figures = json.loads(json.dumps(figures, default=lambda value: value.tolist()))
