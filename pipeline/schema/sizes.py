"""Sizes as people type them: `4096`, `4k`, `1e3`, `3000x1000x2000`."""

import re
from collections.abc import Sequence
from decimal import Decimal

from pipeline.errors import UsageError

LARGEST = 2**40
_SUFFIXES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}


def parse_extent(key: str, value: object) -> int:
    parts = re.fullmatch(r"([+-]?\d+(?:\.\d*)?(?:e[+-]?\d{1,3})?)([kmg]?)", str(value).strip().lower())
    if not parts:
        raise UsageError(f"{key}: {value!r} is not a size. Write it like 4096, 4k or 1e3.")
    extent = Decimal(parts[1]) * _SUFFIXES[parts[2]]
    if not 1 <= extent <= LARGEST or extent != int(extent):
        raise UsageError(f"{key}: {value} is not a size. Give a whole number from 1 to 2^40.")
    return int(extent)


def parse_size(value: object, names: Sequence[str]) -> dict[str, int]:
    extents = [parse_extent("size", part) for part in re.split("[x\N{MULTIPLICATION SIGN}]", str(value).lower())]
    if len(extents) == 1:
        return dict.fromkeys(names, extents[0])
    if len(extents) != len(names):
        raise UsageError(f"size={value} has {len(extents)} numbers. Give one, or {'x'.join(names).upper()}.")
    return dict(zip(names, extents, strict=True))
