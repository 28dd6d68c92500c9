"""Written by `python -m benchmarks.refit`, from benchmarks/timings/auto.csv."""

from auto_costs import Constants

FITTED = {
    "limb_gemm": Constants(
        start=198,
        loop=0.658,
        writing=0.391,
        step=1530,
        passes=1.04,
    ),
    "modular_gemm": Constants(
        start=200,
        loop=0.649,
        writing=0.162,
        step=1900,
        passes=0.553,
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
        loop=1.09,
        writing=0.738,
        step=1220,
        passes=0.38,
    ),
    "wgmma_gemm": Constants(
        start=47.8,
        loop=0.819,
        writing=0.454,
        step=1910,
        passes=0.579,
    ),
}
