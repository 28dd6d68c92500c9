"""A kernel's speed against the baseline over many shapes, as a geometric mean and a worst case."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean

from pipeline.results.ranking import against, details, has_baseline_ratio, is_baseline, shape_label
from pipeline.results.record import Result

STATED_TOLERANCE = "stated tolerance"
_FEWEST_SHAPES = 3


@dataclass
class Ratios:
    """One kernel against one baseline, on problems that differ only in their shape."""

    best: dict[str, Result] = field(default_factory=dict)  # by shape, the configuration with the highest ratio
    shapes: dict[str, None] = field(default_factory=dict)  # also those on which it failed, was skipped or is doubted
    has_choice: bool = False  # some shape had several configurations

    @property
    def has_many(self) -> bool:
        """Whether there are enough shapes for a mean to say something."""
        return len(self.best) >= _FEWEST_SHAPES

    @property
    def mean(self) -> float:
        return geometric_mean(result.metrics["vs_baseline"] for result in self.best.values())

    @property
    def worst(self) -> Result:
        return min(self.best.values(), key=lambda result: result.metrics["vs_baseline"])

    @property
    def baseline(self) -> str:
        """Its name, with its parameters unless its rules chose them shape by shape."""
        labels = {against(result, in_full=True) for result in self.best.values()}
        return labels.pop() if len(labels) == 1 else against(self.worst)

    def add(self, result: Result) -> None:
        shape = shape_label(result)
        self.shapes[shape] = None
        if has_baseline_ratio(result):
            earlier = self.best.get(shape, result)
            self.has_choice |= earlier is not result
            self.best[shape] = max(earlier, result, key=lambda each: each.metrics["vs_baseline"])

    def __str__(self) -> str:
        worst, count = self.worst, len(self.best)
        shapes = f"{count} shapes" if count == len(self.shapes) else f"{count} of {len(self.shapes)} shapes"
        choice = ", with the best parameters for each" if self.has_choice else ""
        is_tolerant = any(STATED_TOLERANCE in result.flag_names for result in self.best.values())
        return (
            f"{worst.kernel} has {self.mean:.3f}x the speed of {self.baseline}, as the geometric mean of {shapes}"
            f"{choice}. The worst is {worst.metrics['vs_baseline']:.3f}x, on {shape_label(worst)}."
            + (" It was checked against a stated tolerance." if is_tolerant else "")
        )


def over_shapes(results: Sequence[Result]) -> list[list[Ratios]]:
    """For each setting and baseline, each kernel's ratios, where one of the kernels has them on many shapes."""
    settings: dict[object, dict[str, Ratios]] = {}
    variants: dict[tuple[str, str], dict[str, int]] = {}  # where the baseline's own parameters were swept
    for result in results:
        if result.baseline and result.stage in ("", "against the baseline") and not is_baseline(result):
            timing = result.environment.get("gpu"), result.cache, result.timing, result.protocol, result.stage
            known = variants.setdefault((result.problem, result.baseline), {})
            baseline = result.baseline, known.setdefault(against(result, in_full=True), len(known))
            kernels = settings.setdefault((result.op, result.dtype, *details(result), *timing, *baseline), {})
            kernels.setdefault(result.kernel, Ratios()).add(result)
    found = ([each for each in kernels.values() if each.best] for kernels in settings.values())
    return [kernels for kernels in found if any(each.has_many for each in kernels)]
