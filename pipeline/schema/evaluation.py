"""Turns an expression's syntax tree into a function of the names that it uses.

A sweep evaluates the same few expressions for every trial, so the tree is walked once and not each time.
"""

import ast
import operator
from collections.abc import Callable, Mapping, Sized
from typing import Any

Names = Mapping[str, Any]
Evaluator = Callable[[Names], Any]
MAX_BITS, MAX_LENGTH = 256, 100_000
_TOO_LARGE = f"a number in it is beyond 2^{MAX_BITS}, the limit"


def bounded(value: Any) -> Any:
    if isinstance(value, int) and value.bit_length() > MAX_BITS:
        raise OverflowError(_TOO_LARGE)
    return value


def _check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise OverflowError(f"a text or tuple in it is longer than {MAX_LENGTH:,}, the limit")


def _add(a: Any, b: Any) -> Any:
    if type(a) is not int and isinstance(a, Sized) and isinstance(b, Sized):
        _check_length(len(a) + len(b))
    return a + b


def _multiply(a: Any, b: Any) -> Any:
    if type(a) is not int or type(b) is not int:
        for repeated, times in ((a, b), (b, a)):
            if isinstance(repeated, Sized):
                _check_length(len(repeated) * times)
    return bounded(a * b)


def _shift(a: Any, b: Any) -> Any:
    return bounded(a << min(b, MAX_BITS))  # any further, and it would only take longer to be refused


def _power(a: Any, b: Any) -> Any:
    if isinstance(a, int) and abs(a) > 1 and b > MAX_BITS:
        raise OverflowError(_TOO_LARGE)
    return bounded(a**b)


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: _add,
    ast.Sub: operator.sub,
    ast.Mult: _multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: _shift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


def evaluator(tree: ast.expr, functions: Names) -> Evaluator:
    """A call looks in `functions` first, so that a parameter `align` leaves align() callable."""

    def build(node: ast.expr) -> Evaluator:
        match node:
            case ast.Constant(value):
                return lambda names: value
            case ast.Name(name):
                return operator.itemgetter(name)
            case ast.Tuple(elements):
                items = list(map(build, elements))
                return lambda names: tuple([bounded(item(names)) for item in items])
            case ast.UnaryOp(symbol, operand):
                apply, only = _OPERATORS[type(symbol)], build(operand)
                return lambda names: apply(only(names))
            case ast.BinOp(left, symbol, right) if type(symbol) in _OPERATORS:
                return _binary(_OPERATORS[type(symbol)], build(left), build(right))
            case ast.Subscript(container, index):
                return _binary(operator.getitem, build(container), build(index))
            case ast.Compare(left, [symbol], [right]):
                return _binary(_OPERATORS[type(symbol)], build(left), build(right))
            case ast.Compare(left, symbols, rights):
                return _chain([_OPERATORS[type(symbol)] for symbol in symbols], list(map(build, [left, *rights])))
            case ast.BoolOp(symbol, operands):
                return _short_circuit(isinstance(symbol, ast.Or), list(map(build, operands)))
            case ast.IfExp(test, body, orelse):
                condition, then, otherwise = build(test), build(body), build(orelse)
                return lambda names: then(names) if condition(names) else otherwise(names)
            case ast.Call(ast.Name(name), operands, []):
                known, arguments = functions.get(name), list(map(build, operands))
                return lambda names: bounded((known or names[name])(*[argument(names) for argument in arguments]))
            case ast.Call():
                return _refusal("only the built-in functions and types can be called, with no keywords")
        return _refusal(f"expressions have nothing like `{ast.unparse(node)[:80]}`. Compute it in `derive`.")

    return build(tree)


def _binary(apply: Callable[[Any, Any], Any], left: Evaluator, right: Evaluator) -> Evaluator:
    return lambda names: apply(left(names), right(names))


def _chain(comparisons: list[Callable[..., Any]], operands: list[Evaluator]) -> Evaluator:
    """As in `1 <= a < b`."""

    def evaluate(names: Names) -> Any:
        left = operands[0](names)
        for compare, operand in zip(comparisons, operands[1:], strict=True):
            right = operand(names)
            if not compare(left, right):
                return False
            left = right
        return True

    return evaluate


def _short_circuit(stops_at: bool, operands: list[Evaluator]) -> Evaluator:
    """`or` stops at the first true operand, and `and` at the first false one."""

    def evaluate(names: Names) -> Any:
        for operand in operands:
            value = operand(names)
            if bool(value) is stops_at:
                break
        return value

    return evaluate


def _refusal(complaint: str) -> Evaluator:
    """It complains only when it is reached, so that a branch which is never taken does no harm."""

    def evaluate(names: Names) -> Any:
        raise ValueError(complaint)

    return evaluate
