"""Says and draws where an output is wrong, and saves it for a closer look."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.data.chunks import map_chunks, rms
from pipeline.data.expected import Expected
from pipeline.system.storage import replacing
from pipeline.trial.buffers import is_poison

_PICTURE_CELLS = 256
_SLIGHT = 2.0**-9  # of an element, or of the typical one


def _as_matrix(mask: np.ndarray) -> np.ndarray:
    return mask.reshape(-1, mask.shape[-1] if mask.ndim else 1)


def _span(noun: str, hit: Any) -> str:
    first, last = hit.argmax(), len(hit) - 1 - hit[::-1].argmax()
    return f"{noun} {first}" if first == last else f"{noun}s {first} to {last}"


def describe(name: str, wrong: np.ndarray, actual: np.ndarray, expected: Expected, count_poison: bool = True) -> str:
    """How many elements are wrong and where, and the first of them."""
    matrix, flat, flat_wrong = _as_matrix(wrong), actual.reshape(-1), wrong.reshape(-1)
    count, unwritten = np.count_nonzero(wrong), 0
    if count_poison:
        unwritten = sum(map_chunks(lambda piece: int((is_poison(flat[piece]) & flat_wrong[piece]).sum()), flat.size))
    if unwritten == wrong.size:
        return f"{name} was never written: all {count:,} elements still hold the poison"
    where = _span("element", matrix[0])
    if wrong.ndim > 1:
        where = f"{_span('row', matrix.any(axis=1))}, {_span('column', matrix.any(axis=0))}"
    first = int(wrong.argmax())
    place = [int(index) for index in np.unravel_index(first, wrong.shape)]
    example = f"{name}{place} is {_number(flat[first])}, expected {_number(expected.values.reshape(-1)[first])}"
    if not expected.is_exact and np.isfinite(allowed := expected.allowance(slice(first, first + 1))[0]):
        example += f" within {allowed:.2g}"
    never = f" ({unwritten:,} never written)" if unwritten else ""
    return f"{count:,} of {wrong.size:,} elements of {name} are wrong{never}, in {where}; {example}"


def _number(value: np.generic) -> str:
    return f"{value}" if value.dtype.kind in "iu" else f"{float(value):.9g}"


def is_reordering(wrong: np.ndarray, actual: np.ndarray, expected: Expected) -> bool:
    """Whether the wrong elements hold the right values in another order, as after a sort that breaks ties otherwise."""
    wanted = expected.values[wrong].astype(actual.dtype)
    return expected.is_exact and np.array_equal(np.sort(actual[wrong]), np.sort(wanted))


def slight_errors(wrong: np.ndarray, actual: np.ndarray, expected: Expected) -> str:
    """The keys of a tolerance that would admit these errors, if they are small enough to come from an approximation."""
    if expected.dtype.is_integer or expected.is_exact:
        return ""
    wanted, typical = expected.values[wrong], rms(expected.values)
    with np.errstate(all="ignore"):
        share = np.max(np.abs(actual[wrong].astype(np.float64) - wanted) / (np.abs(wanted) + typical))
    if not share <= max(_SLIGHT, 8 * expected.dtype.roundoff):
        return ""
    rtol = 3 * max(share, expected.tolerance)  # with room for the other checks' values
    return f"tolerance.rtol={rtol:.1e} tolerance.atol={rtol * typical:.1e}"


def save(folder: Path, arrays: Mapping[str, np.ndarray], suffix: str = "") -> None:
    """Writes each array in its own type. The .npy format has no bf16 or fp8, and fp32 holds those exactly."""
    for name, values in arrays.items():
        with replacing(folder / f"{name}{suffix}.npy") as path:
            np.save(path, values if issubclass(values.dtype.type, np.number) else values.astype(np.float32))


def draw(path: Path, name: str, wrong: np.ndarray) -> None:
    """A cell is marked if any element in it is wrong, so a single one stays visible at any size."""
    from matplotlib.figure import Figure  # slow to import, and most trials never need it

    cells = _as_matrix(wrong)
    rows, columns = cells.shape
    for axis in (1, 0):
        starts = np.unique(np.linspace(0, cells.shape[axis], _PICTURE_CELLS, endpoint=False, dtype=np.int64))
        cells = np.logical_or.reduceat(cells, starts, axis)
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "column", "ylabel": "row"})
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    axes.imshow(cells, cmap="Reds", vmin=0, vmax=1.3, extent=extent, aspect="auto", interpolation="nearest")
    axes.set_title(f"{np.count_nonzero(wrong):,} wrong of {wrong.size:,} in {name}", parse_math=False)
    with replacing(path) as temporary:
        figure.savefig(temporary)
