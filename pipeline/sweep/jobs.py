"""A job is a trial with its place in a sweep: a name for its folder, and a label for people."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.code.identity import identity
from pipeline.code.sources import Function
from pipeline.compilers import nvrtc
from pipeline.devices.cpu import cpu_name
from pipeline.errors import UsageError
from pipeline.results.record import Outcome, Result, pairs
from pipeline.schema.plan import Source, StoredInput, Trial
from pipeline.sweep.environment import Environment, git_commit


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    label: str
    trial: Trial
    commit: dict[str, str]  # of the folder that the sweep was started in, which a node does not have

    def result(self, outcome: Outcome, environment: Environment, started: float) -> Result:
        trial, plan, problem, target = self.trial, self.trial.plan, self.trial.plan.problem, environment.target
        device = target.name if target.is_gpu else f"{target.name} (emulated)"
        protocol = trial.settings.timing.model_dump(exclude={"name", "energy_s"})
        protocol |= trial.settings.model_dump(include={"warmup", "iterations"}, exclude_none=True)
        if trial.compiler == "nvrtc":
            protocol["compiler"] = trial.compiler
        return Result(
            **vars(outcome),
            trial=self.name,
            label=self.label,
            kernel=plan.kernel,
            ran=plan.ran or plan.kernel,
            ran_params=plan.ran_params,
            op=problem.op,
            dtype=problem.dtype.name,
            size=problem.size,
            sizes=problem.sizes,
            options=problem.options,
            params=plan.params,
            given=list(trial.given),
            inputs=" ".join(f"{key}={_describe(source)}" for key, source in problem.sources.items()),
            seed=problem.seed,
            problem=trial.problem_id,
            rate=problem.rate,
            baseline=trial.baseline.kernel if trial.baseline else "",
            baseline_params=trial.baseline.params if trial.baseline else {},
            shape_name=problem.name,
            cache=trial.settings.cache,
            timing=trial.settings.timing.name,
            protocol=pairs(protocol),
            stage=trial.stage,
            objective=trial.objective,
            compiler=trial.compiler,
            device=f"{cpu_name()} (host)" if plan.on_host and target.is_gpu else device,
            emulated=not target.is_gpu,
            host=environment.host,
            environment=environment.versions | self.commit,
            started=started,
            finished=time.time(),
        )


def as_jobs(trials: Sequence[Trial], environment: Environment, commit: dict[str, str] | None = None) -> list[Job]:
    """A label has the kernel's parameters, and whatever else tells these trials apart."""
    for tool in {tool for trial in trials for tool in trial.tools}:
        _require(tool, environment)
    if "nvrtc" not in environment.versions and any(trial.compiler == "nvrtc" for trial in trials):
        raise nvrtc.not_installed(environment.toolchain["nvcc"])
    conditions, commit = list(map(_conditions, trials)), git_commit() if commit is None else commit
    seen = Counter(key for key, _ in {item for own in conditions for item in own.items()})
    jobs: dict[str, Job] = {}
    for trial, own in zip(trials, conditions, strict=True):
        plan, problem = trial.plan, trial.plan.problem
        kernel = re.sub(r"\W", "_", plan.kernel, flags=re.ASCII)[:60]
        name = f"{kernel}-{problem.dtype}-{problem.size}-{_identity(trial, environment)[:10]}"
        shown = pairs(plan.params | {key: value for key, value in own.items() if seen[key] > 1})
        words = (plan.kernel, problem.dtype.name, problem.name, problem.size, shown, trial.stage and f"({trial.stage})")
        jobs.setdefault(name, Job(name, " ".join(filter(None, words)), trial, commit))
    return list(jobs.values())


def _identity(trial: Trial, environment: Environment) -> str:
    """NVRTC may be installed or upgraded apart from the toolkit, which changes only the trials that use it."""
    version = environment.versions.get("nvrtc") if "nvrtc" in trial.compiler else None
    return identity(trial, environment.toolchain, version)


def _require(tool: str, environment: Environment) -> None:
    if not environment.target.is_gpu:
        raise UsageError(f"{tool} needs a GPU, and this sweep would be emulated. Run it on a machine with one.")
    if tool not in environment.tools:
        raise UsageError(f"{tool} was not found on {environment.host}. It comes with the CUDA toolkit; put it on PATH.")


def _conditions(trial: Trial) -> dict[str, object]:
    problem, settings = trial.plan.problem, trial.settings
    general = {key: getattr(settings, key) for key in ("cache", "seed", "warmup", "iterations", "energy")}
    inputs = {name: _describe(source) for name, source in problem.sources.items()}
    peer = {f"baseline.{name}": value for name, value in trial.baseline.params.items()} if trial.baseline else {}
    tolerances = list(dict.fromkeys(problem.tolerances.values()))
    stated = tolerances[0].model_dump() if len(tolerances) == 1 else {}
    general |= {f"tolerance.{name}": value for name, value in stated.items()}
    return {**problem.options, **inputs, **general, **peer, "timing": settings.timing.name, "compiler": trial.compiler}


def _describe(source: Source) -> str:
    if isinstance(source, StoredInput):
        return source.label
    if isinstance(source, Function):
        return source.symbol
    return f"{source.name}({','.join(f'{arg:g}' for arg in source.args)})" if source.args else source.name
