"""One trial from start to end: validate, warm up, time, and validate again on new values."""

import json
import traceback
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.code.functions import call_by_name, load, parameters
from pipeline.code.sources import Function
from pipeline.compilers.cubin import performance_flags
from pipeline.data.cases import Case, Cases, has_new_values, make_inputs
from pipeline.devices.cpu import CpuDevice
from pipeline.devices.device import Device, Fault
from pipeline.devices.nvml import open_sensors
from pipeline.errors import CompileError, Skip, UsageError, Wrong
from pipeline.results.record import TIMED_PHASE, Outcome
from pipeline.schema.plan import Problem, Source, Trial
from pipeline.system.memory import host_memory
from pipeline.system.storage import write_csv
from pipeline.trial import energy, timing
from pipeline.trial.harness import Harness
from pipeline.trial.measurement import ON_NEW_VALUES, NewValues, Rounds, watch_again, watch_host_code
from pipeline.trial.program import Binaries
from pipeline.trial.summary import summarise
from pipeline.trial.validation import Announce, Validator


def run_trial(
    trial: Trial, binaries: Binaries, folder: Path, device: Device, cases: Cases, announce: Announce
) -> Outcome:
    outcome = Outcome()
    try:
        _Procedure(trial, folder, device, cases, announce, outcome).carry_out(binaries)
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


def _require_host_memory(problem: Problem) -> None:
    """There must be room for two cases at once, each with a reference, and for the outputs as read back."""
    inputs, outputs = problem.inputs.values(), problem.outputs.values()
    needed = 2 * sum(array.nbytes for array in inputs)
    needed += sum(array.nbytes + 2 * (array.nbytes if array.dtype.is_integer else 8 * array.count) for array in outputs)
    total = host_memory()
    if needed > total:
        raise Skip(f"checking it needs {needed:,} bytes of host memory, and there are {total:,}")


@dataclass
class _Procedure:
    trial: Trial
    folder: Path
    device: Device
    cases: Cases
    announce: Announce
    outcome: Outcome

    def carry_out(self, binaries: Binaries) -> None:
        trial, plan = self.trial, self.trial.plan
        host = CpuDevice() if self.device.target.is_gpu else self.device
        accumulates = bool(trial.figures and "accumulated" in parameters(load(trial.figures)))
        harnesses = [Harness(each, host if each.on_host else self.device, accumulates) for each in trial.plans]
        _require_host_memory(plan.problem)
        cases = [self.cases.get(each.problem, each.problem.sources) for each in trial.plans]
        for harness, case in zip(harnesses, cases, strict=True):
            harness.set_up(binaries, case.inputs)
        own = harnesses[0]
        validator = Validator(own, self.folder, self.announce, trial.settings.save_outputs)
        try:
            outputs = self._validate_first(validator, cases[0])
            for harness, case in zip(harnesses, cases, strict=True):
                self._make_ready(harness, case, has_run=harness is own)
            if trial.is_timed:
                self._measure(Rounds(harnesses, trial.settings.cache == "cold"), validator, cases[0], outputs)
            else:
                validator.check(self._second_case(), "on new values", poison=False)
        finally:
            self.outcome.metrics |= validator.metrics
        self.outcome.flags += validator.flags + performance_flags(binaries[unit].log for unit in plan.units)
        self.outcome.metrics |= own.program.resources(own.work.launched)
        self.outcome.notes |= own.bound.notes
        if plan.initial:
            self.outcome.flags.append(f"initial values: {', '.join(plan.initial)} set before each run, and not timed")
        if trial.is_baseline:
            self.outcome.metrics["vs_baseline"] = 1.0

    def _validate_first(self, validator: Validator, case: Case) -> dict[str, np.ndarray]:
        problem = self.trial.plan.problem
        outputs = validator.check_first(case)
        for name, sources in problem.probes.items():
            if sources != problem.sources:
                self.announce("set-up")
                validator.check(self.cases.get(problem, sources), f"on {name}")
        return outputs if self.trial.figures else {}

    def _make_ready(self, harness: Harness, case: Case, has_run: bool) -> None:
        """Leaves it with its code loaded, the trial's inputs, and poisoned outputs."""
        self.announce("copy in")
        if not has_run:  # its own trial has judged the baseline
            harness.write(case.inputs)
            harness.poison()
            harness.run()
        if harness.plan.runs_host_code:
            watch_host_code(harness)
        harness.write(case.inputs)
        harness.poison()

    def _measure(self, rounds: Rounds, validator: Validator, case: Case, outputs: dict[str, np.ndarray]) -> None:
        trial, settings, own = self.trial, self.trial.settings, rounds.harnesses[0]
        earlier_runs = own.bound.runs
        self.announce("warm-up")
        self.outcome.metrics["warmups"] = timing.warm_up(rounds.time, settings.timing, settings.warmup)
        self.announce(TIMED_PHASE)
        samples = timing.measure(rounds.time, settings.timing, settings.iterations)
        runs = own.bound.runs - earlier_runs
        has_accumulated = bool(own.restored.keys() ^ (case.inputs.keys() & case.expected.keys()))
        accumulated = validator.inspect(case, "after the timed runs", compare=not has_accumulated)
        if not trial.figures:
            accumulated.clear()
        on_new_values = self._time_new_values(rounds, validator, case, float(np.median(samples[:, 0])))
        if trial.plan.runs_host_code:
            watch_again(own)
        if on_new_values is not None:
            gain = np.median(on_new_values[:, 0]) / np.median(samples[:, 0])
            self.outcome.flags.append(f"{ON_NEW_VALUES}: it ran {gain:.3g} times as fast on inputs that it had seen")
            samples = on_new_values
        header = ("sample", "time_ms", "baseline_ms")[: 1 + samples.shape[1]]
        write_csv(self.folder / "samples.csv", header, ([index, *row] for index, row in enumerate(samples.tolist())))
        if own.work.includes_host_cost:
            self.outcome.flags.append("launch cost included: a step waits for the device, or leaves its stream")
        if own.device.tick_ms:
            self.outcome.metrics["tick_ms"] = own.device.tick_ms
        summarise(self.outcome, samples, trial.plan, own.device.target, settings)
        if trial.figures:
            results = {"outputs": outputs, "accumulated": accumulated, "runs": runs, "samples_ms": samples[:, 0]}
            self._add_figures(trial.figures, case, results)
        if settings.energy and on_new_values is not None:
            self.outcome.flags.append("no energy: it needs a long loop on the same inputs")
        elif settings.energy:
            own.write(case.inputs)
            self._measure_energy(own)

    def _second_sources(self) -> dict[str, Source]:
        problem = self.trial.plan.problem
        if any(map(has_new_values, problem.sources.values())):
            return problem.sources
        return next(iter(problem.probes.values()), problem.sources)  # files and constants have no new values to give

    def _second_case(self) -> Case:
        self.announce("set-up")
        return self.cases.get(self.trial.plan.problem, self._second_sources(), draw=1)

    def _time_new_values(
        self, rounds: Rounds, validator: Validator, first: Case, repeated_ms: float
    ) -> np.ndarray | None:
        """Validates a timed run on new values. Returns samples on new values if the repeats were not the true cost.

        The old answer stays in the outputs, so a kernel that skips work when it finds one there is caught.
        """
        problem, second = self.trial.plan.problem, self._second_case()
        validator.load(second, poison=False)
        self.announce("validate")
        new_ms = rounds.time_own()
        validator.inspect(second, "on new values after timing")
        if not any(map(has_new_values, problem.sources.values())):
            return None

        def validate(number: int) -> None:
            self.announce("set-up")
            validator.inspect(self.cases.get(problem, problem.sources, number), "on further new values")

        draw = partial(make_inputs, problem, problem.sources, stored=self.cases.stored)
        return NewValues(rounds, repeated_ms, first.inputs, draw, validate).true_samples(new_ms)

    def _measure_energy(self, harness: Harness) -> None:
        sensors = open_sensors(harness.device.target.pci_bus_id)
        if sensors.read("energy_j") is None:
            self.outcome.flags.append("no energy: this device has no energy counter")
            return
        if " MIG " in harness.device.target.name:
            self.outcome.flags.append("no energy: the counter is the whole card's, and this is a MIG slice")
            return
        self.announce("energy")
        seconds, time_ms = self.trial.settings.timing.energy_s, self.outcome.metrics["time_ms"]
        energy.account(self.outcome, *energy.run_loop(harness, sensors, seconds, time_ms), harness.plan.problem)
        if reset := [*harness.restored, *harness.plan.initial]:
            self.outcome.flags.append(f"energy includes resetting: {', '.join(reset)}, before each run")

    def _add_figures(self, function: Function, case: Case, results: dict[str, Any]) -> None:
        expected = {name: each.values for name, each in case.expected.items()}
        available = {**self.trial.plan.problem.arguments, "inputs": case.inputs, "expected": expected, **results}
        try:
            figures = dict(call_by_name(function, available))
        except AssertionError as failure:
            raise Wrong(f"{function.symbol}: {failure}") from None
        self.outcome.figures = json.loads(json.dumps(figures, default=lambda value: value.tolist()))
