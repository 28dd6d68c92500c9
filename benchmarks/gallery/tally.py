"""Tallies the gallery's verdicts: what each kind of check makes of the right and the wrong kernels.

Each kernel is judged by the derived bounds, and on the same data by two fixed tolerances. Nothing is timed, so the
kinds run side by side, each in a process of its own.
"""

import multiprocessing
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from pipeline.compilers.build import build
from pipeline.data.cases import Cases
from pipeline.devices.device import Device
from pipeline.devices.discovery import open_device
from pipeline.planning.catalogue import Catalogue
from pipeline.planning.composition import SweepConfig, parse_axes
from pipeline.planning.expansion import plan_sweep
from pipeline.results.record import Outcome
from pipeline.system.processes import CORES
from pipeline.trial.procedure import run_trial

HERE = Path(__file__).resolve().parent
KINDS = sorted(path.stem for path in HERE.glob("*.yaml"))
CHECKS = {
    "derived bounds": "",
    "`rtol=atol=1e-2`": "tolerance.rtol=1e-2 tolerance.atol=1e-2",
    "`rtol=atol=1e-4`": "tolerance.rtol=1e-4 tolerance.atol=1e-4",
}
_DOUBTS = ("weakly checked", "rounds early")
_device = cache(open_device)


@dataclass(frozen=True)
class Verdict:
    kind: str
    dtype: str
    variant: int | None  # None for PyTorch's own
    outcome: Outcome

    @property
    def role(self) -> str:
        return "PyTorch" if self.variant is None else "right" if self.variant < 2 else "wrong"

    @property
    def doubts(self) -> list[str]:
        return [flag for flag in self.outcome.flags if flag.startswith(_DOUBTS)]


def judge(device: Device, kind: str, words: str = "", with_pytorch: bool = False) -> Iterator[Verdict]:
    catalogue, cases = Catalogue(), Cases(device)
    axes = parse_axes(f"dtype=fp32,bf16 variant=0,1,2,3 {words}".split(), catalogue)
    axes |= {"kernel": [str(HERE / f"{kind}.yaml")], "baseline": [f"{HERE}/peers.py:{kind}" if with_pytorch else None]}
    for trial in plan_sweep(SweepConfig(axes, catalogue).points(), device.target).trials:
        plan, alone = trial.plan, replace(trial, baseline=None, is_timed=False)
        with tempfile.TemporaryDirectory() as folder:
            binaries = {unit: build(unit) for unit in plan.units}
            outcome = run_trial(alone, binaries, Path(folder), device, cases, lambda phase: None)
        yield Verdict(
            kind, plan.problem.dtype.name, None if trial.is_baseline else int(plan.params["variant"]), outcome
        )


def _judge_every_way(device: str, kind: str) -> tuple[str, dict[str, list[Verdict]]]:
    opened = _device(device)
    return opened.target.name, {name: list(judge(opened, kind, words, True)) for name, words in CHECKS.items()}


def _row(check: str, verdicts: list[Verdict]) -> str:
    totals = Counter(verdict.role for verdict in verdicts)
    passed = Counter(verdict.role for verdict in verdicts if verdict.outcome.status == "ok")
    cells = [f"{passed[role]} of {totals[role]}" for role in ("right", "PyTorch")]
    faults = [verdict for verdict in verdicts if verdict.role == "wrong"]
    refused = sum(verdict.outcome.status == "wrong" for verdict in faults)
    # A fixed tolerance has no self-test, so this project's flags are not credited to it.
    flagged = 0 if CHECKS[check] else sum(bool(verdict.doubts) for verdict in faults)
    cells += [f"{refused} of {len(faults)}", str(flagged), str(passed["wrong"] - flagged)]
    return f"| {check} | {' | '.join(cells)} |"


def main(device: str, kinds: list[str]) -> None:
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        names, found = zip(*pool.map(partial(_judge_every_way, device), kinds), strict=True)
    by_check = {check: [verdict for each in found for verdict in each[check]] for check in CHECKS}
    for check, verdicts in by_check.items():
        for verdict in verdicts:
            status = verdict.outcome.status
            is_notable = verdict.doubts or (status == "ok") == (verdict.role == "wrong")
            if status not in ("ok", "wrong") or (is_notable and not CHECKS[check]):
                variant = "" if verdict.variant is None else f" variant={verdict.variant}"
                print(
                    f"{verdict.kind} {verdict.dtype}{variant} ({verdict.role}): {status}",
                    verdict.outcome.reason,
                    *verdict.doubts,
                )
    print(f"\nOn {names[0]}:\n")
    print("| Check | Right ones pass | PyTorch's pass | Wrong ones refused | Passed with a flag | Passed in silence |")
    print("|---|---|---|---|---|---|", *(_row(check, verdicts) for check, verdicts in by_check.items()), sep="\n")
