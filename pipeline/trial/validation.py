"""Runs a kernel on a case, and rejects it unless everything is as it should be."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from pipeline.data.cases import Case
from pipeline.data.chunks import map_chunks
from pipeline.data.expected import Expected
from pipeline.errors import Wrong
from pipeline.trial import diagnosis
from pipeline.trial.bench import Bench, is_poison

Announce = Callable[[str], None]
Outputs = dict[str, np.ndarray]


class Validator:
    def __init__(self, bench: Bench, folder: Path, announce: Announce, save_outputs: bool = False) -> None:
        self._bench, self._folder, self._announce, self._saves = bench, folder, announce, save_outputs
        self.metrics: dict[str, float] = {}
        self.flags: list[str] = []

    def load(self, case: Case, poison: bool = True) -> None:
        self._announce("copy in")
        self._bench.write(case.inputs)
        if poison:
            self._bench.poison()

    def check_first(self, case: Case) -> Outputs:
        """Checks the trial's own inputs, and flags what that check cannot tell."""
        outputs = self.check(case)
        self._save(case, outputs)
        for name, impostors in case.blind_spots.items():
            if impostors:
                self._flag(f"weakly checked: {' or '.join(impostors)} would pass as {name}")
        self._check_long_sums(case, outputs)
        return outputs

    def check(self, case: Case, occasion: str = "", poison: bool = True) -> Outputs:
        self.load(case, poison)
        self._run()
        return self.inspect(case, occasion)

    def inspect(self, case: Case, occasion: str, compare: bool = True) -> Outputs:
        """Judges what the last run left, and returns its outputs."""
        self._announce("copy out")
        outputs = {name: self._bench.read(name) for name in case.expected}
        try:
            self._check_memory(case)
            self._announce("check")
            for name in case.expected if compare else ():
                self._compare(case, name, outputs[name], is_first=not occasion)
        except Wrong as reason:
            self._save(case, outputs, with_inputs=True)
            raise Wrong(f"{occasion}: {reason}" if occasion else str(reason)) from None
        return outputs

    def _run(self) -> None:
        self._announce("validate")
        self._bench.run()
        self._bench.device.synchronize()

    def _check_memory(self, case: Case) -> None:
        bench = self._bench
        if overruns := bench.overruns():
            raise Wrong(f"wrote out of bounds: {', '.join(overruns)}")
        if changed := [name for name in bench.read_only if not bench.holds(name, case.inputs[name])]:
            raise Wrong(f"changed its input {', '.join(changed)}")

    def _compare(self, case: Case, name: str, actual: np.ndarray, is_first: bool) -> None:
        expected = case.expected[name]
        error, wrong = expected.compare(actual)
        if wrong is not None and self._wins_appeal(case, name, actual, wrong):
            error, wrong = expected.tolerance, None
        if wrong is None and expected.has_nan:
            wrong = _poisoned(actual, expected)  # the poison is a NaN too, but not one that the kernel gave
        # The figures are those of the user's own data, unless a later check fails.
        if wrong is not None or (is_first and error >= self.metrics.get("error", 0)):
            self.metrics = {"error": error, "tolerance": expected.tolerance}
        if wrong is not None:
            diagnosis.draw(self._folder / "errors.png", name, wrong)
            raise Wrong(self._explain(case, name, actual, wrong, is_first))

    def _wins_appeal(self, case: Case, name: str, actual: np.ndarray, wrong: np.ndarray) -> bool:
        if name not in case.appeals:
            return False
        if case.appeals[name].is_rounding_at_steps(actual, wrong):
            return True
        if case.appeals[name].is_like_the_reference(actual, wrong):
            dtype = case.expected[name].dtype
            self._flag(f"weakly checked: {name} is only as accurate as its formula with each step rounded to {dtype}")
            return True
        return False

    def _check_long_sums(self, case: Case, outputs: Outputs) -> None:
        """Adding in one long chain and dropping a few terms give errors of one size. Whole numbers tell them apart."""
        bounds = {name: appeal.bound.strict for name, appeal in case.appeals.items()}
        doubtful = [name for name, strict in bounds.items() if strict and strict.compare(outputs[name])[1] is not None]
        if not doubtful:
            return
        self._announce("set-up")
        if case.on_whole_numbers:
            self.check(case.on_whole_numbers, "on whole numbers, whose sums are exact in any order")
        else:
            self._flag(f"weakly checked: {', '.join(doubtful)} errs as a long chain of additions or missing terms do")

    def _explain(self, case: Case, name: str, actual: np.ndarray, wrong: np.ndarray, is_first: bool) -> str:
        expected = case.expected[name]
        if is_first and (unset := self._read_before_written(case, name, actual, wrong)):
            found = diagnosis.describe(name, wrong, actual, expected, count_poison=False)
            return f"{found}. It may have read {unset} before writing it: clear it in a step, or set `initial`"
        found = diagnosis.describe(name, wrong, actual, expected)
        if name in case.appeals and diagnosis.is_reordering(wrong, actual, expected):
            return f"{found}. They are the right values in another order; if several orders are right, set `accept`"
        return found

    def _read_before_written(self, case: Case, name: str, actual: np.ndarray, wrong: np.ndarray) -> str:
        """Runs again with zeros in place of the poison. Names the arrays that this made a difference for."""
        plan, expected = self._bench.plan, case.expected[name]
        outputs = [array for array in plan.problem.outputs.values() if array.name not in case.inputs]
        for arrays in filter(
            None, (outputs, plan.workspace, outputs and plan.workspace and [*outputs, *plan.workspace])
        ):
            self.load(case)
            self._bench.write(case.inputs | {array.name: np.zeros(array.shape, array.dtype.numpy) for array in arrays})
            self._run()
            again = self._bench.read(name)
            before, after = actual[wrong], again[wrong]
            lost_its_nans = np.isnan(before).all() and not np.isnan(after).any()
            if after.any() and (lost_its_nans or expected.compare(again)[1] is None):
                return " or ".join(array.name for array in arrays)
        return ""

    def _flag(self, flag: str) -> None:
        if flag not in self.flags:
            self.flags.append(flag)

    def _save(self, case: Case, outputs: Outputs, with_inputs: bool = False) -> None:
        if self._saves:
            diagnosis.save(self._folder, outputs)
            diagnosis.save(self._folder, {name: each.values for name, each in case.expected.items()}, ".expected")
            if with_inputs:  # the check that failed may not have been on the trial's own
                diagnosis.save(self._folder, case.inputs, ".input")


def _poisoned(values: np.ndarray, expected: Expected) -> np.ndarray | None:
    flat = values.reshape(-1)
    if not any(map_chunks(lambda piece: is_poison(flat[piece]).any(), flat.size)):
        return None
    unwritten = is_poison(values) if expected.masked is None else is_poison(values) & ~expected.masked
    return unwritten if unwritten.any() else None
