"""Builds the built-in kernels with the nvcc on PATH, and prints every fault: built_ins.py COMPILER ARCH [KERNEL...]

It is a script because a process keeps the first nvcc that it finds.
"""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

from support import ROOT, plan

from pipeline.compilers import nvcc
from pipeline.compilers.build import build
from pipeline.compilers.cubin import Cubin
from pipeline.devices.architectures import nominal_target
from pipeline.errors import CompileError, Skip
from pipeline.system.processes import CORES

ALL = sorted(path.stem for path in (ROOT / "conf" / "kernel").glob("*.yaml"))


def fault(unit):
    try:
        cubin = Cubin(build(unit))
    except (CompileError, Skip) as error:
        return f"{unit.code.symbol}: {error}"
    if cubin.resources["spill_bytes"] or re.search("warning|Performance Loss", cubin.log):
        return f"{unit.code.symbol}: {cubin.log}"
    return "" if len(cubin.offsets) == len(unit.signature) else f"{unit.code.symbol}: the offsets are {cubin.offsets}"


def units(compiler, arch, kernels):
    """Each kernel in its first dtype, at the first of the sizes that it takes."""
    for kernel in kernels:
        sizes = "4096" if kernel.endswith("gemm") else "2048x50257,65536x1000"
        plans = (
            trial.plan for trial in plan(f"kernel={kernel} size={sizes} compiler={compiler}", nominal_target(arch))
        )
        yield from next((each.units for each in plans if not each.skip), [])


def main(compiler, arch, *kernels):
    distinct = set(units(compiler, arch, kernels or ALL))
    with ThreadPoolExecutor(CORES) as threads:
        faults = list(filter(None, threads.map(fault, distinct)))
    print(*faults, f"{len(distinct)} kernels built with the toolkit {nvcc.version()}", sep="\n")
    return bool(faults or not distinct)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
