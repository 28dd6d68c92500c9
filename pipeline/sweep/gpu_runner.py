"""One card, with its worker and its machine's compilers. Every executor runs its trials through this."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import yaml

from pipeline.devices.device import helpers_unit
from pipeline.devices.discovery import compile_unit
from pipeline.errors import CompileError, Skip
from pipeline.results.record import Outcome, Result
from pipeline.schema.plan import Call, Plan, TranslationUnit, Trial, identity
from pipeline.sweep.environment import Environment, detect
from pipeline.sweep.jobs import Job
from pipeline.sweep.supervisor import Supervisor
from pipeline.system.processes import CORES
from pipeline.system.storage import replacing, write_text
from pipeline.tools.rerun import apply_tools

_COMPILERS = ThreadPoolExecutor(CORES)
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)  # the one in Python takes longer than a short trial


class GpuRunner:
    def __init__(self, kind: str, card: str | None = None) -> None:
        self._card, self._supervisor = card, Supervisor(kind, card)
        self._logs: dict[TranslationUnit, Future[str]] = {}
        self._sound_baselines: dict[str, bool] = {}

    def __str__(self) -> str:
        return "the device" if self._card is None else f"GPU {self._card}"

    def open(self) -> Environment:
        self._site = detect(self._supervisor.open())
        if self._site.target.is_gpu:
            _COMPILERS.submit(compile_unit, helpers_unit(self._site.target))  # or the first trial would wait for it
        return self._site

    def close(self) -> None:
        self._supervisor.close()
        for log in list(self._logs.values()):
            log.cancel()

    def prepare(self, job: Job) -> None:
        """Starts to compile it."""
        for unit in job.trial.plan.units:
            if unit not in self._logs:
                self._logs[unit] = _COMPILERS.submit(compile_unit, unit)

    def run(self, job: Job, folder: Path, stored: Path) -> Result:
        """Fills the trial's folder with all but its result."""
        started, trial = time.time(), job.trial
        self.prepare(job)
        config = yaml.dump(trial.config, Dumper=_DUMPER, sort_keys=False, allow_unicode=True)
        write_text(folder / "config.yaml", config)
        with replacing(folder / "sources.zip") as path:
            path.write_bytes(trial.archive)
        if not (outcome := self._compile(trial.plan, folder)):
            with self._turn():
                outcome = self._measure(trial, folder, stored)
                apply_tools(outcome, trial, folder, stored, self._card)
        if trial.is_baseline:
            self._sound_baselines[identity(trial.plan)] = outcome.status == "ok"
        return job.result(outcome, self._site, started)

    def _compile(self, plan: Plan, folder: Path) -> Outcome | None:
        """An outcome if the trial ends here."""
        if plan.skip:
            return Outcome("skipped", plan.skip)
        for index, unit in enumerate(plan.units):
            write_text(folder / (f"source-{index + 1}.cu" if index else "source.cu"), unit.source)
        for function in (step.function for step in plan.steps if isinstance(step, Call)):
            write_text(
                folder / function.path.name, function.snapshot.files[function.path.name].decode(errors="replace")
            )
        try:
            if plan.units:
                write_text(folder / "compile.log", "\n".join(self._logs[unit].result() for unit in plan.units))
        except Skip as reason:
            return Outcome("skipped", str(reason))
        except CompileError as log:
            write_text(folder / "compile.log", str(log))
            return Outcome(log.status, log.summary)
        return None

    def _measure(self, trial: Trial, folder: Path, stored: Path) -> Outcome:
        if not trial.baseline or trial.is_baseline or self._is_sound(trial.baseline, trial, stored):
            return self._supervisor.run(trial, folder, stored)
        outcome = self._supervisor.run(replace(trial, baseline=None), folder, stored)
        outcome.flags.append(f"no baseline: {trial.baseline.kernel} has no time for this problem")
        return outcome

    def _is_sound(self, baseline: Plan, trial: Trial, stored: Path) -> bool:
        """A baseline whose own trial ran on another card, or on another day, is first validated on this one."""
        if (key := identity(baseline)) not in self._sound_baselines:
            brief = {"warmup": 0, "iterations": 1, "energy": False, "save_outputs": False}
            alone = Trial(baseline, trial.settings.model_copy(update=brief))
            with tempfile.TemporaryDirectory() as scratch:
                passed = not baseline.skip and self._supervisor.run(alone, Path(scratch), stored).status == "ok"
            self._sound_baselines[key] = passed
        return self._sound_baselines[key]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Sweeps take turns on a card, a trial at a time. Any user can lock a folder, whoever made it."""
        bus = self._site.target.pci_bus_id
        lock = Path("/tmp" if bus else tempfile.gettempdir(), f"cuda-kernel-pipeline-{bus or f'cpu{self._card or 0}'}")
        if not lock.exists():
            lock.mkdir(exist_ok=True)
            lock.chmod(0o755)
        descriptor = os.open(lock, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
