"""Reads the output of Nsight Compute and of compute-sanitizer, and says in a few lines what it means."""

import csv
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from pipeline.system.logs import LEFT_OUT

_COUNTERS = {
    "ncu_time_ns": "gpu__time_duration.sum",
    "ncu_compute_pct": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "ncu_dram_pct": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "ncu_l2_pct": "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "ncu_l1_pct": "l1tex__throughput.avg.pct_of_peak_sustained_elapsed",
    "ncu_l2_hit_pct": "lts__t_sector_hit_rate.pct",
    "ncu_occupancy_pct": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "ncu_waves": "launch__waves_per_multiprocessor",
    "ncu_bank_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "ncu_shared_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
}
_UNITS = {
    "ncu_dram_pct": "DRAM bandwidth",
    "ncu_l2_pct": "L2 bandwidth",
    "ncu_l1_pct": "L1 and shared memory bandwidth",
    "ncu_compute_pct": "the SMs' pipelines",
}
_STALLS = {
    "long_scoreboard": "loads from global memory",
    "short_scoreboard": "shared memory or special functions",
    "mio_throttle": "room in the shared memory queue",
    "lg_throttle": "room in the global memory queue",
    "barrier": "barriers",
    "math_pipe_throttle": "a busy arithmetic pipeline",
    "gmma": "the tensor cores",
    "wait": "their own last instruction",
    "not_selected": "their turn to issue",
}
_BUSY_PCT = 60  # below this everywhere, Nsight Compute's own rules call a kernel latency-bound
_STREAMING_REUSE = 1.5  # a stream's is a little above 1, since its last stores are still in L2 when it ends
_FINDING = re.compile(r"(\w+: )?(Invalid|Race|Barrier|Potential|Trace|Illegal|Warp|Mis|Out)")
_NO_FINDING = re.compile(r"COMPUTE-SANITIZER|SUMMARY|Error:|Warning:|Target application")
_CODE_ADDRESS = re.compile(r"at (\S.*?\+)?0x\w+ in (\S*/)?")


class ToolFailed(Exception):
    """The message follows the tool's name."""


def why_it_failed(log: str) -> ToolFailed:
    if "ERR_NVGPUCTRPERM" in log:
        return ToolFailed(
            "may not read this GPU's counters. Run it as root, or have the driver loaded with "
            "NVreg_RestrictProfilingToAdminUsers=0; in a container, add the SYS_ADMIN capability."
        )
    lines = [line.strip("= ") for line in log.splitlines() if line.strip("= ") and "SUMMARY" not in line]
    complaints = [line for line in lines if re.search(r"(?i)error|warning|fault", line)]
    return ToolFailed(f"gave no result: {(complaints or lines or ['it said nothing'])[0][:300]}")


def read_profile(table: str) -> tuple[dict[str, float], str]:
    """The main counters of the longest launch, and what they say."""
    launches = []
    for row in csv.DictReader(line for line in table.splitlines() if line.startswith('"')):
        numbers = {}
        for name, cell in row.items():
            with suppress(ValueError):
                numbers[name] = float(cell.replace(",", ""))
        if _COUNTERS["ncu_time_ns"] in numbers:
            launches.append((numbers[_COUNTERS["ncu_time_ns"]], row["Kernel Name"], numbers))
    if not launches:
        raise why_it_failed(table)
    time, name, numbers = max(launches, key=lambda launch: launch[0])
    counters = {}
    for short, metric in _COUNTERS.items():
        # Some versions of ncu count a unit's throughput only over the cycles in which it was active.
        if known := [each for each in (metric, metric.replace("_elapsed", "_active")) if each in numbers]:
            counters[short] = numbers[known[0]]
    share = f", {time / sum(launch[0] for launch in launches):.0%} of {len(launches)} launches" * (len(launches) > 1)
    opening = f"{re.sub(r'^void |[<(].*', '', name)} takes {time / 1e3:.1f} µs{share}."
    return counters, "\n".join([opening, *_diagnose(counters, numbers)])


def _l2_reuse(numbers: Mapping[str, float]) -> float:
    """The sectors that the SMs move for each that DRAM moves. NaN if ncu does not say."""
    from_dram = numbers.get("dram__sectors_read.sum", math.nan) + numbers.get("dram__sectors_write.sum", math.nan)
    return numbers.get("lts__t_sectors_srcunit_tex.sum", math.nan) / max(from_dram, 1)


def _diagnose(counters: Mapping[str, float], numbers: Mapping[str, float]) -> Iterator[str]:
    shares = {key: counters[key] for key in _UNITS if key in counters}
    # DRAM's traffic passes through L2, so a stream loads both, and the card decides which reads higher.
    is_streaming = shares.get("ncu_dram_pct", 0) >= _BUSY_PCT and _l2_reuse(numbers) < _STREAMING_REUSE
    passing_pct = shares.pop("ncu_l2_pct", 0) if is_streaming else 0
    loads = sorted(((share, _UNITS[key]) for key, share in shares.items()), reverse=True)
    missing = [unit for key, unit in _UNITS.items() if key not in counters]
    peak = loads[0][0] if loads else 0
    if peak >= _BUSY_PCT:
        runner_up = f"; next comes {loads[1][1]}, at {loads[1][0]:.0f}%" if loads[1:] else ""
        yield f"It is limited by {loads[0][1]}, at {peak:.0f}% of the peak{runner_up}."
    elif not missing:
        yield f"It is limited by latency: the busiest unit is {loads[0][1]}, at only {peak:.0f}% of the peak."
    elif loads:
        yield f"The busiest unit that was measured is {loads[0][1]}, at {peak:.0f}% of the peak."
    if passing_pct >= _BUSY_PCT:
        yield f"L2 is at {passing_pct:.0f}%, but only passes DRAM's traffic on."
    if missing:
        yield f"ncu has no counter on this GPU for {' or '.join(missing)}, so the limit may lie there."
    pattern = re.compile(r"smsp__average_warps_issue_stalled_(?!selected)(\w+)_per_issue_active\.ratio")
    stalls = {found[1]: value for metric, value in numbers.items() if (found := pattern.fullmatch(metric)) and value}
    if stalls:
        worst = max(stalls, key=stalls.__getitem__)
        share = stalls[worst] / sum(stalls.values())
        yield f"Warps wait most for {_STALLS.get(worst, worst)}: {share:.0%} of their stalls."
    if peak < _BUSY_PCT and counters.get("ncu_waves", 1) < 1:
        yield f"The grid fills only {counters['ncu_waves']:.2f} of a wave. Launch more blocks."
    elif peak < _BUSY_PCT and counters.get("ncu_occupancy_pct", 100) < 50:
        yield f"Occupancy is {counters['ncu_occupancy_pct']:.0f}%. More warps on each SM would hide more latency."
    conflicts = counters.get("ncu_bank_conflicts", 0) / max(counters.get("ncu_shared_wavefronts", 0), 1)
    if conflicts > 0.2:
        yield f"Bank conflicts are {conflicts:.0%} of its shared memory traffic. Pad or swizzle the tiles."


def read_sanitizer(log: str) -> tuple[int, str]:
    """The number of errors, and the first finding with its place."""
    lines = [line.removeprefix("=========").strip() for line in log.splitlines() if line.startswith("=========")]
    summary = re.search(r"SUMMARY: .*?(\d+) errors?", log)
    start = next((at for at, line in enumerate(lines) if _FINDING.match(line)), None)
    if summary and int(summary[1]) and start is None and LEFT_OUT in log:
        return int(summary[1]), "the kernel printed so much that the finding was left out of the log; let it print less"
    if summary and int(summary[1]) and start is None:  # a kind that is not listed, such as a stack overflow
        start = next((at for at, line in enumerate(lines) if line and not _NO_FINDING.search(line)), None)
    if not summary or (start is None and (int(summary[1]) or "Traceback" in log or "Error:" in log)):
        raise why_it_failed(log)
    if start is None:
        return 0, ""
    details = [line for line in lines[start + 1 : start + 4] if re.match(r"at |and |by |Access|Address", line)]
    return int(summary[1]), _CODE_ADDRESS.sub("at ", " ".join([lines[start], *details]))[:400]
