"""Compiles CUDA source with the host's C++ compiler, against the headers in this folder."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from pipeline.compilers.compiler import DEPENDENCIES, OUTPUT, SOURCE, SearchPath, run_compiler, standard_folders
from pipeline.compilers.stub import ENTRY
from pipeline.errors import CompileError, Skip, UsageError
from pipeline.schema.plan import TranslationUnit
from pipeline.system.cache import digest_of

_HEADERS = Path(__file__).parent
_FLAGS = ("-std=c++17", "-O2", "-fPIC", "-w", "-fno-strict-aliasing", "-fwrapv", "-U_FORTIFY_SOURCE")
_GPU_ONLY = re.compile(r"(mma\.h|cooperative_groups\S*|cuda_(?:fp8|pipeline)\.h|(?:cub|cuda)/\S*): No such file")
_DYNAMIC_SHARED = re.compile(r"\bextern\s+((?:[^;{}\n]*\s)?__shared__\s[^;{}]*?)(\w+)\s*\[\s*\]\s*;")
_PTX = re.compile(r"\b(?:asm|__asm__)\b(?:\s+(?:volatile|__volatile__))?\s*(\((?:\"(?:\\.|[^\"\\])*\"|[^\";])*\))\s*;")
_LINE_MARKER = re.compile(r'^(# \d+ "(?:\\.|[^"\\])*".*\n)', re.MULTILINE)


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


@cache
def version() -> str:
    own = b"".join(path.read_bytes() for path in sorted(_HEADERS.glob("*.*")))
    return f"{compiler_version()} {digest_of(own)}"


def own_folders() -> tuple[str, ...]:
    return (str(_HEADERS), *standard_folders(find_compiler()))


def _translated(source: str) -> str:
    """Rewrites the two constructs that no macro can, and keeps every line where it was."""

    def point_at_shared(declaration: re.Match[str]) -> str:
        element = re.sub(r"__shared__|__attribute__\(\(.*\)\)|alignas\([^;]*?\)+", "", declaration[1])
        return f"{element}* const {declaration[2]} = ({element}*)emulation::dynamic_shared;"

    source = _PTX.sub(lambda statement: "emulation_has_no_ptx();" + "\n" * statement[0].count("\n"), source)
    return re.sub(r"\b__shared__\b", "static", _DYNAMIC_SHARED.sub(point_at_shared, source))


def _translate_users_files(preprocessed: Path) -> None:
    own = tuple(f'"{folder}/' for folder in own_folders())
    parts = _LINE_MARKER.split(preprocessed.read_text(encoding="latin-1"))
    for index in range(1, len(parts), 2):
        if not parts[index].split(" ", 2)[2].startswith(own):
            parts[index + 1] = _translated(parts[index + 1])
    preprocessed.write_text("".join(parts), encoding="latin-1")


def compile_unit(unit: TranslationUnit, search: SearchPath, folder: Path) -> None:
    if unit.is_launcher:
        raise Skip("is a launcher, which the CPU device does not run")
    with (folder / SOURCE).open("a") as source:
        source.write(f"EMULATED_ENTRY({ENTRY})\n")
    compiler = [find_compiler(), *_FLAGS, *(flag for flag in unit.flags if flag.startswith(("-D", "-U", "-std=")))]
    includes = [*(f"-iquote{name}" for name in search.quoted), *(f"-I{name}" for name in (_HEADERS, *search.angled))]
    preprocess = [*includes, "-include", "cuda_runtime.h", "-E", "-MD", "-MF", DEPENDENCIES, "-xc++", SOURCE]
    # Unique symbols would keep a library, and its static variables, loaded from one trial to the next.
    link = ["-shared", "-fvisibility=hidden", "-Wl,--no-undefined", "unit.ii"]
    try:
        run_compiler([*compiler, *preprocess, "-o", "unit.ii"], folder)
        _translate_users_files(folder / "unit.ii")
        run_compiler([*compiler, *link, "-o", OUTPUT], folder)
    except CompileError as log:
        if header := _GPU_ONLY.search(str(log)):
            raise Skip(f"uses <{header[1]}>, which the CPU device does not emulate") from None
        if "emulation_has_no_ptx" in str(log):
            raise Skip("uses PTX, which the CPU device does not run") from None
        raise
    finally:
        (folder / "unit.ii").unlink(missing_ok=True)
