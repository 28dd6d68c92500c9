"""Finds out from the readings whether a card's events move in coarse steps. The driver does not say."""

from collections.abc import Sequence

COARSE_TICKS_MS: tuple[float, ...] = (1.024e-3, 1e-3, 0.512e-3, 0.5e-3)
_TOLERANCE_MS = 8e-6  # a quarter of the finest step that is known, 32 ns
_LONGEST_MS = 10  # a reading is a 32-bit float, so a longer one cannot tell


def possible_ticks(readings: Sequence[float], ticks: tuple[float, ...]) -> tuple[float, ...]:
    """Those of the ticks that every reading is a multiple of."""
    telling = [reading for reading in readings if reading < _LONGEST_MS] if ticks else []
    return tuple(
        tick for tick in ticks if all(abs(each - round(each / tick) * tick) < _TOLERANCE_MS for each in telling)
    )
