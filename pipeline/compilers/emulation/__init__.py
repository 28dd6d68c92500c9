"""Compiles CUDA source with the host's C++ compiler, against the headers in `include`.

The file is preprocessed first, with stand-ins for CUDA's libraries. `syntax` then rewrites what is not C++, and
`pruning` cuts out what needs a GPU.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pipeline.compilers.compiler import DEPENDENCIES, LOG, OUTPUT, SOURCE, SearchPath, run_compiler, standard_folders
from pipeline.compilers.emulation import libraries, syntax
from pipeline.compilers.emulation.pruning import Pruner, not_emulated
from pipeline.compilers.emulation.tokens import Tokens
from pipeline.compilers.stub import ENTRY
from pipeline.errors import CompileError, Skip, UsageError
from pipeline.schema.plan import TranslationUnit
from pipeline.system.cache import digest_of

_HEADERS = Path(__file__).with_name("include")
_PREPROCESSED, _STAND_INS = "unit.ii", "stand-ins"
_FLAGS = ("-std=c++17", "-O2", "-fPIC", "-w", "-fno-strict-aliasing", "-fwrapv", "-U_FORTIFY_SOURCE")
# What the entry never reaches is dropped, such as a main() with libraries of its own to link. No symbol is left
# unique either, which would keep the library and its static variables loaded from one trial to the next.
_LIBRARY_FLAGS = (
    "-shared", "-fvisibility=hidden", "-fwhole-program", "-ffunction-sections", "-fno-threadsafe-statics",
    "-Wl,--gc-sections,--no-undefined,--wrap=exit",
)  # fmt: skip
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*[<"]([\w./]+)[>"]', re.MULTILINE)
_ENTERED = re.compile(rb'^# 1 "(.*)" 1$', re.MULTILINE)  # the line marker of an included file, but not of the system's
_MISSING_HEADER = re.compile(r"fatal error: '?([\w./]+)(?:: No such file|' file not found)")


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
    try:
        _preprocess(compiler, unit, search, folder)
        _translate_and_compile(compiler, unit, folder)
    finally:
        (folder / _PREPROCESSED).unlink(missing_ok=True)
        shutil.rmtree(folder / _STAND_INS, ignore_errors=True)


def _preprocess(compiler: list[str], unit: TranslationUnit, search: SearchPath, folder: Path) -> None:
    """Runs again while it finds a header of CUDA's that has no stand-in, be it missing or an installed toolkit's."""
    folders = [f"-iquote{name}" for name in search.quoted]
    folders += [f"-I{name}" for name in (_HEADERS, _STAND_INS, *search.angled)]
    command = [*compiler, *folders, "-include", "cuda_runtime.h", "-E", "-MD", "-MF", DEPENDENCIES, "-xc++", SOURCE]
    _add_stand_ins(unit.code.snapshot.present.values(), folder)
    while True:
        try:
            run_compiler([*command, "-o", _PREPROCESSED], folder)
        except CompileError as log:
            missing = _MISSING_HEADER.search(str(log))
            if not (missing and libraries.write_stand_in(missing[1], folder / _STAND_INS)):
                raise
        else:
            entered = {folder / os.fsdecode(name) for name in _ENTERED.findall((folder / _PREPROCESSED).read_bytes())}
            if not _add_stand_ins((path.read_bytes() for path in entered if path.is_file()), folder):
                return
        (folder / LOG).unlink()


def _add_stand_ins(texts: Iterable[bytes], folder: Path) -> bool:
    """Writes those that these files include. Says whether any is new."""
    headers = {header.decode() for text in texts for header in _INCLUDE.findall(text)}
    return any([libraries.write_stand_in(header, folder / _STAND_INS) for header in headers])  # noqa: C419 (each must run)


def _translate_and_compile(compiler: list[str], unit: TranslationUnit, folder: Path) -> None:
    preprocessed = folder / _PREPROCESSED
    tokens = Tokens(preprocessed.read_text(encoding="latin-1"), (*own_folders(), _STAND_INS))
    syntax.translate(tokens)
    pruner = Pruner(tokens, libraries.any_in(folder / _STAND_INS))
    while True:
        for name in ("pipeline_function", unit.setup.rpartition(":")[2]):  # the stub's name for the step's function
            if name in pruner.causes:
                raise Skip(not_emulated(pruner.causes[name]))
        preprocessed.write_text(tokens.text(), encoding="latin-1")
        try:
            return run_compiler([*compiler, *_LIBRARY_FLAGS, _PREPROCESSED, "-o", OUTPUT], folder)
        except CompileError as log:
            if unit.link and "undefined reference" in str(log):
                raise Skip(f"links {', '.join(unit.link)}, which the CPU device does not do") from None
            if not pruner.learn_from(str(log)):
                raise
            (folder / LOG).unlink()
