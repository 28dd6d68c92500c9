"""Runs a trial once more under Nsight Compute or compute-sanitizer, and adds what they found to its outcome."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Pipe
from pathlib import Path

from pipeline.code.files import read_text
from pipeline.compilers.compiler import Binary
from pipeline.compilers.nvcc import find_tool
from pipeline.devices.discovery import card_variables
from pipeline.results.record import Outcome
from pipeline.schema.plan import Call, Plan, TranslationUnit, Trial
from pipeline.system.logs import BoundedLog
from pipeline.system.processes import Tethered, python_environment
from pipeline.system.storage import write_text
from pipeline.tools import findings

_PLAIN_NUMBERS = {"LC_ALL": "C.UTF-8"}  # the tools would write 1.420,5 or 1 420,5 in other locales
Under = Callable[[Sequence[str], Path], None]  # runs the trial under a command, and writes the output to a file


def apply_tools(
    outcome: Outcome,
    trial: Trial,
    folder: Path,
    stored: Path,
    card: str | None,
    build: Callable[[TranslationUnit], Binary],
    release_card: Callable[[], None],
) -> None:
    if not trial.tools or trial.plan.on_host or outcome.status not in ("ok", "wrong", "crashed"):
        return
    release_card()
    plan = with_line_numbers(trial.plan)
    order = pickle.dumps((plan, {unit: Binary(build(unit).folder) for unit in plan.units}, stored))
    under = partial(_run_under, order, card, trial.settings.timeout)
    for tool in trial.tools:
        try:
            (_profile if tool == "ncu" else _sanitize)(outcome, str(find_tool(tool)), under, folder)
        except findings.ToolFailed as failure:
            if not outcome.failed:
                outcome.fail("error", f"{tool} {failure}")


def with_line_numbers(plan: Plan) -> Plan:
    steps = (
        step
        if isinstance(step, Call)
        else replace(step, unit=replace(step.unit, flags=(*step.unit.flags, "-lineinfo")))
        for step in plan.steps
    )
    return replace(plan, steps=tuple(steps))


def _run_under(order: bytes, card: str | None, timeout: float, command: Sequence[str], log: Path) -> None:
    environment = python_environment() | card_variables(card) | _PLAIN_NUMBERS
    deadline, (output, theirs) = time.monotonic() + timeout, Pipe(duplex=False)
    log.write_bytes(b"")
    with tempfile.NamedTemporaryFile() as job, output, theirs, closing(BoundedLog(log, output)) as copy:
        Path(job.name).write_bytes(order)
        words = [*command, sys.executable, "-P", "-m", "pipeline.trial.once", job.name]
        tool = Tethered(words, stdout=theirs.fileno(), stderr=subprocess.STDOUT, env=environment)
        try:
            while tool.process.poll() is None:
                if time.monotonic() > deadline:
                    raise findings.ToolFailed(
                        f"was still running after {timeout:g} s. Raise `timeout`, or lower `size`."
                    )
                copy.copy_until(time.monotonic() + 0.05)
        finally:
            tool.stop()


def _profile(outcome: Outcome, ncu: str, under: Under, folder: Path) -> None:
    if outcome.status == "crashed":
        return
    report, log = folder / "profile.ncu-rep", folder / "profile.log"
    options = "--clock-control none --profile-from-start off --set full --force-overwrite --export"
    under([ncu, *options.split(), str(report).replace("%", "%%")], log)
    if not report.exists():
        raise findings.why_it_failed(read_text(log))
    export = [ncu, "--import", str(report), "--csv", "--page", "raw", "--print-units", "base"]
    table = subprocess.run(export, capture_output=True, text=True, check=False, env=os.environ | _PLAIN_NUMBERS).stdout
    write_text(folder / "profile.csv", table)
    counters, outcome.notes["profile"] = findings.read_profile(table)
    outcome.figures |= counters


def _sanitize(outcome: Outcome, sanitizer: str, under: Under, folder: Path) -> None:
    common = "--report-api-errors no --print-limit 20 --show-backtrace device"
    for check, options in (("memcheck", "--padding 256"), ("racecheck", ""), ("synccheck", "")):
        log = folder / f"{check}.log"
        under([sanitizer, "--tool", check, *f"{common} {options}".split()], log)
        outcome.figures[f"{check}_errors"], finding = findings.read_sanitizer(read_text(log))
        if outcome.figures[f"{check}_errors"]:
            reasons = filter(None, [f"{check}: {finding}", outcome.reason])
            outcome.fail(outcome.status if outcome.failed else "wrong", "; ".join(reasons))
            return
        if finding:
            outcome.flags.append(f"{check} warns: {finding}")
