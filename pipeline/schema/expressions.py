"""The expressions of a kernel's YAML. The whitelist guards against mistakes, not against malice."""

import ast
import math
import warnings
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from pipeline.errors import Skip, UsageError, unknown
from pipeline.schema.dtypes import BOOL, DTYPES
from pipeline.schema.evaluation import Evaluator, bounded, evaluator

BUILT_IN: dict[str, Any] = {
    **DTYPES,
    "bool": BOOL,
    "true": True,
    "false": False,
    "inf": math.inf,
    "min": min,
    "max": max,
    "abs": abs,
    "gcd": math.gcd,
    "cdiv": lambda a, b: -(-a // b),
    "align": lambda a, b: -(-a // b) * b,
    "clamp": lambda a, low, high: max(low, min(a, high)),
    "pow2": lambda a: 1 << (a - 1).bit_length(),
    "sizeof": lambda dtype: dtype.size,
}
MAX_CHARACTERS, MAX_CHAIN = 10_000, 100


@cache
def _parse(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise UsageError(
            f"`{text[:40]}...` has over {MAX_CHARACTERS:,} characters, the limit. Name its parts in `let`."
        )
    try:
        with warnings.catch_warnings(action="ignore"):  # Python would remark on such things as `1if`
            return ast.parse(f"({text})", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = error.args[0] if isinstance(error, SyntaxError | ValueError) else "it nests too deeply"
        raise UsageError(f"`{text[:200]}` is not an expression: {cause}") from None


@cache
def _evaluator(text: str) -> Evaluator:
    return evaluator(_parse(text), BUILT_IN)


@cache
def names_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.id for node in ast.walk(_parse(text)) if isinstance(node, ast.Name)))


class Scope(dict[str, Any]):
    """Named values, and named expressions that are evaluated on first use, in whatever order they need.

    A name that is not here comes from the `outer` scope, or else is built in.
    """

    def __init__(
        self, origin: object, values: Mapping[str, Any], deferred: Mapping[str, str], outer: "Scope | None" = None
    ) -> None:
        super().__init__(values)
        self._origin, self._deferred, self._outer = origin, deferred, outer
        self._pending: set[str] = set()

    @property
    def names(self) -> list[str]:
        return [*self, *self._deferred, *(BUILT_IN if self._outer is None else self._outer.names)]

    def __missing__(self, name: str) -> Any:
        if name not in self._deferred:
            return (BUILT_IN if self._outer is None else self._outer)[name]
        if name in self._pending:
            raise UsageError(f"{self._origin}: {name} is defined in terms of itself; break the circle")
        if len(self._pending) == MAX_CHAIN:
            raise UsageError(f"{self._origin}: {name} ends a chain of over {MAX_CHAIN} names, the limit. Use `derive`.")
        self._pending.add(name)
        try:
            self[name] = self.evaluate(self._deferred[name])
        finally:
            self._pending.remove(name)
        return self[name]

    def evaluate(self, text: str) -> Any:
        try:
            return bounded(_evaluator(text)(self))
        except ZeroDivisionError:
            raise Skip(f"`{text}` divides by zero") from None
        except KeyError as error:
            raise UsageError(f"{self._origin}: in `{text}`: {unknown('name', error.args[0], self.names)}") from None
        except RecursionError:
            raise self.mistake(text, "nests too deeply, with the names that it uses. Compute it in `derive`.") from None
        except (ArithmeticError, TypeError, ValueError, AttributeError, LookupError) as error:
            raise self.mistake(text, f"cannot be evaluated: {error}") from None

    def items_of(self, text: str) -> tuple[Any, ...]:
        value = self.evaluate(text)
        return value if isinstance(value, tuple) else (value,)

    def integers(self, text: str) -> tuple[int, ...]:
        values = self.items_of(text)
        if not all(isinstance(value, int) for value in values):
            raise self.mistake(text, f"gives {values}, not whole numbers; divide with // or cdiv()")
        return values

    def integer(self, text: str) -> int:
        values = self.integers(text)
        if len(values) != 1:
            raise self.mistake(text, "must give one whole number")
        return values[0]

    def depends_on(self, text: str, names: Collection[str]) -> bool:
        """Whether an expression uses one of the names, itself or through this scope's named expressions."""
        used = list(names_in(text))
        for name in used:
            used += [other for other in names_in(self._deferred.get(name, "0")) if other not in used]
        return any(name in names for name in used)

    def explain(self, text: str) -> str:
        """The expression with the values that it used."""
        known = {**(self._outer or {}), **self}
        values = ", ".join(f"{name}={known[name]}" for name in names_in(text) if name in known)
        return f"{text} ({values})" if values else text

    def mistake(self, text: str, complaint: str) -> UsageError:
        return UsageError(f"{self._origin}: `{text[:200]}` {complaint}")
