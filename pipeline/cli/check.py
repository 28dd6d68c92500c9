"""`check`: plan and compile a sweep for an architecture, with no GPU."""

import math
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from pipeline.cli.session import Options
from pipeline.cli.sweep import plan
from pipeline.cli.terminal import print_table, say
from pipeline.compilers import nvcc
from pipeline.devices.architectures import nominal_target
from pipeline.devices.device import combined
from pipeline.errors import CompileError
from pipeline.planning.composition import Request
from pipeline.report.cells import RESOURCES
from pipeline.results.record import pairs
from pipeline.schema.plan import Launch, Plan, Target, TranslationUnit
from pipeline.system.processes import CORES

_TEXT = ("kernel", "dtype", "size", "parameters", "status", "note")
_REGISTERS_PER_BLOCK = 2**16


def _verdict(plan: Plan, target: Target, builds: dict[TranslationUnit, Future[Path]]) -> dict[str, str]:
    resources: dict[str, float] = {}
    skip = plan.skip
    for launch in (step for step in plan.steps if isinstance(step, Launch)):
        try:
            cubin = nvcc.read_cubin(builds[launch.unit].result())
            own = cubin.resources(cubin.entry)
        except CompileError as log:
            return {"status": log.status, "note": log.summary, "log": str(log)}
        own["shared_bytes"] += launch.shared
        resources, threads = combined(resources, own), math.prod(launch.block)
        if own["shared_bytes"] > target.max_shared:
            skip = f"needs {own['shared_bytes']} bytes of shared memory, and the limit is {target.max_shared}"
        elif threads * own["registers"] > _REGISTERS_PER_BLOCK:
            skip = f"a block of {threads} threads cannot have {own['registers']} registers each"
    figures = {header: str(resources.get(name, "")) for name, header in RESOURCES.items()}
    return {"status": "skipped" if skip else "ok", "note": skip or "nothing to compile" * (not plan.units), **figures}


def check(request: Request, arch: str) -> int:
    target, points = nominal_target(arch), request.points()
    Options.of(points)
    trials, problems = plan(request, points, target)
    plans = [trial.plan for trial in trials]
    say(
        "\n".join(
            [
                f"{len(plans)} trials for sm_{target.capability} (as on {target.name}), nvcc {nvcc.nvcc_version()}",
                *problems.notices,
            ]
        )
    )
    compilers = ThreadPoolExecutor(CORES)
    try:
        units = dict.fromkeys(unit for each in plans for unit in each.units if unit.arch != "cpu")
        builds = {unit: compilers.submit(nvcc.build_without_pycuda, unit) for unit in units}
        rows = [
            {"kernel": each.kernel, "dtype": each.problem.dtype.name, "size": each.problem.size}
            | {"parameters": pairs(each.problem.options | each.params), **_verdict(each, target, builds)}
            for each in plans
        ]
    finally:
        compilers.shutdown(cancel_futures=True)
    print_table((*_TEXT[:-1], *RESOURCES.values(), "note"), _TEXT, rows, "status")
    for log in list({row["note"]: row["log"] for row in rows if "log" in row}.values())[:3]:
        say(f"\n{log.strip()[:3000]}", "red")
    counts = Counter(row["status"] for row in rows)
    say("\n" + ", ".join(f"{count} {status}" for status, count in counts.most_common()))
    return int(not counts["ok"] or bool(counts.keys() - {"ok", "skipped"}))
