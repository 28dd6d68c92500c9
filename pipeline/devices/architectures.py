"""A typical card of each architecture, to plan for where there is none to ask."""

import re

from pipeline.errors import unknown
from pipeline.schema.plan import Target

# Its name, its SMs, and the KiB of shared memory that a block may have.
_CARDS = {
    "sm_75": ("T4", 40, 64),
    "sm_80": ("A100", 108, 163),
    "sm_86": ("A10", 72, 99),
    "sm_87": ("Orin", 16, 163),
    "sm_89": ("L40S", 142, 99),
    "sm_90": ("H100", 132, 227),
    "sm_100": ("B200", 148, 227),
    "sm_103": ("B300", 148, 227),
    "sm_110": ("Thor", 20, 227),
    "sm_120": ("RTX 5090", 170, 99),
    "sm_121": ("GB10", 48, 99),
}


def nominal_target(arch: str) -> Target:
    name = re.sub(r"^(?:sm_?)?(\d+)\.?(\d)[af]?$", r"sm_\1\2", arch.lower())
    if name not in _CARDS:
        raise unknown("architecture", arch, _CARDS)
    card, sms, shared_kib = _CARDS[name]
    return Target(card, int(name.removeprefix("sm_")), sms, shared_kib * 1024)
