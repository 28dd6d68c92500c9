"""`check`: plan and compile a sweep for an architecture, with no GPU."""

import math
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from pipeline.cli.terminal import print_table, say
from pipeline.compilers import nvcc, nvrtc
from pipeline.compilers.build import build
from pipeline.compilers.compiler import Binary
from pipeline.compilers.cubin import Cubin, Resources, combined, launcher_resources, performance_flags
from pipeline.devices.architectures import nominal_target
from pipeline.devices.compatibility import built_helpers
from pipeline.errors import CompileError, Skip
from pipeline.planning.composition import SweepConfig
from pipeline.planning.expansion import plan_sweep
from pipeline.planning.points import options_of
from pipeline.report.cells import RESOURCES
from pipeline.results.record import pairs
from pipeline.schema.plan import Call, Launch, Launcher, Plan, Target, TranslationUnit
from pipeline.system.processes import CORES, ProcessGroup
from pipeline.tools.inspection import check_links, check_python

_TEXT = ("kernel", "dtype", "shape", "size", "parameters", "status", "note")
_REGISTERS_PER_BLOCK = 2**16
_MOST_LOGS, _LOG_LENGTH = 3, 3000
Builds = Mapping[TranslationUnit, Future[Binary]]


def _inspect(step: Launch | Launcher, binary: Binary, target: Target) -> tuple[Resources, str]:
    """The step's resources, and why it would be skipped, if it would."""
    if step.unit.arch == "cpu":
        return {}, ""
    if isinstance(step, Launcher):
        check_links(binary)
        return launcher_resources(binary.log), ""
    own, threads = Cubin(binary).resources, math.prod(step.block)
    own["shared_bytes"] += step.shared
    if own["shared_bytes"] > target.max_shared:
        return own, f"needs {own['shared_bytes']} bytes of shared memory, and the limit is {target.max_shared}"
    if threads * own["registers"] > _REGISTERS_PER_BLOCK:
        return own, f"a block of {threads} threads cannot have {own['registers']} registers each"
    return own, ""


def _verdict(plan: Plan, target: Target, builds: Builds) -> dict[str, str]:
    try:
        if not plan.skip:
            check_python(plan)
        steps = [
            _inspect(step, builds[step.unit].result(), target) for step in plan.steps if not isinstance(step, Call)
        ]
    except CompileError as log:
        return {"status": log.status, "note": log.summary, "log": str(log)}
    except Skip as reason:
        return {"status": "skipped", "note": str(reason)}
    resources = combined(own for own, _ in steps)
    figures = {header: str(resources.get(name, "")) for name, header in RESOURCES.items()}
    if skip := plan.skip or next((reason for _, reason in steps if reason), ""):
        return {"status": "skipped", "note": skip, **figures}
    notes = performance_flags(builds[unit].result().log for unit in plan.units)
    return {"status": "ok", "note": "; ".join(notes) if plan.units else "nothing to compile", **figures}


def _rows(plans: list[Plan], target: Target) -> list[dict[str, str]]:
    threads, compilers = ThreadPoolExecutor(CORES), ProcessGroup()

    def build_in_group(unit: TranslationUnit) -> Binary:
        with compilers.collecting():
            return build(unit)

    try:
        units = dict.fromkeys(unit for plan in plans for unit in plan.units)
        builds = {unit: threads.submit(build_in_group, unit) for unit in units}
        return [
            {"kernel": plan.kernel, "dtype": plan.problem.dtype.name}
            | {"shape": plan.problem.name, "size": plan.problem.size}
            | {"parameters": pairs(plan.problem.options | plan.params), **_verdict(plan, target, builds)}
            for plan in plans
        ]
    finally:
        compilers.stop()
        threads.shutdown(cancel_futures=True)


def check(config: SweepConfig, arch: str) -> int:
    target, points = nominal_target(arch), config.points()
    options_of(points)
    planned = plan_sweep(points, target, config.axes)
    compilers = f"nvcc {nvcc.version()}"
    if any(point.compiler == "nvrtc" for point in points):
        compilers = f"NVRTC {nvrtc.installation().version}, {compilers}"
    built_helpers(target)
    count = "1 trial" if len(planned.trials) == 1 else f"{len(planned.trials)} trials"
    say(f"{count} for sm_{target.capability} (as on {target.name}), {compilers}")
    for notice in planned.notices:
        say(notice)
    rows = _rows([trial.plan for trial in planned.trials], target)
    if len({trial.compiler for trial in planned.trials}) > 1:
        for row, trial in zip(rows, planned.trials, strict=True):
            row["parameters"] += f" compiler={trial.compiler}"
    print_table((*_TEXT[:-1], *RESOURCES.values(), "note"), _TEXT, rows, "status")
    for log in list({row["note"]: row["log"] for row in rows if "\n" in row.get("log", "")}.values())[:_MOST_LOGS]:
        say(f"\n{log.strip()[:_LOG_LENGTH]}", "red")
    counts = Counter(row["status"] for row in rows)
    say("\n" + ", ".join(f"{count} {status}" for status, count in counts.most_common()))
    return int(not counts["ok"] or bool(counts.keys() - {"ok", "skipped"}))
