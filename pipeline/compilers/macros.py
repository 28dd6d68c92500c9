"""Makes a step's `defines` hold in the user's files, and nowhere else. The files on disk are never changed."""

import os
import re
from collections.abc import Mapping

from pipeline.code.snapshot import Snapshot
from pipeline.schema.dtypes import DType
from pipeline.schema.plan import TranslationUnit
from pipeline.system.cache import digest_of

_INCLUDE = re.compile(rb'^([ \t]*#[ \t]*include[ \t]*)([<"])([^>"\n]+)[>"]', re.MULTILINE)


def _without_own_definitions(text: bytes, names: bytes) -> bytes:
    """The YAML's value wins over the file's. Otherwise a sweep would time one kernel under many names."""
    definition = rb"^[ \t]*#[ \t]*(?:define|undef)[ \t]+(?:%b)(?![\w(])(?:.*\\\r?\n)*(?:(?!/\*).)*" % names
    return re.sub(definition, lambda found: b"\n" * found[0].count(b"\n"), text, flags=re.MULTILINE)


def _with_unroll_counts(text: bytes, defines: Mapping[bytes, bytes]) -> bytes:
    """nvcc expands no macro in `#pragma unroll`."""

    def expand(pragma: re.Match[bytes]) -> bytes:
        return re.sub(rb"\w+", lambda word: defines.get(word[0], word[0]), pragma[0])

    return re.sub(rb"#[ \t]*pragma[ \t]+unroll\b.*", expand, text)


def rewritten(unit: TranslationUnit, own_folders: list[str]) -> Snapshot:
    """The files that must change, and the headers that they then need.

    A macro such as T or N would break a library's header, so each is included through one that hides the macros.
    A header in one of `own_folders` is the user's, and sees them.
    """
    if not unit.defines:
        return Snapshot()
    defines = {name.encode(): (each.cpp if isinstance(each, DType) else each).encode() for name, each in unit.defines}
    files, changed = unit.code.files, dict[str, bytes | None]()

    def shield(include: re.Match[bytes], folder: str) -> bytes:
        name = os.fsdecode(include[3])
        places = [folder, *own_folders] if include[2] == b'"' else own_folders
        if any(files.read(os.path.normpath(f"{place}/{name}")) is not None for place in places):
            return include[0]
        hide = [b"#undef %b\n" % macro for macro in defines]  # NVRTC has no push_macro
        show = [b"#define %b %b\n" % definition for definition in defines.items()]
        header = f"pipeline-{digest_of(include[0])}.h"
        changed[f"{folder}/{header}"] = b"".join([*hide, include[0], b"\n", *hide, *show])
        return include[1] + f'"{header}"'.encode()

    for path, original in unit.code.snapshot.present.items():
        text = _with_unroll_counts(_without_own_definitions(original, b"|".join(map(re.escape, defines))), defines)
        text = _INCLUDE.sub(lambda include, path=path: shield(include, path.rpartition("/")[0]), text)  # type: ignore[misc]
        if text != original:
            changed[path] = text
    return Snapshot(changed)
