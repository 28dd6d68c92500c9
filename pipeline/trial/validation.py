"""Runs a kernel on a case, and rejects it unless everything is as it should be."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pipeline.data.bounds import MISSING_TERMS
from pipeline.data.cases import Case
from pipeline.data.chunks import map_chunks
from pipeline.data.stated import stated_flags
from pipeline.errors import Wrong
from pipeline.schema.dtypes import Array
from pipeline.trial import diagnosis
from pipeline.trial.buffers import is_poison
from pipeline.trial.harness import Harness

Announce = Callable[[str], None]
Outputs = dict[str, np.ndarray]


class Validator:
    def __init__(self, harness: Harness, folder: Path, announce: Announce, save_outputs: bool = False) -> None:
        self._harness, self._folder, self._announce, self._saves = harness, folder, announce, save_outputs
        self.metrics: dict[str, float] = {}
        self.flags: list[str] = []

    def load(self, case: Case, poison: bool = True) -> None:
        self._announce("copy in")
        self._harness.write(case.inputs)
        if poison:
            self._harness.poison()

    def check_first(self, case: Case) -> Outputs:
        """Checks the trial's own inputs, and flags what that check cannot tell."""
        outputs = self.check(case)
        self._save(case, outputs)
        self._flag(*stated_flags(self._harness.plan.problem))
        for name, impostors in case.blind_spots.items():
            if impostors:
                self._flag(f"weakly checked: {' or '.join(impostors)} would pass as {name}")
        self._check_precision(case, outputs)
        return outputs

    def check(self, case: Case, occasion: str = "", poison: bool = True) -> Outputs:
        self.load(case, poison)
        self._run()
        return self.inspect(case, occasion)

    def inspect(self, case: Case, occasion: str, compare: bool = True) -> Outputs:
        """Judges what the last run left, and returns its outputs."""
        self._announce("copy out")
        outputs = {name: self._harness.read(name) for name in case.expected}
        try:
            self._check_memory(case)
            self._announce("check")
            if compare:
                self._judge(case, outputs, is_first=not occasion)
        except Wrong as reason:
            self._save(case, outputs, with_inputs=True)
            raise Wrong(f"{occasion}: {reason}" if occasion else str(reason)) from None
        return outputs

    def _run(self) -> None:
        self._announce("validate")
        self._harness.run()
        self._harness.device.synchronize()

    def _check_memory(self, case: Case) -> None:
        harness = self._harness
        if overruns := harness.overruns():
            raise Wrong(f"wrote out of bounds: {', '.join(overruns)}")
        if changed := [name for name in harness.read_only if not harness.holds(name, case.inputs[name])]:
            raise Wrong(f"changed its input {', '.join(changed)}")

    def _judge(self, case: Case, outputs: Outputs, is_first: bool) -> None:
        for name in case.compared:
            self._compare(case, name, outputs[name], is_first)
        if case.rule and (objection := case.rule.objection(outputs)):
            untouched = [name for name, values in outputs.items() if is_poison(values).all()]
            raise Wrong(f"{', '.join(untouched)} was never written. {objection}" if untouched else objection)

    def _compare(self, case: Case, name: str, actual: np.ndarray, is_first: bool) -> None:
        expected = case.expected[name]
        error, wrong = expected.compare(actual)
        if wrong is not None and name in case.appeals:
            flags = case.appeals[name].hear(actual, wrong)
            if flags is not None:
                error, wrong = expected.tolerance, None
                self._flag(*flags)
        if wrong is None and expected.has_nan:
            wrong = self._unwritten_nans(case, name, actual)
        # The figures are those of the user's own data, unless a later check fails.
        if wrong is not None or (is_first and error >= self.metrics.get("error", 0)):
            self.metrics = {"error": error, "tolerance": expected.tolerance}
        if wrong is not None:
            diagnosis.draw(self._folder / "errors.png", name, wrong)
            raise Wrong(self._explain(case, name, actual, wrong, is_first))

    def _check_precision(self, case: Case, outputs: Outputs) -> None:
        """Looks closer where a derived bound has to allow for a careless order of adding, or for early rounding."""
        for name, appeal in case.appeals.items():
            self._flag(*appeal.bound.early_rounding(name, outputs[name]))
        if not case.long_sums:
            return
        self._announce("set-up")
        if case.on_whole_numbers:
            self.check(case.on_whole_numbers, "on whole numbers, whose sums are exact in any order")
            return
        for name, long_sum in case.long_sums.items():
            if not long_sum.in_a_tree.passes(outputs[name]):
                self._flag(f"weakly checked: {name} errs as a long chain of additions does, or a few missing terms")
            elif long_sum.hides_missing_terms:
                self._flag(f"weakly checked: a sum that lacks {MISSING_TERMS} terms would pass as {name}")

    def _unwritten_nans(self, case: Case, name: str, actual: np.ndarray) -> np.ndarray | None:
        """The poison is a NaN too, but not one that the kernel gave, unless it gives the same again over zeros."""
        expected, flat = case.expected[name], actual.reshape(-1)
        if not any(map_chunks(lambda piece: is_poison(flat[piece]).any(), flat.size)):
            return None
        unwritten = is_poison(actual) if expected.masked is None else is_poison(actual) & ~expected.masked
        if unwritten.any():
            unwritten &= ~np.isnan(self._run_over_zeros(case, name, self._poisoned_outputs(case)))
        return unwritten if unwritten.any() else None

    def _explain(self, case: Case, name: str, actual: np.ndarray, wrong: np.ndarray, is_first: bool) -> str:
        expected = case.expected[name]
        if is_first and (unset := self._read_before_written(case, name, actual, wrong)):
            found = diagnosis.describe(name, wrong, actual, expected, count_poison=False)
            return f"{found}. It may have read {unset} before writing it: clear it in a step, or set `initial`"
        found = diagnosis.describe(name, wrong, actual, expected)
        if name in self._harness.plan.problem.tolerances:
            return f"{found}. The stated tolerance is: {self._harness.plan.problem.tolerances[name]}"
        if case.reference is None:
            return found
        if diagnosis.is_reordering(wrong, actual, expected):
            return f"{found}. They are the right values in another order; if several orders are right, set `accept`"
        if name in case.appeals and (keys := diagnosis.slight_errors(wrong, actual, expected)):
            return f"{found}. If the kernel approximates on purpose, state its accuracy: {keys}"
        return found

    def _poisoned_outputs(self, case: Case) -> list[Array]:
        plan = self._harness.plan
        return [array for array in plan.problem.outputs.values() if array.name not in case.inputs]

    def _run_over_zeros(self, case: Case, name: str, arrays: Sequence[Array]) -> np.ndarray:
        """The output `name`, when these arrays hold zeros in place of the poison."""
        self.load(case)
        self._harness.write(case.inputs | {array.name: np.zeros(array.shape, array.dtype.numpy) for array in arrays})
        self._run()
        return self._harness.read(name)

    def _read_before_written(self, case: Case, name: str, actual: np.ndarray, wrong: np.ndarray) -> str:
        """Names the arrays whose poison spoiled the output, if there are any."""
        outputs, workspace = self._poisoned_outputs(case), list(self._harness.plan.workspace)
        suspects = [outputs, workspace, outputs + workspace] if outputs and workspace else [outputs + workspace]
        for arrays in filter(None, suspects):
            again = self._run_over_zeros(case, name, arrays)
            before, after = actual[wrong], again[wrong]
            lost_its_nans = np.isnan(before).all() and not np.isnan(after).any()
            if after.any() and (lost_its_nans or case.expected[name].passes(again)):
                return " or ".join(array.name for array in arrays)
        return ""

    def _flag(self, *flags: str) -> None:
        self.flags += [flag for flag in flags if flag not in self.flags]

    def _save(self, case: Case, outputs: Outputs, with_inputs: bool = False) -> None:
        if self._saves:
            diagnosis.save(self._folder, outputs)
            diagnosis.save(self._folder, {name: each.values for name, each in case.expected.items()}, ".expected")
            if with_inputs:  # the check that failed may not have been on the trial's own
                diagnosis.save(self._folder, case.inputs, ".input")
