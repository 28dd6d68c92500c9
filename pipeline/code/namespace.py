"""Gives each kernel its own copies of the Python modules that it imports, and records which those were.

Python has one `sys.modules` for a process, so two kernels that each import a `helper` would get the same one, and an
edited module would stay as it was first loaded. While a namespace is entered, `sys.modules` holds the installed
libraries and that namespace's modules, and no others. Source files are compiled from the bytes that are recorded,
because a `.pyc` misses an edit that keeps a file's length and second.
"""

import importlib
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib.machinery import ExtensionFileLoader, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from pipeline.code.libraries import is_library_folder
from pipeline.code.snapshot import Snapshot, read_file

_LOCK = threading.RLock()
_usual_get_code = SourceFileLoader.get_code
_library_modules, _users_modules = {"__main__"}, set[str]()
_last_state = (0, "")
import_listeners: list[Callable[[], None]] = []  # each is called before a user's module runs


@cache
def _is_users_file(file: str) -> bool:
    return os.path.isabs(file) and not is_library_folder(os.path.dirname(file))  # noqa: PTH117, PTH120


def _is_users(module: object) -> bool:
    fields = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
    if file := fields.get("__file__"):
        return _is_users_file(file)
    folders = getattr(fields.get("__path__"), "_path", ())  # a package with no __init__.py
    return bool(folders) and not any(map(is_library_folder, folders))


def _take_users_modules() -> dict[str, Any]:
    """Removes them from `sys.modules`, and returns them."""
    global _last_state
    taken = {name: sys.modules.pop(name) for name in _users_modules if _is_users(sys.modules.get(name))}
    # A rule is called for every trial, so the thousands of modules are searched only if something was imported.
    if _last_state != (len(sys.modules), next(reversed(sys.modules))):
        for name in sys.modules.keys() - _library_modules:
            if _is_users(sys.modules[name]):
                taken[name] = sys.modules.pop(name)
            else:
                _library_modules.add(name)
        _users_modules.update(taken)
        _last_state = (len(sys.modules), next(reversed(sys.modules)))
    return taken


class Namespace:
    def __init__(self) -> None:
        self.modules: dict[str, Any] = {}
        self.loaded: dict[object, Any] = {}  # the files and callables that functions come from
        self.has_extensions = False  # a compiled module stays in its process for good
        self.imported = Snapshot()
        self._path = list(sys.path)
        self._planned: dict[str, bytes] = {}
        self._read: dict[str, bytes | None] = {}
        self._search: dict[str, None] = {}
        self._mirrors: list[str] = []
        self._outer: list[tuple[dict[str, Any], list[str], Any, Any]] = []
        self._thread = 0
        importlib.invalidate_caches()

    def add(self, folder: Path, snapshot: Snapshot) -> str:
        """Makes the folder's modules importable, as the snapshot has them. Returns the snapshot's root."""
        root = snapshot.root()
        self._planned |= snapshot.present
        own = Path(f"{root}{folder}")
        names = [path.name for path in own.glob("*") if path.suffix == ".py" or (path / "__init__.py").exists()]
        # The folder comes after the libraries, so that it shadows none, but before other folders that have its names.
        rivals = [
            entry
            for entry in self._path
            if not is_library_folder(entry) and any(Path(entry, name).exists() for name in names)
        ]
        others = [entry for entry in self._path if entry not in rivals]
        self._path = [*others, str(own), *rivals, *(root + entry for entry in snapshot.search)]
        if root:
            self._mirrors.append(root)
            self._path.append(str(folder))
        return root

    def __enter__(self) -> None:
        _LOCK.acquire()
        self._outer.append((_take_users_modules(), sys.path, SourceFileLoader.get_code, self._thread))
        sys.modules.update(self.modules)
        sys.path, self._thread = self._path, threading.get_ident()
        # Every way to import a source file ends here, also those that never touch `sys.modules`.
        SourceFileLoader.get_code = lambda loader, name: self._get_code(loader, name)  # type: ignore[method-assign,assignment,arg-type]

    def follow_this_thread(self) -> None:
        """Records this thread's imports, while the one that entered the namespace waits for it."""
        self._thread = threading.get_ident()

    def __exit__(self, *_: object) -> None:
        known, self.modules, self._path = self.modules, _take_users_modules(), sys.path
        modules, sys.path, SourceFileLoader.get_code, self._thread = self._outer.pop()  # type: ignore[method-assign]
        sys.modules.update(modules)
        _LOCK.release()
        for name in self.modules.keys() - known.keys():
            if isinstance(getattr(self.modules[name], "__loader__", None), ExtensionFileLoader):
                self.has_extensions = True
                self._record(name, self.modules[name].__file__)

    def _record(self, name: str, file: str) -> bytes | None:
        path = os.path.abspath(file)  # noqa: PTH100 (symbolic links stay as they were spelled)
        for root in self._mirrors:
            path = path.removeprefix(root)
        self._read[path] = content = self._planned[path] if path in self._planned else read_file(file)
        parents, depth = Path(path).parents, name.count(".") + path.endswith("__init__.py")
        self._search[str(parents[min(depth, len(parents) - 1)])] = None
        self.imported = Snapshot(dict(self._read), tuple(self._search))
        for listener in import_listeners:
            listener()
        return content

    def _get_code(self, loader: SourceFileLoader, name: str) -> CodeType | None:
        if threading.get_ident() != self._thread or is_library_folder(str(Path(loader.path).parent)):
            return _usual_get_code(loader, name)
        content = self._record(name, loader.path)
        return _usual_get_code(loader, name) if content is None else loader.source_to_code(content, loader.path)
