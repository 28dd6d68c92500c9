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


def peak_tflops(target: Target, plan: Plan) -> float:
    """0 if unknown."""
    unit, cost = plan.peak
    per_clock = dict(zip(_TYPES, _PER_CLOCK.get(target.capability, ()), strict=False)).get(unit, 0)
    return per_clock * target.sms * target.clock_mhz / 1e6 / cost


def floors_ms(target: Target, plan: Plan) -> dict[str, float]:
    """The least time that memory and arithmetic each need. Empty where one of them is unknown."""
    problem, peak = plan.problem, peak_tflops(target, plan)
    if not target.peak_gbps or (problem.flops and not peak):
        return {}
    memory = problem.bytes / target.peak_gbps / 1e6
    return {"memory": memory, "compute": problem.flops / peak / 1e9 if problem.flops else 0}
