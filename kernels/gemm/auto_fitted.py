"""Written by `python -m benchmarks.refit`, from benchmarks/timings/auto.csv."""

from auto_costs import Constants

FITTED = {
    "limb_gemm": Constants(
        start=199,
        loop=0.707,
        writing=0.446,
        step=1830,
        passes=1.04,
    ),
    "modular_gemm": Constants(
        start=200,
        loop=0.851,
        writing=0.198,
        step=2170,
        passes=0.456,
    ),
    "multistage bf16": Constants(
        start=593,
        loop=0.928,
        writing=0.4,
        step=2000,
        passes=0.37,
    ),
    "multistage fp32": Constants(
        start=239,
        loop=0.984,
        writing=0.4,
        step=2000,
        passes=0.37,
    ),
    "multistage fp64": Constants(
        start=200,
        loop=1.09,
        writing=0.4,
        step=2000,
        passes=0.37,
    ),
    "multistage int32": Constants(
        start=701,
        loop=0.822,
        writing=0.4,
        step=2000,
        passes=0.37,
    ),
    "multistage tf32": Constants(
        start=405,
        loop=0.961,
        writing=0.4,
        step=2000,
        passes=0.37,
    ),
    "split_gemm": Constants(
        start=198,
        loop=1.03,
        writing=0.753,
        step=1590,
        passes=0.399,
    ),
    "wgmma_gemm": Constants(
        start=247,
        loop=0.926,
        writing=0.496,
        step=1980,
        passes=0.548,
    ),
}
