"""Written by `python -m benchmarks.refit`, from benchmarks/timings/auto.csv."""

from auto_costs import Constants

FITTED = {
    "limb_gemm": Constants(
        start=197,
        loop=0.711,
        writing=0.29,
        step=1410,
        passes=1.02,
    ),
    "modular_gemm": Constants(
        start=200,
        loop=0.551,
        writing=0.154,
        step=1900,
        passes=0.604,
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
        start=194,
        loop=1.13,
        writing=0.723,
        step=1160,
        passes=0.382,
    ),
    "wgmma_gemm": Constants(
        start=50.5,
        loop=0.804,
        writing=0.434,
        step=1920,
        passes=0.59,
    ),
}
