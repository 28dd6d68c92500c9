"""`source.cu`: a translation unit as one text to read, with the headers beside its file written in."""

import os
import re
from functools import lru_cache

from pipeline.code.files import KERNELS
from pipeline.code.sources import Code
from pipeline.compilers.stub import wrapped
from pipeline.schema.plan import TranslationUnit

_LOCAL_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)".*$', re.MULTILINE)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def listing(unit: TranslationUnit) -> str:
    return wrapped(unit, _with_headers(unit.code))


@lru_cache(64)
def _with_headers(code: Code) -> str:
    files, written = code.snapshot.present, set[str]()

    def expanded(path: str, label: str, including: tuple[str, ...]) -> str:
        def expand(include: re.Match[str]) -> str:
            for folder in (path.rpartition("/")[0], KERNELS):
                header = os.path.normpath(os.path.join(folder, include[1]))  # noqa: PTH118
                if header in written or header in including:
                    return ""
                if header in files:
                    next_line = include.string.count("\n", 0, include.end()) + 2
                    return f'{expanded(header, include[1], (*including, path))}\n#line {next_line} "{label}"'
            return include[0]

        text, once = _PRAGMA_ONCE.subn("", files[path].decode("utf-8-sig", "replace"))
        if once:
            written.add(path)
        return f'#line 1 "{label}"\n{_LOCAL_INCLUDE.sub(expand, text)}'

    return expanded(str(code.path), code.path.name, ())
