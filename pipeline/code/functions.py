"""Loads users' Python functions, and passes each the arguments that it names."""

import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from pipeline.code.files import Function
from pipeline.errors import UsageError


def load(function: Function) -> Callable[..., Any]:
    name = f"pipeline_code_{function.path.stem}_{function.digest}"
    if name not in sys.modules:
        folder = function.snapshot.locate()
        spec = importlib.util.spec_from_file_location(name, folder / function.path.name)
        if spec is None or spec.loader is None:
            raise UsageError(f"{function.path} is not a Python file. Its name must end in .py.")
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # for its neighbours; last, so that it shadows nothing
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]  # or the next trial would find half a module, and give another reason
            raise
    return getattr(sys.modules[name], function.symbol)


@cache
def parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def call_by_name(function: Function, available: Mapping[str, Any]) -> Any:
    chosen: dict[str, Any] = {}
    for name, parameter in parameters(load(function)).items():
        if parameter.kind is parameter.VAR_KEYWORD:
            chosen.update(available)
        elif name in available:
            chosen[name] = available[name]
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise UsageError(f"{function.symbol}() asks for {name!r}. Name its parameters from: {', '.join(available)}")
    return load(function)(**chosen)
