"""Loads users' Python functions, and passes each the arguments that it names."""

import importlib.util
import inspect
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from pipeline.code.namespace import Namespace
from pipeline.code.snapshot import Snapshot, merged
from pipeline.code.sources import Function
from pipeline.errors import UsageError
from pipeline.system.deadline import call_within

_MOST_NAMESPACES = 1024
_namespaces: dict[str, Namespace] = {}


def namespace_of(function: Function) -> Namespace:
    """Enter it around any call of the function, which may import more as it runs."""
    if function.owner not in _namespaces:
        if len(_namespaces) == _MOST_NAMESPACES:  # in a long-lived process, the oldest are of sweeps that have ended
            del _namespaces[next(iter(_namespaces))]
        _namespaces[function.owner] = Namespace()
    return _namespaces[function.owner]


def forget_modules() -> bool:
    """Drops every user's module. Returns False if one of them cannot be loaded again in this process."""
    can_reload = not any(namespace.has_extensions for namespace in _namespaces.values())
    _namespaces.clear()
    parameters.cache_clear()
    return can_reload


def imported_by(functions: Iterable[Function]) -> Snapshot:
    """The users' modules that these functions have imported so far."""
    owners = dict.fromkeys(function.owner for function in functions)
    return merged(_namespaces[owner].imported for owner in owners if owner in _namespaces)


def run_in(namespace: Namespace, work: Callable[[], Any], seconds: float | None) -> Any:
    """Calls users' code. Raises Overdue if it takes longer than the seconds given."""

    def followed() -> Any:
        namespace.follow_this_thread()
        return work()

    with namespace:  # in this thread, since the one that does the work may never come back
        return work() if seconds is None else call_within(seconds, followed)


def load(function: Function, seconds: float | None = None) -> Callable[..., Any]:
    namespace = namespace_of(function)
    key = function.digest, function.path
    if key not in namespace.loaded:
        is_file = function.pickled is None
        namespace.loaded[key] = _import(function, namespace, seconds) if is_file else _unpickle(function)
    if function.pickled is not None:
        return namespace.loaded[key]
    if not hasattr(namespace.loaded[key], function.symbol):
        raise UsageError(f"{function.path} has no {function.symbol!r}. Check the function's name.")
    return getattr(namespace.loaded[key], function.symbol)


def _import(function: Function, namespace: Namespace, seconds: float | None) -> Any:
    root = namespace.add(function.path.parent, function.files)
    name = f"pipeline_code_{function.path.stem}_{function.digest}"
    spec = importlib.util.spec_from_file_location(name, f"{root}{function.path}")
    if spec is None or spec.loader is None:
        raise UsageError(f"{function.path} is not a Python file. Its name must end in .py.")
    module, loader = importlib.util.module_from_spec(spec), spec.loader

    def execute() -> None:
        sys.modules[name] = module
        loader.exec_module(module)

    run_in(namespace, execute, seconds)
    return module


def _unpickle(function: Function) -> Any:
    if not function.pickled:
        raise UsageError(f"{function.symbol} was given as a callable, and those are never stored. Give it in a file.")
    with namespace_of(function):
        return pickle.loads(function.pickled)


@lru_cache(1024)
def parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def arguments_for(function: Function, available: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the available values that the function names as its parameters."""
    chosen: dict[str, Any] = {}
    for name, parameter in parameters(load(function)).items():
        if parameter.kind is parameter.VAR_KEYWORD:
            chosen.update(available)
        elif name in available:
            chosen[name] = available[name]
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise UsageError(f"{function.symbol}() asks for {name!r}. Name its parameters from: {', '.join(available)}")
    return chosen


def call_by_name(function: Function, available: Mapping[str, Any]) -> Any:
    code, chosen = load(function), arguments_for(function, available)
    with namespace_of(function):
        return code(**chosen)
