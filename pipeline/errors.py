"""The ways in which a request ends without a time."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Literal


class UsageError(Exception):
    """Bad usage, configuration or input file. The message names the cause and the remedy."""


class Skip(Exception):
    """This combination cannot run here, through no fault of the kernel."""


class CompileError(Exception):
    """The compiler refused a kernel. The message is its whole log."""

    def __init__(self, log: str, found: Any = None) -> None:
        super().__init__(log)
        self.found = found  # a snapshot of the headers that it read, if it came that far

    @property
    def summary(self) -> str:
        lines = str(self).strip().splitlines() or ["the compiler failed, and said nothing"]
        return next((line for line in lines if re.search(r"\b(error|fatal)\b|undefined ref", line)), lines[0]).strip()

    @property
    def status(self) -> Literal["compile_error", "error"]:
        """The kernel is not to blame if the compiler was interrupted, or ran out of disk or memory."""
        mishap = r"No space left|quota exceeded|due to signal|signal terminated|out of memory|Could not open output"
        refused = re.search(r"\b(error|fatal)\b", str(self)) and not re.search(mishap, str(self))
        return "compile_error" if refused else "error"


class DeviceLost(Exception):
    """A card, or the machine that holds it, no longer answers."""


class Wrong(Exception):
    """The kernel ran and failed a check."""


def unknown(kind: str, name: object, known: Iterable[str]) -> UsageError:
    choices = sorted(set(known))
    nearest = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UsageError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}")
