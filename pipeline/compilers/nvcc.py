"""Compiles for a GPU, with no context: through PyCUDA for a run, or by calling nvcc where PyCUDA may be absent."""

import io
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection

from pipeline.code.files import read_text
from pipeline.compilers.stub import ENTRY
from pipeline.errors import CompileError, UsageError
from pipeline.schema.plan import TranslationUnit, identity
from pipeline.system.cache import cached
from pipeline.system.processes import COMPILER_LIMITS


def find_tool(name: str) -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    return shutil.which(name) or shutil.which(name, path=toolkit)


@cache
def find_nvcc() -> str:
    if not (nvcc := find_tool("nvcc")):
        raise UsageError("nvcc was not found. Install the CUDA toolkit, and put its bin folder on PATH.")
    return nvcc


@cache
def nvcc_version() -> str:
    answer = subprocess.run([find_nvcc(), "--version"], capture_output=True, text=True, check=False)
    if not (version := re.search(r"V(\d[\d.]+)", answer.stdout)):
        raise UsageError(f"{find_nvcc()} does not run: {answer.stderr.strip()}. Reinstall the CUDA toolkit.")
    return version[1]


@dataclass(frozen=True)
class Cubin:
    image: bytes
    log: str

    @property
    def entry(self) -> str:
        """The kernel's mangled name: the symbol that the stub's pointer is relocated to."""
        elf = ELFFile(io.BytesIO(self.image))
        for section in elf.iter_sections():
            if isinstance(section, RelocationSection) and section.name.endswith(".nv.global.init"):
                symbols: Any = elf.get_section(section["sh_link"])
                offset = symbols.get_symbol_by_name(ENTRY)[0]["st_value"]
                for relocation in section.iter_relocations():
                    if relocation["r_offset"] == offset:
                        return str(symbols.get_symbol(relocation["r_info_sym"]).name)
        raise CompileError("error: the launch names something that is not a __global__ function")

    def resources(self, entry: str) -> dict[str, float]:
        """From ptxas's report."""
        if f"entry function '{entry}'" not in self.log:
            raise CompileError(f"error: {entry} is not a __global__ function")
        report = self.log.partition(f"entry function '{entry}'")[2].partition("Compiling entry function")[0]
        patterns = {"registers": "registers", "spill_bytes": "bytes spill stores", "shared_bytes": "bytes smem"}
        found = {name: re.search(rf"(\d+) {words}", report) for name, words in patterns.items()}
        return {name: int(match[1]) if match else 0 for name, match in found.items()}


@cache
def _logging_nvcc() -> str:
    """nvcc, with its output kept beside the source. PyCUDA would give ptxas's report only as a Python warning."""
    script = f"""#!/bin/sh
for word; do
  case $word in --pre-include=*/unit.cu) unit=${{word#*=}}; exec >"${{unit%/*}}/compile.log" 2>&1;; esac
done
{COMPILER_LIMITS} {shlex.quote(find_nvcc())} "$@"
"""

    def fill(folder: Path) -> None:
        (folder / "nvcc").write_text(script)
        (folder / "nvcc").chmod(0o755)

    return str(cached(identity(script), fill) / "nvcc")


def _options(unit: TranslationUnit, folder: Path) -> list[str]:
    includes = [f"-I{headers.locate()}" for headers in unit.include_dirs]
    return ["-std=c++17", "-Xptxas=-v", *includes, *unit.flags, f"--pre-include={folder / 'unit.cu'}"]


def source_module_arguments(unit: TranslationUnit, folder: Path) -> dict[str, Any]:
    """The source holds no `#include`, or PyCUDA would run the preprocessor on every hit in its cache."""
    return {
        "source": f"// {folder.name}\n",
        "nvcc": _logging_nvcc(),
        "options": _options(unit, folder),
        "no_extern_c": True,
        "arch": unit.arch,
        "cache_dir": str(folder),
    }


def build(unit: TranslationUnit) -> Path:
    """Fills the cache that `SourceModule` reads."""
    from pycuda import compiler, driver

    def fill(folder: Path) -> None:
        (folder / "unit.cu").write_text(unit.source, encoding="utf-8")
        try:
            (folder / "kernel.cubin").write_bytes(compiler.compile(**source_module_arguments(unit, folder)))
        except driver.CompileError:
            raise CompileError(read_text(folder / "compile.log")) from None

    return cached(identity(unit, nvcc_version()), fill)


def build_without_pycuda(unit: TranslationUnit) -> Path:
    def fill(folder: Path) -> None:
        (folder / "unit.cu").write_text(unit.source, encoding="utf-8")
        (folder / "kernel.cu").touch()
        command = [_logging_nvcc(), "--cubin", *_options(unit, folder), "-arch", unit.arch, "kernel.cu"]
        if subprocess.run(command, cwd=folder, check=False).returncode:
            raise CompileError(read_text(folder / "compile.log"))

    return cached(identity(unit, nvcc_version(), "direct"), fill)


def read_cubin(folder: Path) -> Cubin:
    return Cubin((folder / "kernel.cubin").read_bytes(), read_text(folder / "compile.log"))
