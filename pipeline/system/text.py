"""Reads the files that users save, whatever their editor, and the values that they type."""

from pathlib import Path

import charset_normalizer

from pipeline.errors import UsageError

# Digits and keys are the same in every 8-bit encoding, so Latin-1 stands for them all.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "latin_1"]


def decode(content: bytes) -> str:
    """Turns bytes into text whose lines end in \\n."""
    # The high threshold turns off the test for readable prose, which rows of numbers can fail.
    text = str(charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=100).best())
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def require_file(path: Path) -> None:
    """Refuses a pipe or a device, since reading one may never end."""
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}. Give a regular file.")


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def plain_value(text: str) -> str | None:
    """Reads a value that is never swept, so that its commas and brackets need no quotes."""
    return None if text == "null" else unquoted(text)
