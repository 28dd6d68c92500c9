"""Written by `python -m benchmarks.refit`, from benchmarks/timings/auto.csv."""

from auto_costs import Constants

FITTED = {
    "limb_gemm": Constants(
        start=198,
        loop=0.672,
        writing=0.366,
        step=1530,
        passes=1.03,
    ),
    "modular_gemm": Constants(
        start=200,
        loop=0.816,
        writing=0.178,
        step=1880,
        passes=0.5,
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
        start=195,
        loop=1.1,
        writing=0.728,
        step=1210,
        passes=0.394,
    ),
    "wgmma_gemm": Constants(
        start=74.3,
        loop=0.814,
        writing=0.484,
        step=2030,
        passes=0.591,
    ),
}
