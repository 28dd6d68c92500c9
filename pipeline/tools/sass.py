"""A trial's machine code, by NVIDIA's disassembler."""

import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import unified_diff

from pipeline.compilers.build import build
from pipeline.compilers.cubin import Cubin
from pipeline.compilers.nvcc import find_tool
from pipeline.errors import UsageError
from pipeline.schema.plan import Plan

_INSTRUCTION = re.compile(r"^\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", re.MULTILINE)
_BRANCH = re.compile(r"(\b(?:BRA|BSSY|CALL|JMP|WARPSYNC|PBK|SSY)\b.*?)\b0x([0-9a-f]+)$")
_REGISTER = re.compile(r"\b(U?[RP])\d+\b")


@dataclass(frozen=True)
class MachineCode:
    """One kernel's instructions, with labels in place of addresses."""

    name: str
    lines: list[str]

    @property
    def opcodes(self) -> Counter[str]:
        return Counter(re.findall(r"^ +(?:@\S+ +)?([\w.]+)", "\n".join(self.lines), re.MULTILINE))


def _run(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode and "does not contain device code" not in done.stderr:
        raise UsageError(f"{command[0]} failed: {done.stderr.strip()}. Install it and nvdisasm from nvcc's toolkit.")
    return done.stdout


def _labelled(listing: str) -> list[str]:
    instructions = [(int(address, 16), " ".join(text.split())) for address, text in _INSTRUCTION.findall(listing)]
    while instructions and instructions[-1][1] == "NOP":  # padding
        instructions.pop()
    targets = sorted({int(found[2], 16) for _, text in instructions if (found := _BRANCH.search(text))})
    labels = {address: f".L{number}" for number, address in enumerate(targets)}
    lines = []
    for address, text in instructions:
        lines += [f"{labels[address]}:"] if address in labels else []
        lines.append("    " + _BRANCH.sub(lambda found: found[1] + labels[int(found[2], 16)], text))
    return lines


def read_listing(listing: str) -> dict[str, list[str]]:
    """The lines of each function that cuobjdump printed, by its mangled name."""
    parts = re.split(r"^\s*Function : (\S+)$", listing, flags=re.MULTILINE)
    return {name: _labelled(text) for name, text in zip(parts[1::2], parts[2::2], strict=True)}


def machine_code(plan: Plan) -> Iterator[MachineCode]:
    """Of a `launch`, its kernel. Of a `launcher`, all the kernels in its library."""
    cuobjdump = find_tool("cuobjdump")
    if not cuobjdump:
        raise UsageError("cuobjdump was not found. It comes with the CUDA toolkit; put it and nvdisasm on PATH.")
    for unit in plan.units:
        binary = build(unit)
        functions = read_listing(_run([cuobjdump, "--dump-sass", str(binary.path)]))
        names = list(functions) if unit.is_launcher else [Cubin(binary).entry]
        readable = _run(["c++filt", *names]).splitlines() if names and shutil.which("c++filt") else names
        yield from (MachineCode(shown, functions[name]) for name, shown in zip(names, readable, strict=True))


def difference(old: list[MachineCode], new: list[MachineCode], with_registers: bool) -> list[str]:
    """The hunks of a unified diff. One more instruction renumbers most registers, so their numbers are left out."""

    def lines(kernels: list[MachineCode]) -> list[str]:
        every = [line for kernel in kernels for line in (*kernel.lines, "")]
        return (
            every if with_registers else [re.sub(r"\.reuse|(?<=\.L)\d+", "", _REGISTER.sub(r"\1", it)) for it in every]
        )

    return list(unified_diff(lines(old), lines(new), lineterm=""))[2:]
