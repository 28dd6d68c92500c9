"""Compiles CUDA source with the host's C++ compiler, against the headers in this folder."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pipeline.code.snapshot import headers_in, write_files
from pipeline.compilers.stub import ENTRY
from pipeline.errors import CompileError, Skip, UsageError
from pipeline.schema.plan import TranslationUnit, identity
from pipeline.system.cache import cached
from pipeline.system.processes import COMPILER_LIMITS

_HEADERS = Path(__file__).parent
_FLAGS = ("-std=c++17", "-O2", "-shared", "-fPIC", "-w", "-fno-strict-aliasing", "-fwrapv", "-U_FORTIFY_SOURCE")
_GPU_ONLY = re.compile(
    r"#\s*include\s*[<\"](mma\.h|cooperative_groups\S*|cuda_(?:fp8|pipeline)\.h|(?:cub|cuda)/\S*)[>\"]"
)
_DYNAMIC_SHARED = re.compile(r"\bextern\s+((?:[^;{}\n]*\s)?__shared__\s[^;{}]*?)(\w+)\s*\[\s*\]\s*;")
_PTX = re.compile(r"\b(?:asm|__asm__)\b(?:\s+(?:volatile|__volatile__))?\s*\(")


@cache
def find_compiler() -> str:
    for name in filter(None, (os.environ.get("CXX"), "g++", "clang++", "c++")):
        if path := shutil.which(name):
            return path
    raise UsageError("the CPU device needs a C++ compiler, and none was found. Install g++, or set CXX.")


@cache
def compiler_version() -> str:
    answer = subprocess.run([find_compiler(), "--version"], capture_output=True, text=True, check=False)
    return answer.stdout.partition("\n")[0]


def _translate(source: str) -> str:
    """Rewrites the two constructs that no macro can, and keeps every line where it was."""

    def point_at_shared(declaration: re.Match[str]) -> str:
        element = re.sub(r"__shared__|(?:__align__|alignas)\([^;]*?\)+", "", declaration[1])
        return f"{element}* const {declaration[2]} = ({element}*)emulation::dynamic_shared;"

    return _DYNAMIC_SHARED.sub(point_at_shared, _PTX.sub("EMULATED_PTX(", source))


def _include_dirs(unit: TranslationUnit, folder: Path) -> Iterator[Path]:
    yield _HEADERS
    for headers in unit.include_dirs:
        files = {name: _translate(text.decode("latin-1")).encode("latin-1") for name, text in headers.files.items()}
        if files != headers.files:
            write_files(folder / headers.digest, files)
            yield folder / headers.digest
        yield headers.locate()


def build(unit: TranslationUnit) -> Path:
    def fill(folder: Path) -> None:
        if header := _GPU_ONLY.search(unit.source):
            raise Skip(f"uses <{header[1]}>, which the CPU device does not emulate")
        (folder / "unit.cpp").write_text(f"{_translate(unit.source)}\nEMULATED_ENTRY({ENTRY})\n", encoding="utf-8")
        includes = [f"-I{path}" for path in _include_dirs(unit, folder)]
        own = [flag for flag in unit.flags if flag.startswith(("-D", "-U", "-std="))]
        command = ["/bin/sh", "-c", f'{COMPILER_LIMITS} "$@"', "sh", find_compiler()]
        command += [*_FLAGS, *includes, *own, "-include", "cuda_runtime.h", "unit.cpp"]
        # Unique symbols would keep a library, and its static variables, loaded from one trial to the next.
        command += ["-fvisibility=hidden", "-Wl,--no-undefined", "-o", "kernel.so"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode and "emulation_has_no_ptx" in done.stderr:
            raise Skip("uses PTX, which the CPU device does not run")
        if done.returncode:
            raise CompileError(done.stderr)
        (folder / "compile.log").write_text(f"{compiler_version()}\n{done.stderr}", encoding="utf-8")

    return cached(identity(unit, compiler_version(), headers_in(_HEADERS).digest), fill)
