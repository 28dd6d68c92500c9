"""What a product should be, and how close a correct kernel comes to it. docs/method.md derives the bounds."""

import math
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np

from pipeline.code.sources import Sources
from pipeline.compilers.build import build
from pipeline.data.chunks import map_chunks, map_rows, pieces, rms
from pipeline.data.expected import Expected
from pipeline.devices.device import Device
from pipeline.errors import Skip
from pipeline.planning.steps import cpp_value, parameter_for
from pipeline.schema.dtypes import DTYPES, Array, DType
from pipeline.schema.plan import Launch, Problem, TranslationUnit

_HOST_LIMIT = 2**34  # multiplications; NumPy needs about 0.2 s for these on 16 cores
_PANEL = 2**24  # elements that are widened at a time
_SAMPLES = 8


def _wrapping_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Modulo 2^32, from 16-bit halves: their sums are exact in fp64, where BLAS is fast."""
    a_low, b_low = (map_rows(lambda rows: rows.astype(np.int32) & 0xFFFF, matrix) for matrix in (a, b))
    a_high, b_high = (map_rows(lambda rows: rows.astype(np.int32) >> 16, matrix) for matrix in (a, b))
    crossed = (a_low @ b_high + a_high @ b_low).astype(np.int64)
    return ((a_low @ b_low).astype(np.int64) + (crossed << 16)).astype(np.int32)


def host_product(a: np.ndarray, b: np.ndarray, absolute: bool = False) -> np.ndarray:
    (m, k), n, exact = a.shape, b.shape[1], a.dtype.kind in "iu"
    widen = (lambda rows: np.abs(rows.astype(np.float64))) if absolute else np.asarray
    depth = min(k, max(4096, _PANEL // max(m, n)), 2**20)  # at most 2^20 keeps the halves' sums exact
    width = min(n, _PANEL // depth)
    c = np.zeros((m, n), np.int32 if exact else np.float64)
    for inner, cols, rows in product(pieces(k, depth), pieces(n, width), pieces(m, _PANEL // max(depth, width))):
        left, right = a[rows, inner], b[inner, cols]
        with np.errstate(all="ignore"):
            c[rows, cols] += _wrapping_product(left, right) if exact else map_rows(widen, left) @ map_rows(widen, right)
    return c


def device_product(device: Device, dtype: DType, a: np.ndarray, b: np.ndarray, nt: bool, absolute: bool) -> np.ndarray:
    """`b` is as it is stored."""
    (m, k), n = a.shape, b.shape[0 if nt else 1]
    sums, int64 = DTYPES["int32" if dtype.is_integer else "fp64"], DTYPES["int64"]
    arrays = (Array(dtype, a.shape, "a"), Array(dtype, b.shape, "b"), Array(sums, (m, n), "c"))
    args = (*arrays, int64(m), int64(n), int64(k))
    code = Sources().cuda("gemm/reference.cu:reference_gemm")
    template = (dtype, DTYPES["uint32"] if dtype.is_integer else sums, nt, absolute)
    compiler, arch = ("nvcc", f"sm_{device.target.capability}") if device.target.is_gpu else ("host", "cpu")
    unit = TranslationUnit(code, compiler, arch, tuple(map(parameter_for, args)), tuple(map(cpp_value, template)))
    launch = Launch(unit, (math.ceil(m / 64) * math.ceil(n / 64), 1, 1), (16, 16, 1), 0, args)
    memory = {array.name: device.allocate(array.nbytes) for array in arrays}
    device.write(memory["a"].address, a)
    device.write(memory["b"].address, b)
    kernel = device.load(launch, build(unit))
    kernel.bind({name: block.address for name, block in memory.items()}, device.stream)()
    device.synchronize()
    c = np.empty((m, n), sums.numpy)
    device.read(memory["c"].address, c)

    _confirm(c, a, b if nt else b.T, absolute)
    return c


def _confirm(c: np.ndarray, a_rows: np.ndarray, b_cols: np.ndarray, absolute: bool) -> None:
    """Compares sampled columns and rows of C, the edges among them, with NumPy's."""
    exact, k, rng = c.dtype.kind == "i", a_rows.shape[1], np.random.default_rng(0)

    def widen(part: np.ndarray) -> np.ndarray:
        return np.abs(part.astype(c.dtype)) if absolute else part.astype(c.dtype, copy=False)

    def agrees(lines: np.ndarray, samples: np.ndarray, found: np.ndarray, piece: slice) -> bool:
        part = widen(lines[piece])
        wanted = np.einsum("ik,jk->ij", part, samples)
        if exact:
            return np.array_equal(found[piece], wanted)
        sizes = np.sqrt(np.outer(np.einsum("ik,ik->i", part, part), np.einsum("jk,jk->j", samples, samples)))
        same = (found[piece] == wanted) | (np.isnan(found[piece]) & np.isnan(wanted))
        return bool((same | (np.abs(found[piece] - wanted) <= k * 2.0**-52 * sizes)).all())

    for lines, others, found in ((a_rows, b_cols, c), (b_cols, a_rows, c.T)):
        chosen = [0, len(others) - 1, *rng.integers(len(others), size=_SAMPLES - 2)]
        check = partial(agrees, lines, widen(others[chosen]), found[:, chosen])
        if not all(map_chunks(check, len(lines), max(1, 2**21 // k))):
            raise ArithmeticError("the device's product disagrees with NumPy")


def _product(device: Device, dtype: DType, a: np.ndarray, b: np.ndarray, nt: bool, absolute: bool) -> np.ndarray:
    (m, k), n = a.shape, b.shape[0 if nt else 1]
    if device.target.is_gpu and m * n * k > _HOST_LIMIT and min(m, n) > 64:
        with suppress(Skip, ArithmeticError):  # if it lacks memory or is not confirmed, NumPy does it all
            return device_product(device, dtype, a, b, nt, absolute)
    return host_product(a, b.T if nt else b, absolute)


def expect(
    problem: Problem,
    device: Device,
    tight: bool,
    layout: str,
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray | None = None,
) -> dict[str, Expected]:
    dtype, out, k = problem.dtype, problem.outputs["c"].dtype, a.shape[1]
    values = _product(device, dtype, a, b, layout == "nt", absolute=False)
    if c is not None:
        with np.errstate(all="ignore"):
            values += c.astype(values.dtype)
    if out.is_integer:
        return {"c": Expected(values.astype(out.numpy, copy=False), out)}

    unit = DTYPES["fp64" if dtype.name == "fp64" else "fp32"].roundoff
    rounding = 2 * out.roundoff
    if tight:
        # Rounding errors walk at random, but tensor cores truncate, which drifts; for fp8 they keep only 14 bits.
        drift = k / 4 if dtype.precision < 24 else 0
        summing = (8 * math.sqrt(k) + 8 + drift) * unit + (2**-9 if dtype.name == "fp8" else 0)
        absolute = summing * math.sqrt(k) * rms(a) * rms(b)
        if c is not None:
            absolute += (summing + 2 * rounding) * rms(c)
        return {"c": Expected(values, out, rounding + summing, rounding + summing, absolute)}
    summing = (k + 2) * 2 * unit + (2**-6 if dtype.name == "fp8" else 0)
    allowed = _product(device, dtype, a, b, layout == "nt", absolute=True)
    allowed *= summing
    allowed += k * DTYPES["fp64" if dtype.name == "fp64" else "fp32"].underflow
    if c is not None:
        allowed += (summing + rounding) * np.abs(c.astype(np.float64))
    return {"c": Expected(values, out, rounding + summing, rounding, allowed)}
