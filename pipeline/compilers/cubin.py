"""Reads a cubin and ptxas's report: which kernel the YAML named, where its parameters lie, and what it uses."""

import io
import re
import struct
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection

from pipeline.compilers.compiler import Binary
from pipeline.compilers.stub import ENTRY
from pipeline.errors import CompileError

Resources = dict[str, float]
_NO_KERNEL = "error: `launch` names something that is not a __global__ function. For a host function, use `launcher`."
_SIZED, _PARAMETER = 4, 0x17  # a record's format, and its attribute


class Cubin:
    def __init__(self, binary: Binary) -> None:
        self.image, self.log = binary.path.read_bytes(), binary.log
        self._elf: Any = ELFFile(io.BytesIO(self.image))

    @cached_property
    def entry(self) -> str:
        """The kernel's mangled name: the symbol that the stub's pointer is relocated to."""
        symbols = self._elf.get_section_by_name(".symtab")  # ptxas 12.0 to 12.2 link relocations to another section
        for section in self._elf.iter_sections():
            if isinstance(section, RelocationSection) and section.name.endswith(".nv.global.init"):
                offset = symbols.get_symbol_by_name(ENTRY)[0]["st_value"]
                for relocation in section.iter_relocations():
                    name = str(symbols.get_symbol(relocation["r_info_sym"]).name)
                    if relocation["r_offset"] == offset and name in reported(self.log):
                        return name
        raise CompileError(_NO_KERNEL)

    @property
    def resources(self) -> Resources:
        return reported(self.log)[self.entry]

    @property
    def offsets(self) -> list[int]:
        """Where each parameter lies. That depends on the compiler, and drivers before R550 cannot say."""
        records, position, offsets = self._elf.get_section_by_name(f".nv.info.{self.entry}").data(), 0, {}
        while position < len(records):
            form, attribute, size = struct.unpack_from("<BBH", records, position)
            if (form, attribute) == (_SIZED, _PARAMETER):
                _, ordinal, offset = struct.unpack_from("<IHH", records, position + 4)
                offsets[ordinal] = offset
            position += 4 + (size if form == _SIZED else 0)
        return [offsets[ordinal] for ordinal in range(len(offsets))]


def reported(log: str) -> dict[str, Resources]:
    """What ptxas says of each kernel, by its mangled name."""
    words = {"registers": "registers", "spill_bytes": "bytes spill stores", "shared_bytes": "bytes smem"}
    kernels: dict[str, Resources] = {}
    for report in log.split("Compiling entry function '")[1:]:
        found = {name: re.search(rf"(\d+) {unit}", report) for name, unit in words.items()}
        kernels[report.partition("'")[0]] = {name: int(match[1]) if match else 0 for name, match in found.items()}
    return kernels


def performance_flags(logs: Iterable[str]) -> list[str]:
    """A flag for each thing that ptxas says will cost speed, such as wgmma instructions that it had to serialise."""
    notes = (note for log in logs for note in re.findall(r"Potential Performance Loss: (.+)", log))
    causes = (re.sub(r" in (the )?function '.*", "", note).rstrip(". ") for note in notes)
    return [f"compiler's note: {cause}" for cause in dict.fromkeys(causes)]


def combined(steps: Iterable[Resources]) -> Resources:
    """The kernel with the most registers stands for them all, but any spill counts."""
    known = [resources for resources in steps if resources]
    if not known:
        return {}
    largest = max(known, key=lambda resources: resources["registers"])
    return largest | {"spill_bytes": sum(resources["spill_bytes"] for resources in known)}


def launcher_resources(log: str, launched: Collection[str] = ()) -> Resources:
    """Of the kernels that a launcher was seen to launch, or else of all in its file."""
    kernels = reported(log)
    return combined(kernels[name] for name in (kernels.keys() & launched or kernels))
