"""Seeded inputs. A value depends on the seed, the input's name and the draw, never on the number of cores."""

import math
import re
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.code.functions import call_by_name
from pipeline.code.sources import Function
from pipeline.data.chunks import map_chunks
from pipeline.errors import UsageError
from pipeline.schema.dtypes import Array, DType
from pipeline.schema.plan import Distribution

UNIFORM = Distribution("uniform")
FORMS = {"uniform": "uniform(LOW, HIGH)", "normal": "normal(MEAN, STD)", "constant": "constant(VALUE)"}
_SHORT = {"uniform": UNIFORM, "normal": Distribution("normal", (0, 1))}
_SHORT |= {"zeros": Distribution("constant", (0,)), "ones": Distribution("constant", (1,))}
NAMES = sorted({*FORMS, *_SHORT})


def parse_distribution(text: str, dtype: DType) -> Distribution | None:
    """None if the text names no built-in generator."""
    if text in _SHORT:
        return _SHORT[text]
    parts = re.fullmatch(r"(\w+)(?:\((.*)\))?", text)
    if not parts or parts[1] not in FORMS:
        return None
    name, form = parts[1], FORMS[parts[1]]
    try:
        args = tuple(int(word) if word.strip(" -").isdigit() else float(word) for word in (parts[2] or "").split(","))
    except ValueError:
        args = ()
    if len(args) != form.count(",") + 1:
        raise UsageError(f"{text} is not a generator. Write {form}, with numbers.")
    if (name == "uniform" and not args[0] < args[1]) or (name == "normal" and not args[1] > 0):
        raise UsageError(f"{text} has no values to draw. Write {form}, with LOW below HIGH or a positive STD.")
    extremes = (args[0], args[1] - 1) if name == "uniform" and dtype.is_integer else args
    for value in extremes:
        special = name == "constant" and not math.isfinite(value) and not dtype.is_integer
        if not special and (not dtype.lowest <= value <= dtype.largest or (dtype.is_integer and value % 1)):
            raise UsageError(f"{text} has values that {dtype} cannot hold. Change them, or the dtype.")
    return Distribution(name, args)


def is_random(source: object) -> bool:
    return isinstance(source, Distribution) and source.name != "constant"


def is_signed_random(source: object) -> bool:
    """Whether rounding errors on these values behave statistically, so that a tight bound holds."""
    return source in (UNIFORM, _SHORT["normal"], Distribution("uniform", (-1, 1)))


def _draw(source: Distribution, rng: np.random.Generator, count: int, dtype: DType) -> np.ndarray:
    real: Any = np.float64 if dtype.size == 8 else np.float32
    if source.name == "constant":
        return np.full(count, source.args[0])
    if source.name == "normal":
        values = source.args[0] + source.args[1] * rng.standard_normal(count, real)
        return np.clip(np.rint(values), dtype.lowest, dtype.largest) if dtype.is_integer else values
    if dtype.is_integer:
        low, high = source.args or (dtype.lowest, dtype.largest + 1)
        return rng.integers(int(low), int(high), count, dtype.numpy)
    low, high = source.args or (-1, 1)
    return (low + high) / 2 + (high / 2 - low / 2) * (2 * rng.random(count, real) - 1)


def generate(
    source: Distribution | Function, array: Array, seed: int, draw: int, arguments: Mapping[str, Any]
) -> np.ndarray:
    entropy = [seed, zlib.crc32(array.name.encode()), draw]
    if isinstance(source, Function):
        offered = {"rng": np.random.default_rng(entropy), "shape": array.shape, "dtype": array.dtype.numpy}
        made = np.asarray(call_by_name(source, {**arguments, **offered}))
        if made.shape != array.shape:
            raise UsageError(f"{source.symbol}() gave shape {made.shape}, and {array.name} needs {array.shape}")
        return np.ascontiguousarray(array.dtype.cast(made))
    values = np.empty(array.count, array.dtype.numpy)

    def fill(piece: slice) -> None:
        rng = np.random.default_rng([*entropy, piece.start])
        values[piece] = array.dtype.cast(_draw(source, rng, piece.stop - piece.start, array.dtype))

    map_chunks(fill, array.count)
    return values.reshape(array.shape)
