"""nvcc. A sweep, `check` and the tests all compile through this one command line, which needs no GPU."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from pipeline.compilers.compiler import DEPENDENCIES, OUTPUT, SOURCE, SearchPath, run_compiler, standard_folders
from pipeline.errors import CompileError, Skip, UsageError
from pipeline.schema.plan import TranslationUnit

# Hidden, what a launcher never reaches is dropped, such as a main() with libraries of its own to link.
_HOST_FLAGS = "-fPIC,-fvisibility=hidden,-fno-gnu-unique,-ffunction-sections,-fdata-sections"
_LINK_FOLDERS = "link_folders.txt"


def find_tool(name: str) -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    return shutil.which(name) or shutil.which(name, path=toolkit)


@cache
def find_nvcc() -> str:
    nvcc = find_tool("nvcc")
    if not nvcc:
        raise UsageError("nvcc was not found. Install the CUDA toolkit, and put its bin folder on PATH.")
    return nvcc


@cache
def version() -> str:
    answer = subprocess.run([find_nvcc(), "--version"], capture_output=True, text=True, check=False)
    number = re.search(r"V(\d[\d.]+)", answer.stdout)
    if not number:
        raise UsageError(f"{find_nvcc()} does not run: {answer.stderr.strip()}. Reinstall the CUDA toolkit.")
    return number[1]


@cache
def _settings() -> str:
    """What nvcc says of its own folders."""
    command = [find_nvcc(), "--dryrun", "--cubin", SOURCE]
    return subprocess.run(command, capture_output=True, text=True, check=False).stderr


@cache
def _folders(variable: str) -> list[str]:
    lines = re.findall(rf"^#\$ \w*{variable}=(.*)", _settings(), re.MULTILINE)
    return [os.path.normpath(name) for name in re.findall(r'"(?:-[IL])?(/[^"]+)"', " ".join(lines))]


def library_folders() -> list[str]:
    return [folder for folder in _folders("LIBRARIES") if not folder.endswith("stubs")]


def include_folders() -> list[str]:
    return _folders("INCLUDES")


def _host_compiler() -> str:
    """The one that nvcc preprocesses with. conda names its own through NVCC_PREPEND_FLAGS, and may have no gcc."""
    command = re.search(r"^#\$ (.+?) -.* -E ", _settings(), re.MULTILINE)
    return command[1].replace('"', "") if command else "gcc"


@cache
def own_folders() -> tuple[str, ...]:
    host = shutil.which(_host_compiler())
    return (*include_folders(), *(standard_folders(host) if host else ()))


def _library_options(unit: TranslationUnit, folder: Path) -> list[str]:
    if "cuda" in unit.link:  # an empty stand-in links on any machine, and the driver has the functions
        stand_in = ["-shared", "-xc", os.devnull, "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so"]
        run_compiler([_host_compiler(), *stand_in], folder)
    # One shared runtime serves all launchers, and lets each be unloaded after its trial.
    options = [
        "--shared",
        "-O2",
        "-cudart=shared",
        f"-Xcompiler={_HOST_FLAGS}",
        "-Xlinker=--gc-sections,--no-as-needed,--wrap=exit",
    ]
    if own := _link_folders(unit):  # nvcc splits options at commas and spaces, so the host's compiler reads these
        escaped = [re.sub(r"(\W)", r"\\\1", name) for name in own]
        (folder / _LINK_FOLDERS).write_bytes(os.fsencode(" ".join(f"-L{it} -Xlinker -rpath={it}" for it in escaped)))
        options.append(f"-Xcompiler=@{_LINK_FOLDERS}")
    options += [f"-Xlinker=-rpath,{name}" for name in library_folders()]
    return [*options, "-L.", *(f"-l{name}" for name in unit.link)]


def _link_folders(unit: TranslationUnit) -> list[str]:
    """The folders of -L, which start from the YAML's as those of -I do."""
    names = re.findall(r"(?:^|\0)(?:-L\0?|--library-path[=\0])([^\0]+)", "\0".join(unit.flags))
    return [os.path.normpath(unit.folder / os.path.expanduser(name)) for name in names]  # noqa: PTH111


def compile_unit(unit: TranslationUnit, search: SearchPath, folder: Path) -> None:
    command = [
        find_nvcc(),
        "-std=c++17",
        "-Xptxas=-v",
        f"-gencode=arch={unit.arch.replace('sm', 'compute')},code={unit.arch}",
    ]
    if any(flag.startswith(("-std", "--std")) for flag in unit.flags):
        command.remove("-std=c++17")
    if unit.is_launcher:
        command += [*_library_options(unit, folder), "-MD", "-MF", DEPENDENCIES]
    else:  # nvcc's own -MD would preprocess the file a second time, for the host
        command += ["--cubin", f"-Xcompiler=-MD,-MF,{DEPENDENCIES}"]
    command += [f"-Xcompiler=-iquote{name}" for name in search.quoted]
    command += [f"-I{name}" for name in search.angled]
    try:
        run_compiler([*command, *unit.flags, "-o", OUTPUT, SOURCE], folder)
    except CompileError as log:
        _skip_if_toolkit_lacks(unit, str(log))
        raise


def _skip_if_toolkit_lacks(unit: TranslationUnit, log: str) -> None:
    """An architecture or a library that this toolkit does not have is no fault of the kernel."""
    if re.search(rf"Unsupported gpu architecture '\w+_{unit.arch.removeprefix('sm_')}'", log):
        raise Skip(f"needs a toolkit that knows {unit.arch}, and nvcc {version()} does not") from None
    for name in unit.link:
        if re.search(rf"cannot find -l{re.escape(name)}\b|\b{re.escape(name)}\w*\.h: No such file", log):
            raise Skip(f"needs the library {name}, which is not installed") from None
