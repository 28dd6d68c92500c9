"""Users' own operations in a line or two, for tests of how they are judged."""

import itertools
from pathlib import Path

import yaml

_numbers = itertools.count()


def operation(reference, kernel, inputs=None, outputs=None, extra="", workspace=None, params=None, **keys):
    """Writes an operation and a host kernel for it, and returns the override that names them.

    `reference` is an expression and `kernel` a statement. The kernel sees its inputs in fp32, or as they are if they
    are integers or fp64, and `T` rounds to the trial's type.
    """
    inputs, outputs, workspace = inputs or {"x": "T[n]"}, outputs or {"y": "T[n]"}, workspace or {}
    sizes, name = keys.pop("sizes", {"n": 2000}), f"op{next(_numbers)}"
    given = [*inputs, *sizes, *keys.get("scalars", {})]
    args = [*given, *outputs, *workspace, *(params or {})]
    Path(f"{name}.py").write_text(
        "import numpy as np\nimport pipeline\nfrom pipeline.schema.dtypes import DTYPES\n\n"
        f"def reference({', '.join(given)}):\n    return {reference}\n\n"
        "def widened(x):\n    return x if x.dtype.kind in 'iu' or x.itemsize == 8 else x.astype('f4')\n\n"
        f"def kernel(dtype, {', '.join(args)}):\n"
        "    T = lambda values: widened(DTYPES[dtype].cast(values))\n"
        f"    {', '.join(inputs)}, = map(widened, [{', '.join(inputs)}])\n"
        f"    with np.errstate(all='ignore'):\n        {kernel}\n\n{extra}\n"
    )
    op = {"name": "own", "sizes": sizes, "inputs": inputs, "outputs": outputs}
    op[keys.pop("role", "reference")] = f"{name}.py:reference"
    content = {"op": op | keys, "dtypes": ["fp32", "bf16", "fp16", "fp64", "int32", "int64"], "arch": "host"}
    content |= {"workspace": workspace, "params": params or {}}
    content["steps"] = [{"call": f"{name}.py:kernel", "args": ", ".join(["T", *args])}]
    Path(f"{name}.yaml").write_text(yaml.safe_dump(content, sort_keys=False).replace("HERE", f"{name}.py"))
    return f"kernel={name}.yaml"


def judged(lab, words):
    """The status, or for a trial that passed with a flag about its check, that flag's name."""
    outcome = lab.one(words, timing="warmup=0 iterations=1")
    names = [flag.partition(":")[0] for flag in outcome.flags]
    assert outcome.status in ("ok", "wrong"), outcome.reason
    return next((name for name in ("weakly checked", "rounds early") if name in names), outcome.status)
