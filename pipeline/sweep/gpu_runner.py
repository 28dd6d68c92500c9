"""One card, with its worker and its machine's compilers. Every executor runs its trials through this."""

import tempfile
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import yaml

from pipeline.code import archive
from pipeline.code.identity import identity
from pipeline.code.snapshot import Snapshot, merged
from pipeline.compilers.build import build
from pipeline.compilers.compiler import Binary
from pipeline.compilers.listing import listing
from pipeline.devices import nvml
from pipeline.devices.device import helpers_unit
from pipeline.errors import CompileError, Skip
from pipeline.results.record import Outcome, Result
from pipeline.schema.plan import Plan, Target, TranslationUnit, Trial
from pipeline.sweep.card_lock import CardLock
from pipeline.sweep.environment import Environment, detect
from pipeline.sweep.jobs import Job
from pipeline.sweep.supervisor import Supervisor
from pipeline.system.processes import CORES, ProcessGroup, shared_threads
from pipeline.system.storage import write_text
from pipeline.tools.rerun import apply_tools, with_line_numbers
from pipeline.trial.measurement import ON_NEW_VALUES
from pipeline.trial.program import Binaries

_COMPILERS = shared_threads(CORES)
_BRIEF = {"min_warmup_s": 0, "max_warmup_s": 0.01, "min_measure_s": 0.01, "max_measure_s": 0.02}
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)  # the one in Python takes longer than a short trial


def _can_be_baseline(outcome: Outcome) -> bool:
    """A baseline runs on repeated inputs in others' trials, so one that gains from those would outrank them all."""
    return outcome.status == "ok" and not any(flag.startswith(ON_NEW_VALUES) for flag in outcome.flags)


class GpuRunner:
    def __init__(self, kind: str, card: str | None = None, keeps_worker: bool = False) -> None:
        self._kind, self._card, self._supervisor = kind, card, Supervisor(kind, card, keeps_worker)
        self._builds: dict[TranslationUnit, Future[Binary]] = {}
        self._compilers = ProcessGroup()
        self._sound_baselines: dict[str, bool] = {}

    def __str__(self) -> str:
        return "the device" if self._card is None else f"GPU {self._card}"

    def open(self) -> Environment:
        if self._kind != "cpu":  # the worker needs these before it answers, and is busy starting meanwhile
            for capability in nvml.capabilities():
                self._start_building(helpers_unit(Target("", capability)))
        self._environment = detect(self._supervisor.open())
        self._lock = CardLock(self._environment.target.pci_bus_id, self._card)
        return self._environment

    def waits_for(self) -> str:
        return self._lock.waits_for()

    def close(self) -> None:
        self._supervisor.close()
        for building in list(self._builds.values()):
            building.cancel()
        self._compilers.stop()

    def build(self, unit: TranslationUnit) -> Binary:
        with self._compilers.collecting():
            return build(unit)

    def _start_building(self, unit: TranslationUnit) -> Future[Binary]:
        if unit not in self._builds:
            self._builds[unit] = _COMPILERS.submit(self.build, unit)
        return self._builds[unit]

    def _binary(self, unit: TranslationUnit) -> Binary:
        return self._start_building(unit).result()

    def _binaries(self, plan: Plan) -> Binaries:
        return {unit: self._binary(unit) for unit in plan.units}

    def prepare(self, job: Job) -> None:
        """Starts to compile it."""
        trial = job.trial
        for_tools = (
            [with_line_numbers(trial.plan)] if trial.tools else []
        )  # or it would compile in its turn on the card
        for plan in (*trial.plans, *for_tools) if not trial.plan.skip else ():
            for unit in plan.units:
                self._start_building(unit)

    def run(self, job: Job, folder: Path, stored: Path) -> Result:
        """Fills the trial's folder with all but its result. `stored` is the sweep's folder of inputs."""
        started, trial = time.time(), job.trial
        self.prepare(job)
        write_text(folder / "config.yaml", yaml.dump(trial.config, Dumper=_DUMPER, sort_keys=False, allow_unicode=True))
        outcome, imported = self._compile(trial.plan, folder), Snapshot()
        if not outcome:
            with self._lock.turn():
                outcome = self._measure(trial, folder, stored)
                imported = self._supervisor.imported
                apply_tools(outcome, trial, folder, stored, self._card, self._binary, self._supervisor.release_card)
            if outcome.status == "crashed" and not trial.tools and not trial.plan.on_host:
                where = "" if self._environment.target.is_gpu else " on a GPU"
                outcome.reason = f"{outcome.reason.rstrip('.')}. To find the line, run it{where} with sanitize=true"
        headers = self._headers(trial)
        archive.store(
            trial.archive, None if headers is None else merged([*headers, imported]), trial.origins, folder, stored
        )
        if trial.is_baseline:
            self._sound_baselines[identity(trial.plan)] = _can_be_baseline(outcome)
        return job.result(outcome, self._environment, started)

    def _headers(self, trial: Trial) -> list[Snapshot] | None:
        """What the compilers read beyond the planned files, or None if one failed before it could say."""
        found = []
        for unit in (unit for plan in trial.plans for unit in plan.units if not trial.plan.skip):
            failure = self._builds[unit].exception()
            found.append(getattr(failure, "found", None) if failure else self._builds[unit].result().found)
        return None if any(each is None for each in found) else [each for each in found if each]

    def _compile(self, plan: Plan, folder: Path) -> Outcome | None:
        """Writes the sources to be read and the compiler's log. Returns an outcome if the trial ends here."""
        if plan.skip:
            return Outcome("skipped", plan.skip)
        for index, unit in enumerate(plan.units):
            write_text(folder / (f"source-{index + 1}.cu" if index else "source.cu"), listing(unit))
        for function in (call.function for call in plan.calls if call.function.pickled is None):
            write_text(
                folder / function.path.name, function.snapshot.present[str(function.path)].decode(errors="replace")
            )
        try:
            if plan.units:
                write_text(folder / "compile.log", "\n".join(binary.log for binary in self._binaries(plan).values()))
        except Skip as reason:
            return Outcome("skipped", str(reason))
        except CompileError as log:
            write_text(folder / "compile.log", str(log))
            return Outcome(log.status, log.summary)
        return None

    def _supervise(self, trial: Trial, folder: Path, stored: Path) -> Outcome:
        binaries = {unit: binary for plan in trial.plans for unit, binary in self._binaries(plan).items()}
        return self._supervisor.run(trial, binaries, folder, stored)

    def _measure(self, trial: Trial, folder: Path, stored: Path) -> Outcome:
        if not trial.baseline or trial.is_baseline or self._is_sound(trial.baseline, trial, stored):
            return self._supervise(trial, folder, stored)
        outcome = self._supervise(replace(trial, baseline=None), folder, stored)
        outcome.flags.append(
            f"no baseline: {trial.baseline.kernel} has no time for this problem, or gains from repeats"
        )
        return outcome

    def _is_sound(self, baseline: Plan, trial: Trial, stored: Path) -> bool:
        """A baseline whose own trial ran on another card, or on another day, is first checked on this one."""
        key = identity(baseline)
        if key not in self._sound_baselines:
            brief = {"timing": trial.settings.timing.model_copy(update=_BRIEF), "save_outputs": False, "energy": False}
            alone = Trial(baseline, trial.settings.model_copy(update=brief), is_timed=trial.is_timed)
            with tempfile.TemporaryDirectory() as scratch:
                outcome = self._compile(baseline, Path(scratch)) or self._supervise(alone, Path(scratch), stored)
            self._sound_baselines[key] = _can_be_baseline(outcome)
        return self._sound_baselines[key]
