"""`kernel`: the dict for one CUDA kernel, from example arrays and a reference."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pipeline.api.arrays import describe_array
from pipeline.errors import UsageError
from pipeline.schema.dtypes import DType, dtypes_named
from pipeline.system.cache import cached, digest_of


def kernel(
    source: str,
    *,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    reference: Callable[..., Any] | str,
    args: str,
    grid: int | str,
    block: int | str | Sequence[int],
    sizes: Mapping[str, int] | None = None,
    scalars: Mapping[str, float] | None = None,
    params: Mapping[str, Any] | None = None,
    **step: Any,
) -> dict[str, Any]:
    """Returns a dict with a kernel YAML's keys, for `run`, `tune`, `verify` and `load_kernel`.

    `source` is `FILE.cu:KERNEL`, or the CUDA text of one kernel. `inputs` and `outputs` hold example arrays, and the
    inputs are also what it runs on. `sizes` names their extents; by default the first array's last one is `n`.
    A list for `block`, or in `params`, is the values to tune over. Further keywords are those of a `launch` step.
    """
    arrays = {name: _type_and_shape(name, array) for name, array in {**inputs, **outputs}.items()}
    if not outputs:
        raise UsageError("`outputs` needs an example array for each output, like {'y': x}.")
    sizes = dict(sizes or {"n": next(iter(arrays.values()))[1][-1]})
    names = {extent: name for name, extent in sizes.items()}
    if len(names) < len(sizes):
        raise UsageError(f"two of {sizes} are equal, so the arrays cannot show which is which. Use unequal examples.")
    main = arrays[next(iter(outputs))][0]

    def declared(name: str) -> str:
        dtype, shape = arrays[name]
        return f"{'T' if dtype == main else dtype}[{', '.join(str(names.get(extent, extent)) for extent in shape)}]"

    choices = dict(params or {})
    if isinstance(block, list):
        choices["block"], block = block, "block"
    launch = _as_reference(source)
    op = {
        "name": launch.rpartition(":")[2],
        "sizes": sizes,
        "scalars": dict(scalars or {}),
        "inputs": {name: declared(name) for name in inputs},
        "outputs": {name: declared(name) for name in outputs},
        "reference": reference,
    }
    return {
        "op": op,
        "dtypes": [main.name],
        "params": {name: _param(name, values) for name, values in choices.items()},
        "steps": [{"launch": launch, "grid": grid, "block": block, "args": args, **step}],
        "inputs": dict(inputs),
    }


def _type_and_shape(name: str, array: Any) -> tuple[DType, tuple[int, ...]]:
    described = describe_array(array, name)
    matching = dtypes_named(described.type_name)
    if not matching:
        raise UsageError(
            f"{name} is {described.type_name}, which no kernel here takes. Convert it, such as to float32."
        )
    return matching[0], tuple(described.shape) or (1,)


def _param(name: str, values: Any) -> Any:
    if not isinstance(values, list | range):
        return values
    if not values:
        raise UsageError(f"{name} has no values. Give it at least one.")
    return {"default": values[0], "values": list(values)}


def _as_reference(source: str) -> str:
    """CUDA text goes into a file in the cache, since a compiler reads files and a trial stores them."""
    if "__global__" not in source:
        return source
    code = re.sub(r"//.*|(?s:/\*.*?\*/)|__\w+__\s*\((?:[^()]|\([^()]*\))*\)", "", source)
    symbols = set(re.findall(r"__global__[^(]*?(\w+)\s*\(", code))
    if len(symbols) != 1:
        raise UsageError(f"the source has {len(symbols)} kernels. Put it in a file, and name one as FILE.cu:KERNEL.")
    (symbol,) = symbols

    def write(folder: Any) -> None:
        (folder / f"{symbol}.cu").write_text(source, encoding="utf-8")

    return f"{cached(digest_of(source), write) / symbol}.cu:{symbol}"
