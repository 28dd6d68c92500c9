"""Sweep, validate, time and track CUDA kernels. docs/python.md is the manual of these names."""

import importlib
from typing import TYPE_CHECKING, Any

from pipeline.errors import Skip, UsageError

if TYPE_CHECKING:
    from pipeline.api.loading import load_kernel
    from pipeline.api.short_form import kernel
    from pipeline.api.sweeps import load_results, run, tune, verify
    from pipeline.data.stated import Bound

__all__ = ["Bound", "Skip", "UsageError", "kernel", "load_kernel", "load_results", "run", "tune", "verify"]
_MODULES = {"Bound": "data.stated", "kernel": "api.short_form", "load_kernel": "api.loading"}


def __getattr__(name: str) -> Any:
    """Imports each name on first use, since every worker imports this package and needs none of them."""
    if name not in __all__:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    return getattr(importlib.import_module(f"pipeline.{_MODULES.get(name, 'api.sweeps')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
