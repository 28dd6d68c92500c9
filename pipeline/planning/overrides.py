"""Reads `key=value` words with Hydra's grammar, but lets paths and generators be written plainly."""

import math
import os
import re
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Glob, Override, RangeSweep, Transformer
from hydra.errors import HydraException

from pipeline.errors import UsageError
from pipeline.planning.shape_table import names_a_table
from pipeline.system.text import plain_value, unquoted

MAX_TRIALS = 1_000_000
_NEVER_SWEPT = ("out", "executor.address", "tracking.uri", "tracking.experiment")
_MAY_BE_A_PATH = re.compile(r"kernel|baseline|experiment|figures|inputs\.\w+")


def _parser() -> OverridesParser:
    """Hydra sorts a range by swapping its ends, which changes the values unless the step divides it. Ours lists it."""
    parser = OverridesParser.create()
    hydra_sort = parser.functions.functions["sort"]

    def listed(value: Any) -> Any:
        return ChoiceSweep(list=[*islice(value.range(), MAX_TRIALS + 1)]) if isinstance(value, RangeSweep) else value

    def sort(*args: Any, **keywords: Any) -> Any:
        return hydra_sort(*map(listed, args), **{name: listed(value) for name, value in keywords.items()})

    parser.functions.functions["sort"] = sort
    return parser


_PARSER = _parser()


def _check_length(span: Any, word: str) -> None:
    """Refuses a range before its values are made."""
    if not (span.step and all(map(math.isfinite, (span.start, span.stop, span.step)))):
        raise UsageError(f"{word}: a range needs finite ends, and a step other than 0. Write it like range(8,65,8).")
    if (span.stop - span.start) / span.step > MAX_TRIALS:
        raise UsageError(f"{word} has over {MAX_TRIALS:,} values, the limit for a sweep. Use a larger step.")


def _values(override: Override) -> list[Any] | Glob:
    glob = override._value
    if isinstance(glob, Glob):
        return glob
    if override.is_interval_sweep():
        raise UsageError(f"{override.input_line}: a sweep needs its values listed. Use range() or commas.")
    if not override.is_sweep_override():
        return [override.value()]
    span = override._value
    if isinstance(span, RangeSweep):
        _check_length(span, str(override.input_line))
    return [Override._convert_value(value) for value in override.sweep_iterator(Transformer.identity)]


def parse_override(word: str) -> tuple[str, list[Any] | Glob]:
    """A key and the values that it takes. `+` is never needed, and `~key` restores a key's default."""
    key, equals, text = word.partition("=")
    if key.startswith("~"):
        return key[1:], [None]
    key = key.lstrip("+")
    if not equals or not re.fullmatch(r"[\w.]+|executor\.sbatch\.[\w-]+", key):
        raise UsageError(f"{word!r} is not key=value. Write it with no spaces, like tile=16 or -m tile=16,32.")
    if not text:
        raise UsageError(f"{word} has no value. Give one, or leave the key out.")
    if key in _NEVER_SWEPT or key.startswith("executor.sbatch."):
        return key, [plain_value(text)]
    may_be_path = _MAY_BE_A_PATH.fullmatch(key) or (key == "size" and names_a_table(text))
    if may_be_path and os.path.isfile(os.path.expanduser(text)):  # noqa: PTH111, PTH113 (never raise)
        return key, [text]
    if re.search(r"\d,0\d\d(?!\d)", text) and not may_be_path:
        plain = re.sub(r"(?<=\d),(?=0\d\d)", "", text)
        raise UsageError(f"{word}: a comma separates the values of a sweep. For one number, write {key}={plain}.")
    try:
        return key, _values(_PARSER.parse_override(f"{key}={text}"))
    except (HydraException, ValueError, ArithmeticError, RecursionError) as error:
        if not may_be_path:
            detail = "it nests too deeply" if isinstance(error, RecursionError) else str(error).partition("\n")[0][:200]
            raise UsageError(
                f"cannot read {word[:200]!r}: {detail}. Write values like 16,32 or range(8,65,8)."
            ) from None
    return key, [unquoted(part.strip()) for part in re.split(r",(?![^()]*\))", text)]
