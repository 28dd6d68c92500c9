"""Runs a kernel on a case, and rejects it unless everything is as it should be."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from pipeline.data.cases import Case
from pipeline.data.chunks import map_chunks
from pipeline.errors import Wrong
from pipeline.trial.bench import Bench, is_poison
from pipeline.trial.diagnosis import describe, draw

Announce = Callable[[str], None]


class Validator:
    def __init__(self, bench: Bench, folder: Path, announce: Announce) -> None:
        self._bench, self._folder, self._announce = bench, folder, announce
        self.metrics: dict[str, float] = {}

    def load(self, case: Case, poison: bool = True) -> None:
        self._announce("copy in")
        self._bench.write(case.inputs)
        if poison:
            self._bench.poison()

    def check(self, case: Case, occasion: str = "", poison: bool = True) -> dict[str, np.ndarray]:
        self.load(case, poison)
        self._announce("validate")
        self._bench.run()
        self._bench.device.synchronize()
        return self.inspect(case, occasion)

    def inspect(self, case: Case, occasion: str, compare: bool = True) -> dict[str, np.ndarray]:
        """Judges what the last run left, and returns its outputs."""
        bench, prefix = self._bench, f"{occasion}: " if occasion else ""
        self._announce("copy out")
        outputs = {name: bench.read(name) for name in case.expected}
        if overruns := bench.overruns():
            raise Wrong(f"{prefix}wrote out of bounds: {', '.join(overruns)}")
        if changed := [name for name in bench.read_only if not bench.holds(name, case.inputs[name])]:
            raise Wrong(f"{prefix}changed its input {', '.join(changed)}")
        self._announce("check")
        for name, expected in case.expected.items() if compare else ():
            error, wrong = expected.compare(outputs[name])
            if wrong is None and expected.has_nan:
                wrong = _poisoned(outputs[name])  # the poison is a NaN too, but not one that the kernel gave
            # The figures are those of the user's own data, unless a later check fails.
            if wrong is not None or (not occasion and error >= self.metrics.get("error", 0)):
                self.metrics = {"error": error, "tolerance": expected.tolerance}
            if wrong is not None:
                draw(self._folder / "errors.png", name, wrong)
                raise Wrong(prefix + describe(name, wrong, outputs[name], expected.values))
        return outputs


def _poisoned(values: np.ndarray) -> np.ndarray | None:
    flat = values.reshape(-1)
    return is_poison(values) if any(map_chunks(lambda piece: is_poison(flat[piece]).any(), flat.size)) else None
