"""Chooses the kernel that `auto_softmax` runs, and its parameters: those with the least estimated time."""

from softmax_costs import Rows, Way, nanoseconds, ways, work_of
from softmax_fitted import FITTED

from pipeline.schema.dtypes import DType


def estimate(way: Way, problem: Rows) -> float:
    """In nanoseconds."""
    return float(nanoseconds(work_of(way, problem), FITTED[way.kernel]))


def choose(T: DType, rows: int, cols: int, sms: int, max_shared: int, capability: int) -> tuple[str, dict[str, int]]:
    problem = Rows(T.name, rows, cols, sms, max_shared, capability)
    best = min(ways(problem), key=lambda way: estimate(way, problem))
    return best.kernel, {name: value for name, value in best._asdict().items() if name != "kernel" and value}
