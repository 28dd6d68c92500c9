"""The fastest that a GPU could do a problem."""

from pipeline.schema.plan import Plan, Target

# Dense operations per SM and clock, on the fastest unit that works in the type. From NVIDIA's architecture
# white papers; where cards of one capability differ, the faster card's figure.
_TYPES = ("fp64", "fp32", "int32", "tf32", "fp16", "bf16", "int8", "fp8")
_PER_CLOCK = {
    70: (64, 128, 128, 0, 1024, 0, 512, 0),
    75: (4, 128, 128, 0, 1024, 0, 2048, 0),
    80: (128, 128, 128, 1024, 2048, 2048, 4096, 0),
    86: (4, 256, 128, 512, 1024, 1024, 2048, 0),
    89: (4, 256, 128, 512, 1024, 1024, 2048, 2048),
    90: (256, 256, 128, 2048, 4096, 4096, 8192, 8192),
}
_HALVED_ON_GEFORCE = ("tf32", "fp16", "bf16", "fp8")  # with sums in fp32; sums in fp16 reach the full figure
_SURE = 1.2  # a card may boost beyond the clock that its driver states


def _unit_tflops(target: Target, unit: str) -> float:
    per_clock = dict(zip(_TYPES, _PER_CLOCK.get(target.capability, ()), strict=False)).get(unit, 0)
    return per_clock * target.sms * target.clock_mhz / 1e6


def peak_tflops(target: Target, plan: Plan) -> float:
    """The peak of the arithmetic that the kernel says it uses, or 0 if that is unknown."""
    unit, cost = plan.peak
    is_halved = "GeForce" in target.name and unit in _HALVED_ON_GEFORCE
    return _unit_tflops(target, unit) / cost / (2 if is_halved else 1)


def floors_ms(target: Target, plan: Plan) -> dict[str, float]:
    """The least time that memory and arithmetic each need. Empty where one of them is unknown."""
    problem, peak = plan.problem, peak_tflops(target, plan)
    if not target.peak_gbps or (problem.flops and not peak):
        return {}
    memory = problem.bytes / target.peak_gbps / 1e6
    return {"memory": memory, "compute": problem.flops / peak / 1e9 if problem.flops else 0}


def limit_flags(target: Target, plan: Plan, time_ms: float, is_cold: bool) -> list[str]:
    """`above the limit` keeps a result from winning, so it is said only where no honest kernel could be so fast.

    A kernel may work in a narrower type than its own, leave some of an array unread, and end with writes in the cache.
    """
    problem, flags = plan.problem, []
    tflops, gbps = (problem.flops or 0) / time_ms / 1e9, problem.bytes / time_ms / 1e6
    fastest = _unit_tflops(target, "int8" if problem.dtype.size == 1 else "fp16")
    if 0 < _SURE * fastest < tflops:
        flags.append(f"above the limit: arithmetic peaks at {fastest:.0f} TFLOP/s")
    elif 0 < peak_tflops(target, plan) < tflops:
        flags.append(
            f"faster than expected: {plan.peak[0]} arithmetic peaks at {peak_tflops(target, plan):.0f} TFLOP/s"
        )
    beyond_cache = (problem.bytes - target.l2_bytes * (1 if is_cold else 2)) / time_ms / 1e6
    if problem.states_bytes and 0 < _SURE * target.peak_gbps < beyond_cache:
        flags.append(f"above the limit: memory peaks at {target.peak_gbps:.0f} GB/s")
    elif is_cold and 0 < target.peak_gbps < gbps:
        remedy = "" if problem.states_bytes else ". If it moves only part of its arrays, state `bytes`"
        flags.append(f"faster than expected: memory peaks at {target.peak_gbps:.0f} GB/s{remedy}")
    return flags
