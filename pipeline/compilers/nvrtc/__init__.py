"""NVRTC, which compiles device code several times faster than nvcc, since it reads no header of the host's."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pipeline.code.files import read_text
from pipeline.compilers import nvcc
from pipeline.compilers.compiler import DEPENDENCIES, LOG, OUTPUT, SOURCE, SearchPath, environments_folders
from pipeline.compilers.nvrtc.client import compile_in_server
from pipeline.errors import CompileError, UsageError
from pipeline.schema.plan import TranslationUnit
from pipeline.system.cache import cached, digest_of

_HERE = Path(__file__).parent
_PRINTED = "printed.txt"
_C_HEADERS = ("assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string")
_FROM_LIBCUXX = ("array", "limits", "tuple", "utility")
# nvcc's flags that concern the host's code, or that allow what NVRTC allows anyway.
_NEEDLESS = {"O0", "O1", "O2", "O3", "g", "expt-relaxed-constexpr", "extended-lambda", "expt-extended-lambda"}
_NEEDLESS |= {"Xcompiler", "compiler-options", "ccbin", "allow-unsupported-compiler"}


class Installation(NamedTuple):
    version: str
    builtins: Path
    library: Path


@cache
def _installation() -> Installation | None:
    """The NVRTC of nvcc's toolkit, or else one of the same major version, since it is given that toolkit's headers."""
    major = nvcc.version().partition(".")[0]
    of_wheels = [f"{place}/nvidia/{name}/lib" for place in sys.path if place for name in (f"cu{major}", "cuda_nvrtc")]
    of_loader = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    for folder in map(Path, (*nvcc.library_folders(), *of_loader, *of_wheels)):
        library = folder.absolute() / f"libnvrtc.so.{major}"
        if library.is_file() and (builtins := sorted(library.parent.glob(f"libnvrtc-builtins.so.{major}.*"))):
            return Installation(builtins[-1].name.partition(".so.")[2], builtins[-1], library)
    return None


def is_available() -> bool:
    try:
        return _installation() is not None
    except UsageError:
        return False


def not_installed(toolkit: str) -> UsageError:
    major, minor = toolkit.split(".")[:2]
    package = "nvidia-cuda-nvrtc-cu12" if major == "12" else "nvidia-cuda-nvrtc"
    return UsageError(
        f"compiler=nvrtc needs libnvrtc.so.{major}, which the toolkit of nvcc {toolkit} lacks. "
        f"Install it (pip install '{package}=={major}.{minor}.*'), or use compiler=nvcc."
    )


def installation() -> Installation:
    if found := _installation():
        return found
    raise not_installed(nvcc.version())


@cache
def _stand_ins() -> dict[str, str]:
    """The headers that take the place of the host's, by name."""
    headers = {"pipeline_c_library.h": (_HERE / "c_library.h").read_text(), "cuda.h": (_HERE / "cuda.h").read_text()}
    headers["type_traits"] = (_HERE / "type_traits.h").read_text()
    for name in _C_HEADERS:
        headers[f"{name}.h"] = headers[f"c{name}"] = "#include <pipeline_c_library.h>\n"
    for name in _FROM_LIBCUXX:
        headers[name] = f"#include <cuda/std/{name}>\nnamespace std {{ using namespace cuda::std; }}\n"
    return headers


@cache
def version() -> str:
    found, own = installation(), digest_of(repr(_stand_ins()) + Path(__file__).read_text())
    return f"{found.version} {found.library.stat().st_size} {nvcc.version()} {own}"


def own_folders() -> tuple[str, ...]:
    return nvcc.own_folders()


def _options(flags: Sequence[str]) -> Iterator[str]:
    """nvcc's flags as NVRTC takes them, each with its value in the same word."""
    joined: list[str] = []
    for word in flags:
        previous = joined[-1] if joined else ""
        if previous in ("-D", "-U"):
            joined[-1] += word
        elif previous in ("-Xptxas", "--ptxas-options", "-Xcompiler", "--compiler-options") or word[:1] != "-":
            joined[-1:] = [f"{previous}={word}"]
        else:
            joined.append(word)
    for flag in joined:
        name, _, value = flag.lstrip("-").partition("=")
        if name in ("Xptxas", "ptxas-options"):
            yield from (f"-Xptxas={each}" for each in value.split(","))
        elif name not in _NEEDLESS:
            yield flag


def _write_stand_ins(folder: Path) -> None:
    for name, text in _stand_ins().items():
        (folder / name).write_text(text)


_stand_in_folder = Path()


def _stand_ins_on_disk() -> Path:
    global _stand_in_folder
    if not (_stand_in_folder / "pipeline_c_library.h").is_file():  # the cache may have been emptied since
        _stand_in_folder = cached(digest_of(repr(_stand_ins())), _write_stand_ins)
    return _stand_in_folder


def _attempts(unit: TranslationUnit, folders: Sequence[str]) -> list[list[str]]:
    """The options to try, in order."""
    release = tuple(map(int, installation().version.split(".")[:2]))
    options = [f"-arch={unit.arch}", "-default-device", "-device-int128", "-Xptxas=-v"]
    options.append("-Xcudafe=-H")  # NVRTC has no -MD, but with -H its front end prints each file that it opens
    options += [f"-I{name}" for name in folders]
    if not any(flag.startswith(("-std", "--std")) for flag in unit.flags):
        options.append("-std=c++17")
    if release >= (12, 9):
        options.append("--no-cache")  # a hit in the driver's cache would come without ptxas's report
    options += _options(unit.flags)
    # -minimal leaves out textures and the runtime's types. Few kernels miss them, and it saves a tenth of the time.
    return [[*options, "-minimal"], options] if release >= (12, 4) else [options]


def compile_unit(unit: TranslationUnit, search: SearchPath, folder: Path) -> None:
    found, stand_ins = installation(), _stand_ins_on_disk()
    folders = [*search.angled, *search.quoted, str(stand_ins), *nvcc.include_folders(), *environments_folders()]
    files = {"folder": str(folder), "source": SOURCE, "output": OUTPUT, "log": LOG, "printed": _PRINTED}
    for options in _attempts(unit, folders):
        status = compile_in_server((found.builtins, found.library), options=options, **files)
        if not status:
            break
    opened = [line.lstrip() for line in os.fsdecode((folder / _PRINTED).read_bytes()).splitlines()]  # indented by depth
    (folder / _PRINTED).unlink()
    if status:
        raise CompileError(read_text(folder / LOG))
    if not any(path.endswith(unit.code.path.name) for path in opened):
        raise CompileError(f"error: NVRTC {found.version} does not say which files it read")
    paths = (path for path in opened if "/" in path and not path.startswith(f"{stand_ins}/"))
    escaped = (path.replace("$", "$$").replace(" ", r"\ ").replace("#", r"\#") for path in paths)
    (folder / DEPENDENCIES).write_bytes(os.fsencode(f"{OUTPUT}: {' '.join(escaped)}\n"))
