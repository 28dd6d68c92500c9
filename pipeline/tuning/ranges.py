"""Stand-ins for parameters that are not chosen yet, so that one evaluation of a condition judges many configurations.

`tile * stages <= 512` is false for all of tile in 256..1024 and stages in 4..8. Where the answer depends on the choice,
evaluation raises Undecided, which names the parameters to narrow down.
"""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

Number = int | float


class Undecided(Exception):
    def __init__(self, *operands: object) -> None:
        self.names = {name for each in operands if isinstance(each, Unknown) for name in each.names}


class Unknown:
    """A value that depends on the parameters `names`, and of which nothing else is known."""

    def __init__(self, names: frozenset[str]) -> None:
        self.names = names

    def _undecided(self, *others: object) -> NoReturn:
        raise Undecided(self, *others)

    # Python's operators, and what the built-in functions of expressions call.
    __bool__ = __index__ = __float__ = __abs__ = __neg__ = __pos__ = __invert__ = bit_length = _undecided
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = _undecided
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _undecided
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _undecided
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _undecided
    __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _undecided
    __hash__ = object.__hash__


def _bounds(value: object, *operands: object) -> tuple[Number, Number]:
    if isinstance(value, Range):
        return value.low, value.high
    if isinstance(value, int | float):
        return value, value
    raise Undecided(*operands)


def _arithmetic(apply: Callable[[Any, Any], Number], divides: bool = False) -> tuple[Any, Any]:
    """An operator and its reflection. It must be monotonic in each operand, so that its extremes lie at the ends."""

    def forward(left: Any, right: Any) -> "Range":
        lefts, rights = _bounds(left, left, right), _bounds(right, left, right)
        if divides and rights[0] <= 0 <= rights[1]:
            raise Undecided(left, right)
        corners = [apply(a, b) for a in lefts for b in rights]
        names = getattr(left, "names", frozenset()) | getattr(right, "names", frozenset())
        return Range(names, min(corners), max(corners))

    return forward, lambda right, left: forward(left, right)


def _remainder(left: Any, right: Any) -> Any:
    """Known only where the quotient is the same throughout."""
    quotient = left // right
    if any(isinstance(end, float) for end in (quotient.low, quotient.high)):
        raise Undecided(left, right)  # the subtraction below would round
    if quotient.low != quotient.high:
        raise Undecided(left, right)
    return left - quotient.low * right


def _comparison(holds: Callable[[Any, Any], bool]) -> Any:
    def compare(left: "Range", right: object) -> bool:
        low, high = _bounds(right, left, right)
        answer = holds(left.low, high)
        if answer != holds(left.high, low):
            raise Undecided(left, right)
        return answer

    return compare


def _is_equal(left: "Range", right: object) -> bool:
    low, high = _bounds(right, left, right)
    if left.high < low or high < left.low:
        return False
    if left.low == left.high == low == high:
        return True
    raise Undecided(left, right)


def _is_unequal(left: "Range", right: object) -> bool:
    return not _is_equal(left, right)


class Range(Unknown):
    """A number from `low` to `high`, both included."""

    def __init__(self, names: frozenset[str], low: Number, high: Number) -> None:
        self.names, self.low, self.high = names, low, high

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv, divides=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, divides=True)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__, __hash__ = _is_equal, _is_unequal, object.__hash__  # type: ignore[assignment]

    def __mod__(self, right: object) -> Any:  # type: ignore[override]
        return _remainder(self, right)

    def __rmod__(self, left: object) -> Any:  # type: ignore[override]
        return _remainder(left, self)

    def __bool__(self) -> bool:  # type: ignore[override]
        return self != 0

    def __neg__(self) -> "Range":  # type: ignore[override]
        return Range(self.names, -self.high, -self.low)
