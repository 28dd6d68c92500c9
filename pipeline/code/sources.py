"""Finds the code that a YAML names, as it is when a sweep is planned.

Reading a file shows only the neighbours that it names plainly. They make up its identity. Whatever else the compiler
or Python turns out to read is recorded afterwards, by `compilers/build.py` and `namespace.py`.
"""

import os
import re
import secrets
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.code.files import KERNELS
from pipeline.code.identity import LOCATION
from pipeline.code.libraries import is_library_folder, library_versions
from pipeline.code.pytorch import includes_pytorch
from pipeline.code.snapshot import Snapshot, content_digest, merged, read_file
from pipeline.errors import UsageError
from pipeline.system.cache import digest_of

Reference = str | Callable[..., Any]  # FILE:SYMBOL, or from Python the function itself
_QUOTED_HEADER = re.compile(rb'^[ \t]*#[ \t]*(?:include|define[ \t]+\w+)[ \t]*"([^"\n\0]+)"', re.MULTILINE)
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+\(?([\w., \t]+)", re.MULTILINE)
_CALLABLE = re.compile(r"<callable (.*)>")


@dataclass(frozen=True)
class Code:
    """A symbol in a file, known by the contents of that file and of the neighbours that it names."""

    symbol: str
    digest: str
    path: Path = field(metadata=LOCATION)
    snapshot: Snapshot = field(metadata=LOCATION)
    overlay: Snapshot = field(metadata=LOCATION)  # stands in for the disk: a replay's files, or those sent to a node

    @property
    def files(self) -> Snapshot:
        return merged([self.overlay, self.snapshot])


@dataclass(frozen=True)
class Function(Code):
    """A Python function or class. Those with one `owner` share their imported modules, and no others do."""

    owner: str = field(compare=False)
    libraries: tuple[tuple[str, str], ...] = ()  # the installed ones that it imports, with their versions
    pickled: bytes | None = field(default=None, compare=False, repr=False)  # a callable; empty in a stored trial


def describe(reference: Reference) -> str:
    """The reference as text. A callable is only named, since no pickle is ever stored."""
    if isinstance(reference, str):
        return reference
    return f"<callable {getattr(reference, '__name__', type(reference).__name__).strip('<>')}>"


def is_function(reference: object) -> bool:
    return callable(reference) or bool(re.search(r"\.py:\w+$", str(reference)) or _CALLABLE.fullmatch(str(reference)))


class Sources:
    """One sweep's view of the disk. Each file is read once, so an edit reaches the next sweep and not half of this."""

    def __init__(self, overlay: Snapshot | None = None) -> None:
        self._overlay = overlay or Snapshot()
        self._token = secrets.token_hex(8)
        self._files: dict[str, bytes | None] = {}
        self._found: dict[tuple[object, ...], Any] = {}

    def _read(self, path: Path) -> bytes | None:
        name = os.path.normpath(path)
        if name not in self._files:
            self._files[name] = self._overlay.read(name)
        return self._files[name]

    def _locate(self, reference: str, folders: Sequence[Path]) -> tuple[Path, str]:
        """Resolves `file:symbol` in the given folders, then under `kernels/`."""
        parts = re.fullmatch(r"(.+?):(\w+(?:::\w+)*)", reference)
        if not parts:
            raise UsageError(f"{reference!r} must be written FILE:SYMBOL, such as saxpy.cu:saxpy")
        paths = [folder / os.path.expanduser(parts[1]) for folder in (*folders, KERNELS)]  # noqa: PTH111
        stored = [path for path in paths if os.path.normpath(path) in self._overlay.present]
        for path in stored or [path for path in paths if read_file(str(path)) is not None]:
            # A stored path may be gone, and a `..` after a symbolic link leads where only the disk can say.
            spelled = Path(os.path.normpath(path))
            return (spelled if stored or (spelled.exists() and spelled.samefile(path)) else path.resolve()), parts[2]
        raise UsageError(f"{parts[1]} is not in {' or '.join(map(str, (*folders, KERNELS)))}. Check its name.")

    def _with_neighbours(self, path: Path, named_in: Callable[[Path, bytes], Iterator[Path]]) -> tuple[str, Snapshot]:
        """The digest and the contents of a file, and of all that it names in turn."""
        files, waiting = dict[str, bytes](), [path]
        while waiting:
            name = os.path.normpath(waiting.pop(0))
            if name not in files and (content := self._read(Path(name))) is not None:
                files[name] = content
                waiting += named_in(Path(name), content)
        return digest_of("".join(map(content_digest, files.values()))), Snapshot(files)

    def version_of(self, library: str) -> str:
        if ("version", library) not in self._found:
            self._found["version", library] = library_versions([library]).get(library, "")
        return self._found["version", library]

    def cuda(self, reference: str, *folders: Path) -> Code:
        def headers(path: Path, content: bytes) -> Iterator[Path]:
            for name in map(os.fsdecode, _QUOTED_HEADER.findall(content)):
                beside = path.parent / name
                if Path(name).suffix not in (".bin", ".npy", ".csv", ".txt"):  # a macro may name a file of data
                    yield beside if self._read(beside) is not None else KERNELS / name

        key = ("cuda", reference, folders)
        if key not in self._found:
            path, symbol = self._locate(reference, folders)
            digest, snapshot = self._with_neighbours(path, headers)
            if includes_pytorch(snapshot):
                digest = digest_of(digest + self.version_of("torch"))
            self._found[key] = Code(symbol, digest, path, snapshot, self._overlay)
        return self._found[key]

    def function(self, reference: Reference, *folders: Path, owner: object = None) -> Function:
        """Without an `owner`, the function shares its modules only with the others in its file."""
        key = (reference if isinstance(reference, str) else id(reference), folders, owner)
        if key not in self._found:
            in_file = isinstance(reference, str) and not _CALLABLE.fullmatch(reference)
            found = self._in_file(str(reference), folders, owner) if in_file else self._callable(reference)
            self._found[key] = found, reference  # holding a callable keeps its id its own
        return self._found[key][0]

    def _in_file(self, reference: str, folders: Sequence[Path], owner: object) -> Function:
        script, symbol = self._locate(reference, folders)
        if script.suffix != ".py":
            raise UsageError(f"{script} is not a Python file. A function's file must end in .py.")
        if not re.search(rf"\b{symbol}\b|import \*".encode(), self._read(script) or b""):
            raise UsageError(f"{script} has no {symbol!r}. Check the function's name.")
        imported: set[str] = set()

        def modules(path: Path, content: bytes) -> Iterator[Path]:
            for package, names in ((a.decode(), b.decode()) for a, b in _IMPORT.findall(content)):
                folder = path.parent if package.startswith(".") else script.parent
                for name in re.findall(r"(?:^|,)\s*([\w.]+)", names):
                    parts = [*filter(None, f"{package}.{name}".split("."))]
                    imported.update(parts[:1] if not package.startswith(".") else ())
                    for count in range(1, len(parts) + 1):
                        stem = folder.joinpath(*parts[:count])
                        yield from (stem.with_suffix(".py"), stem / "__init__.py")

        digest, snapshot = self._with_neighbours(script, modules)
        python = {path: content for path, content in self._overlay.files.items() if path.endswith((".py", ".so"))}
        overlay, libraries = Snapshot(python, self._overlay.search), tuple(library_versions(imported).items())
        return Function(symbol, digest, script, snapshot, overlay, f"{self._token} {owner or script}", libraries)

    def _callable(self, function: Reference) -> Function:
        pickled = b"" if isinstance(function, str) else _pickled(function)
        name, digest = describe(function).removeprefix("<callable ")[:-1], digest_of(pickled)
        named = (word.decode() for word in re.findall(rb"\b(?:torch|triton|cupy|jax|numba)\b", pickled))
        libraries = tuple(library_versions(named).items())
        return Function(name, digest, Path(name), Snapshot(), Snapshot(), f"{self._token} {digest}", libraries, pickled)


def _pickled(function: Callable[..., Any]) -> bytes:
    """The function as it is in memory. By reference, a worker would run its whole module again, tests and all."""
    import cloudpickle  # only sweeps from Python need it

    module = sys.modules.get(getattr(function, "__module__", ""))
    file = getattr(module, "__file__", None)
    is_users = file and not is_library_folder(str(Path(file).parent))
    by_value = (
        module if module and is_users and module.__name__ not in cloudpickle.list_registry_pickle_by_value() else None
    )
    if by_value:
        cloudpickle.register_pickle_by_value(by_value)
    try:
        return cloudpickle.dumps(function)
    except Exception as error:
        raise UsageError(f"{describe(function)} cannot be sent to a worker: {error}. Put it in a file.") from None
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(by_value)
