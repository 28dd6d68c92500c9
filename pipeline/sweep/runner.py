"""Runs a sweep's trials in order, compiling ahead, and records each result as it comes."""

import re
import socket
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from pipeline.data.chunks import CORES
from pipeline.devices.cpu import cpu_name
from pipeline.devices.discovery import compile_unit
from pipeline.results.folder import SweepFolder
from pipeline.results.record import Outcome, Result, pairs
from pipeline.results.storage import replacing, write_text
from pipeline.spec.errors import CompileError, Skip
from pipeline.spec.files import Function
from pipeline.spec.plan import Call, Plan, Source, Stored, Trial, Unit, identity
from pipeline.sweep.environment import describe_environment, toolchain
from pipeline.sweep.supervisor import Supervisor


class Runner:
    def __init__(self, trials: Sequence[Trial], folder: SweepFolder, supervisor: Supervisor) -> None:
        self._folder, self._supervisor = folder, supervisor
        self.environment = describe_environment(supervisor.target)
        tools = toolchain(supervisor.target)
        self.trials = {_name(trial, tools): trial for trial in trials}
        seen = Counter(key for key, _ in {item for trial in trials for item in _conditions(trial).items()})
        self._varying = {key for key, count in seen.items() if count > 1}
        self.results: dict[str, Result] = {}
        self._logs: dict[Unit, Future[str]] = {}
        self._failed_baselines: set[str] = set()

    def resume(self, retry: bool) -> None:
        """Takes over the results that are already in the folder."""
        for name in self.trials:
            result = self._folder.result(name)
            if result and (result.status == "ok" if retry else result.status != "error"):
                self._keep(result)

    def store_inputs(self, arrays: Mapping[str, np.ndarray]) -> None:
        for digest, values in arrays.items():
            self._folder.inputs.mkdir(exist_ok=True)
            with replacing(self._folder.inputs / f"{digest}.npy") as path:
                np.save(path, values)

    def run(self) -> Iterator[Result]:
        pending = {name: trial for name, trial in self.trials.items() if name not in self.results}
        compilers = ThreadPoolExecutor(CORES)
        try:
            units = dict.fromkeys(unit for trial in pending.values() for unit in trial.plan.units)
            self._logs = {unit: compilers.submit(compile_unit, unit) for unit in units}
            for name, trial in pending.items():
                started, folder = time.time(), self._folder.start_trial(name)
                result = self._result(name, trial, self._attempt(trial, folder), started)
                result.save(folder)
                self._keep(result)
                yield result
        finally:
            compilers.shutdown(wait=False, cancel_futures=True)

    def _keep(self, result: Result) -> None:
        self.results[result.trial] = result
        if (trial := self.trials[result.trial]).is_baseline and result.status != "ok":
            self._failed_baselines.add(identity(trial.plan))

    def _attempt(self, trial: Trial, folder: Path) -> Outcome:
        write_text(folder / "config.yaml", yaml.safe_dump(trial.config, sort_keys=False, allow_unicode=True))
        if trial.plan.skip:
            return Outcome("skipped", trial.plan.skip)
        try:
            self._keep_sources(trial.plan, folder)
        except Skip as reason:
            return Outcome("skipped", str(reason))
        except CompileError as log:
            write_text(folder / "compile.log", str(log))
            return Outcome("compile_error", log.summary)
        flags = []
        if trial.baseline and self._failed_baselines and identity(trial.baseline) in self._failed_baselines:
            flags.append(f"no baseline: {trial.baseline.kernel} has no time for this problem")
            trial = replace(trial, baseline=None)
        outcome = self._supervisor.run(trial, folder.resolve(), self._folder.inputs.resolve())
        outcome.flags += flags
        return outcome

    def _keep_sources(self, plan: Plan, folder: Path) -> None:
        for index, unit in enumerate(plan.units):
            write_text(folder / (f"source-{index + 1}.cu" if index else "source.cu"), unit.source)
        for step in plan.steps:
            if isinstance(step, Call):
                write_text(folder / step.function.path.name, step.function.path.read_text(encoding="utf-8"))
        if plan.units:
            write_text(folder / "compile.log", "\n".join(self._logs[unit].result() for unit in plan.units))

    def _label(self, trial: Trial) -> str:
        """The kernel's parameters, and whatever else tells this sweep's trials apart."""
        plan, conditions = trial.plan, _conditions(trial)
        shown = plan.params | {key: value for key, value in conditions.items() if key in self._varying}
        return f"{plan.kernel} {plan.problem.dtype} {plan.problem.size} {pairs(shown)}".strip()

    def _result(self, name: str, trial: Trial, outcome: Outcome, started: float) -> Result:
        plan, problem, target = trial.plan, trial.plan.problem, self._supervisor.target
        device = f"{target.name} (emulated)" if not target.is_gpu else target.name
        return Result(
            **vars(outcome),
            trial=name,
            label=self._label(trial),
            kernel=plan.kernel,
            op=problem.op,
            dtype=problem.dtype.name,
            size=problem.size,
            sizes=problem.sizes,
            options=problem.options,
            params=plan.params,
            inputs=" ".join(f"{key}={_describe(source)}" for key, source in problem.sources.items()),
            seed=problem.seed,
            problem=trial.contest,
            rate=problem.rate,
            baseline=trial.baseline.kernel if trial.baseline else "",
            cache=trial.settings.cache,
            timing=trial.settings.timing.name,
            device=f"{cpu_name()} (host)" if plan.on_host and target.is_gpu else device,
            emulated=not target.is_gpu,
            host=socket.gethostname(),
            environment=self.environment,
            started=started,
            finished=time.time(),
        )


def _name(trial: Trial, tools: Mapping[str, str]) -> str:
    problem = trial.plan.problem
    kernel = re.sub(r"\W", "_", trial.plan.kernel, flags=re.ASCII)[:60]
    return f"{kernel}-{problem.dtype}-{problem.size}-{identity(trial, tools)[:10]}"


def _conditions(trial: Trial) -> dict[str, object]:
    problem, settings = trial.plan.problem, trial.settings
    general = {key: getattr(settings, key) for key in ("cache", "seed", "warmup", "iterations", "energy")}
    inputs = {name: _describe(source) for name, source in problem.sources.items()}
    return {**problem.options, **inputs, **general, "timing": settings.timing.name}


def _describe(source: Source) -> str:
    if isinstance(source, Stored):
        return source.label
    if isinstance(source, Function):
        return source.symbol
    return f"{source.name}({','.join(f'{arg:g}' for arg in source.args)})" if source.args else source.name
