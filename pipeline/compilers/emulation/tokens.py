"""The user's part of a preprocessed file, as tokens that can be changed while every line stays where it is."""

import os
import re
from collections.abc import Iterator

_LINE_MARKER = re.compile(r'^(# \d+ "(?:\\.|[^"\\])*".*\n)', re.MULTILINE)
_TOKEN = re.compile(
    r"""((?:^[ \t]*\#.*|\s)*+)
    ( (?:u8|[uUL])?R"(\w*)\((?s:.*?)\)\3"
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | \d(?:'?[\w.])* | [\w$]+
    | <<\s*< | :: | -> | << | [<>=!]= | \S | \Z )""",
    re.MULTILINE | re.VERBOSE | re.ASCII,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_ATTRIBUTES = ("__attribute__", "alignas")


class Tokens:
    """`words` are as they were read, and `edits` replace them by position when the text is written.

    `>` is always a word of its own, since it may close a template's arguments or a launch's.
    """

    def __init__(self, preprocessed: str, own_folders: tuple[str, ...]) -> None:
        self.words: list[str] = []
        self.edits: dict[int, str] = {}
        self._gaps: list[str] = []  # what precedes each word: spaces, directives, and the compiler's own headers
        self._own_headers: list[str] = []
        own = tuple(os.fsencode(f"{folder}/").decode("latin-1") for folder in own_folders)
        first, *parts = _LINE_MARKER.split(preprocessed)
        gap = [first]
        for marker, text in zip(parts[::2], parts[1::2], strict=True):
            gap.append(marker)
            if os.path.normpath(marker.split('"')[1]).startswith(own):  # conda's compilers spell theirs with `..`
                gap.append(text)
                self._own_headers.append(text)
                continue
            for space, word, _ in _TOKEN.findall(text):
                gap.append(space)
                if word:
                    self._gaps.append("".join(gap))
                    self.words.append(word)
                    gap.clear()
        self._end = "".join(gap)
        self.partners, self.is_balanced = _matched(self.words)

    def __getitem__(self, position: int) -> str:
        """The word there, or nothing beyond either end."""
        return self.words[position] if 0 <= position < len(self.words) else ""

    def after(self, position: int) -> int:
        """The next position, past the whole group if a bracket opens here."""
        return max(self.partners.get(position, position), position) + 1

    def outer(self, start: int, end: int | None = None) -> Iterator[int]:
        """The positions from `start` on. Of a group in brackets, only the opening one."""
        while start < (len(self.words) if end is None else end):
            yield start
            start = self.after(start)

    def find(self, start: int, *wanted: str) -> int:
        """The first of these words outside brackets, or the end."""
        return next((at for at in self.outer(start) if self.words[at] in wanted), len(self.words))

    def is_in_own_headers(self, word: str) -> bool:
        return any(re.search(rf"\b{word}\b", text) for text in self._own_headers if word in text)

    def is_attribute(self, position: int) -> bool:
        return self[position] in _ATTRIBUTES and self[position + 1] == "("

    def replace(self, start: int, end: int, text: str = "") -> None:
        for position in range(start, end):
            self.edits[position] = "\n" * self.words[position].count("\n")
        self.edits[start] = text + self.edits[start]

    def append(self, position: int, text: str) -> None:
        self.edits[position] = self.edits.get(position, self.words[position]) + text

    def spelling(self, start: int, end: int) -> str:
        """These words on one line."""
        return "".join(" " * bool(self._gaps[at]) + self.edits.get(at, self.words[at]) for at in range(start, end))

    def text(self) -> str:
        words = (self.edits.get(position, word) for position, word in enumerate(self.words))
        return "".join(gap + word for gap, word in zip(self._gaps, words, strict=True)) + self._end


def _matched(words: list[str]) -> tuple[dict[int, int], bool]:
    """Each bracket's partner, and whether all have one."""
    partners, opened, is_balanced = {}, list[int](), True
    for position, word in enumerate(words):
        if word in _CLOSERS:
            opened.append(position)
        elif opened and word == _CLOSERS[words[opened[-1]]]:
            partners[position], partners[opened[-1]] = opened[-1], position
            opened.pop()
        elif word in ")]}":
            is_balanced = False
    return partners, is_balanced and not opened
