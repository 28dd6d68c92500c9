"""Sweep, validate, time and track CUDA kernels."""

import os
from typing import TYPE_CHECKING

from pipeline.errors import Skip, UsageError

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Skip", "UsageError", "load_results"]


def load_results(path: str | os.PathLike[str]) -> "pd.DataFrame":
    """A sweep's finished trials, with the columns of `results.csv`, even if the sweep was killed."""
    from pipeline.results.frame import load_frame  # here, since every worker imports this package

    return load_frame(path)
