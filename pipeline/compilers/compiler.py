"""The seam between a translation unit and the program that compiles it."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Protocol

from pipeline.code.files import read_text
from pipeline.code.snapshot import Snapshot
from pipeline.errors import CompileError
from pipeline.schema.plan import TranslationUnit
from pipeline.system.processes import run_limited

# The files of one compilation, in its folder. `DEPENDENCIES` is in make's syntax, as -MD writes it.
SOURCE, OUTPUT, DEPENDENCIES, LOG = "unit.cu", "binary", "unit.d", "compile.log"
SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")


@dataclass(frozen=True)
class Binary:
    """A cubin, or a shared library for a launcher or the CPU device."""

    folder: Path
    found: Snapshot = field(default_factory=Snapshot)  # what the compiler read beyond what planning saw

    @property
    def path(self) -> Path:
        return self.folder / OUTPUT

    @property
    def log(self) -> str:
        return read_text(self.folder / LOG)


@dataclass(frozen=True)
class SearchPath:
    quoted: Sequence[str]  # only for `#include "name"`
    angled: Sequence[str]


class Compiler(Protocol):
    """Each module that `build.COMPILERS` lists is one."""

    def version(self) -> str:
        """Changes whenever the same unit could give another binary."""

    def own_folders(self) -> tuple[str, ...]:
        """Where its headers are. They count by its version, and are neither hashed nor stored."""

    def compile_unit(self, unit: TranslationUnit, search: SearchPath, folder: Path) -> None:
        """Turns the folder's SOURCE into OUTPUT, DEPENDENCIES and LOG, or raises CompileError or Skip."""


def environments_folders() -> list[str]:
    """Where the environment tells a compiler to look for headers."""
    names = (name for variable in SEARCH_VARIABLES for name in os.environ.get(variable, "").split(":"))
    return [os.path.abspath(name) for name in names if name]  # noqa: PTH100


def run_compiler(command: Sequence[str], folder: Path) -> None:
    """Adds what it prints to the folder's log."""
    with (folder / LOG).open("ab") as log:
        status = run_limited(command, cwd=folder, stdout=log, stderr=log)
    if status:
        ending = f"the compiler ended due to signal {-status}" if status < 0 else ""
        raise CompileError(read_text(folder / LOG) + ending)


@cache
def standard_folders(host_compiler: str) -> tuple[str, ...]:
    """Where the C and C++ libraries' headers are. /usr/local/include is for what users install, so it is left out."""
    environment = {name: value for name, value in os.environ.items() if name not in SEARCH_VARIABLES}
    command = [host_compiler, "-E", "-v", "-xc++", os.devnull]
    answer = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    folders = map(os.path.normpath, re.findall(r"^ (/\S+)$", answer.stderr, re.MULTILINE))
    return tuple(folder for folder in folders if folder != "/usr/local/include")
