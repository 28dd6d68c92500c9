"""Compiles CUDA source with the host's C++ compiler, against the headers in `include`."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from pipeline.compilers.compiler import DEPENDENCIES, OUTPUT, SOURCE, SearchPath, run_compiler, standard_folders
from pipeline.compilers.emulation import syntax
from pipeline.compilers.emulation.tokens import Tokens
from pipeline.compilers.stub import ENTRY
from pipeline.errors import CompileError, Skip, UsageError
from pipeline.schema.plan import TranslationUnit
from pipeline.system.cache import digest_of

_HEADERS = Path(__file__).with_name("include")
_PREPROCESSED = "unit.ii"
_FLAGS = ("-std=c++17", "-O2", "-fPIC", "-w", "-fno-strict-aliasing", "-fwrapv", "-U_FORTIFY_SOURCE")
# What the entry never reaches is dropped, such as a main() with libraries of its own to link. No symbol is left
# unique either, which would keep the library and its static variables loaded from one trial to the next.
_LIBRARY_FLAGS = (
    "-shared", "-fvisibility=hidden", "-fwhole-program", "-ffunction-sections", "-fno-threadsafe-statics",
    "-Wl,--gc-sections,--no-undefined,--wrap=exit",
)  # fmt: skip
_GPU_ONLY = re.compile(r"(mma\.h|cooperative_groups/\S*|cuda_(?:fp8|pipeline)\.h|(?:cub|cuda)/\S*): No such file")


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
    paths = [*Path(__file__).parent.glob("*.py"), *_HEADERS.rglob("*.h")]
    return f"{compiler_version()} {digest_of(b''.join(path.read_bytes() for path in sorted(paths)))}"


def own_folders() -> tuple[str, ...]:
    return (str(_HEADERS), *standard_folders(find_compiler()))


def compile_unit(unit: TranslationUnit, search: SearchPath, folder: Path) -> None:
    if not unit.is_launcher:
        with (folder / SOURCE).open("a") as source:
            source.write(f"PIPELINE_EMULATE({ENTRY})\n")
    compiler = [find_compiler(), *_FLAGS, *(flag for flag in unit.flags if flag.startswith(("-D", "-U", "-std=")))]
    folders = [*(f"-iquote{name}" for name in search.quoted), *(f"-I{name}" for name in (_HEADERS, *search.angled))]
    preprocess = [*folders, "-include", "cuda_runtime.h", "-E", "-MD", "-MF", DEPENDENCIES, "-xc++", SOURCE]
    preprocessed = folder / _PREPROCESSED
    try:
        run_compiler([*compiler, *preprocess, "-o", _PREPROCESSED], folder)
        tokens = Tokens(preprocessed.read_text(encoding="latin-1"), own_folders())
        syntax.translate(tokens)
        preprocessed.write_text(tokens.text(), encoding="latin-1")
        run_compiler([*compiler, *_LIBRARY_FLAGS, _PREPROCESSED, "-o", OUTPUT], folder)
    except CompileError as log:
        if header := _GPU_ONLY.search(str(log)):
            raise Skip(f"uses <{header[1]}>, which the CPU device does not emulate") from None
        raise
    finally:
        preprocessed.unlink(missing_ok=True)
