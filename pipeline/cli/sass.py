"""`sass`: show a trial's machine code, or how that of two trials differs. It is compiled again, with no GPU."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.cli.terminal import print_table, say, warn
from pipeline.code.files import read_text
from pipeline.compilers import nvcc
from pipeline.devices.architectures import nominal_target
from pipeline.errors import CompileError, Skip, UsageError
from pipeline.planning.composition import SweepConfig
from pipeline.planning.expansion import SweepPlanner
from pipeline.results.record import Result, config_label
from pipeline.schema.plan import Plan, Target
from pipeline.tools.sass import MachineCode, difference, machine_code

_STYLES = {"+": "green", "-": "red", "@": "dim"}


def stored_target(trial: Path, arch: str | None) -> Target:
    """The card that the trial ran on, as far as that was recorded, unless another architecture is asked for."""
    recorded, log = Result.load(trial).environment, trial / "compile.log"
    if recorded.get("nvcc", nvcc.version()) != nvcc.version():
        warn(f"{trial.name} was built with nvcc {recorded['nvcc']}, and this is {nvcc.version()}.")
    built_for = re.search(r"for '(sm_\d+)", read_text(log)) if log.exists() else None
    target = nominal_target(arch or recorded.get("gpu_arch") or (built_for[1] if built_for else "sm_90"))
    return target if arch else replace(target, sms=int(recorded.get("gpu_sms", target.sms)))


def plans_of(config: SweepConfig, target: Target) -> list[Plan]:
    """A third is enough to show that there are too many."""
    return list(map(SweepPlanner(target).plan, config.points()[:3]))


def _compiled(plan: Plan) -> tuple[str, list[MachineCode]]:
    """The plan's description, and its kernels."""
    label = f"{config_label(plan.kernel, plan.params)} {plan.problem.dtype} {plan.problem.size}"
    try:
        if plan.skip:
            raise Skip(plan.skip)
        kernels = [] if plan.on_host else list(machine_code(plan))
    except Skip as reason:
        raise UsageError(f"{label} is skipped: {reason}. Choose other values, or another arch=.") from None
    except CompileError as log:
        raise UsageError(f"{label} does not compile: {log.summary}. `check` shows the whole log.") from None
    if not kernels:
        raise UsageError(f"{label} compiles no kernel of its own. `profile` shows the code of a library or of Triton.")
    return f"{label}, {plan.units[0].arch}", kernels


def _counts(kernels: Sequence[MachineCode]) -> Counter[str]:
    return sum((kernel.opcodes for kernel in kernels), Counter[str]())


def sass(plans: Sequence[Plan], with_registers: bool) -> int:
    if len(plans) > 2:
        raise UsageError("sass takes one trial or two. Give fewer values.")
    (label, kernels), *other = map(_compiled, plans)
    if not other:
        say(label, "bold")
        for kernel in kernels:
            say(f"\n{kernel.name}: {kernel.opcodes.total()} instructions", "bold")
            say("\n".join(kernel.lines))
        return 0
    ((other_label, other_kernels),) = other
    say(f"--- {label}\n+++ {other_label}", "bold")
    for line in (hunks := difference(kernels, other_kernels, with_registers)):
        say(line, _STYLES.get(line[:1], ""))
    if not hunks:
        is_equal = not difference(kernels, other_kernels, True)
        say("The instructions are the same." if is_equal else "Only registers and labels differ. See --registers.")
        return 0
    old, new = _counts(kernels), _counts(other_kernels)
    changed = sorted((name for name in old | new if old[name] != new[name]), key=lambda it: -abs(new[it] - old[it]))
    counts = [*((name, old[name], new[name]) for name in changed), ("all", old.total(), new.total())]
    say()
    rows = [
        {"instruction": name, "---": str(a), "+++": str(b), "change": f"{b - a:+}", "": "ok"} for name, a, b in counts
    ]
    print_table(("instruction", "---", "+++", "change"), ("instruction",), rows, "")
    return 0
