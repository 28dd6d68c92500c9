"""A copy has no error to allow for."""

import numpy as np

from pipeline.data.expected import Expected
from pipeline.schema.plan import Problem


def expect(problem: Problem, x: np.ndarray) -> dict[str, Expected]:
    return {"y": Expected(x, problem.dtype)}
