"""What `check` can tell, without running anything, of a plan's Python functions and its launchers' libraries."""

import ast
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from functools import lru_cache

from pipeline.code.sources import Function
from pipeline.compilers.compiler import Binary
from pipeline.errors import CompileError, Skip
from pipeline.schema.plan import Call, Plan


@lru_cache(64)
def _definition(function: Function) -> ast.FunctionDef | None:
    """The function's `def`. None if only an import could tell what the name stands for."""
    if function.pickled is not None:
        return None
    try:
        module = ast.parse(function.snapshot.present[str(function.path)])
    except (SyntaxError, ValueError) as error:
        raise CompileError(f"error: {function.path.name}: {error}") from None
    assigned = (node.id for node in ast.walk(module) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    found = [node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == function.symbol]
    return found[-1] if found and function.symbol not in assigned else None


def _required(arguments: ast.arguments) -> list[str]:
    positional = [*arguments.posonlyargs, *arguments.args]
    keywords = [each for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default]
    return [each.arg for each in (*positional[: len(positional) - len(arguments.defaults)], *keywords)]


def _unknown_names(function: Function, offered: Collection[str]) -> Iterator[str]:
    found = _definition(function)
    if found and not found.decorator_list:
        for name in _required(found.args):
            if name not in offered:
                yield f"{function.symbol}() asks for {name!r}. Name its parameters from: {', '.join(offered)}"


def _call_mistakes(call: Call) -> Iterator[str]:
    found = _definition(call.function)
    if not found:
        return
    if any(
        re.match(r"(triton\.(jit|autotune|heuristics)|cuda\.jit)\b", ast.unparse(it)) for it in found.decorator_list
    ):
        yield f"{found.name} is a kernel, which needs a grid. `call` a function that launches it"
    if found.decorator_list:
        return
    arguments = found.args
    positional = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
    if call.offered:
        yield from _unknown_names(call.function, call.offered)
        for option in call.must_ask_for if not arguments.kwarg else ():
            if option not in (*positional, *(each.arg for each in arguments.kwonlyargs)):
                raise Skip(f"does not support {option}={call.offered[option]}: {found.name}() does not ask for it")
    elif len(call.args) < len(_required(arguments)) or (len(call.args) > len(positional) and not arguments.vararg):
        yield f"{found.name}({', '.join(positional)}) does not take {len(call.args)} args"


def check_python(plan: Plan) -> None:
    """Raises CompileError for a function that could not be called. None is imported, since it may need a GPU."""
    problem = plan.problem
    mistakes = [mistake for call in plan.calls for mistake in _call_mistakes(call)]
    for function in problem.functions:
        _definition(function)
    if not problem.has_own_bounds:
        mistakes += _unknown_names(problem.reference, [*problem.inputs, *problem.arguments])
    if mistakes:
        raise CompileError(f"error: {mistakes[0]}")


@lru_cache(64)
def check_links(binary: Binary) -> None:
    """Raises CompileError for a function that a launcher calls, and that none of its libraries has."""
    if not shutil.which("ldd"):
        return
    listing = subprocess.run(["ldd", "-r", binary.path], capture_output=True, text=True, check=False)
    missing = re.findall(r"undefined symbol: (\w+)", listing.stdout + listing.stderr)
    if absent := re.findall(r"(\S+) => not found", listing.stdout):
        # The driver is not needed here. What any other absent library holds cannot be known.
        missing = [name for name in missing if absent == ["libcuda.so.1"] and not re.match("cu[A-Z]", name)]
    for name in missing:
        if not name.startswith(("pthread_", "dl")):  # before glibc 2.34, Python's process supplies these
            raise CompileError(f"error: undefined symbol: {name}. Name its library in `link`, or include its source.")
