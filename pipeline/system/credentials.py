"""Keeps the credentials in a URI out of what is stored or shown.

A URI can carry one as its user, its password, a parameter, or in its query or fragment, so all of those are masked.
People also paste passwords without escaping them, so any character may be part of one.
"""

import re
import shlex
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
# What comes before the host: a scheme, or a key whose value is an address that may lack one.
_OPENING = re.compile(r"(?:^|(?<=[\s'\"]))\+*(?:--)?(?:tracking\.uri|executor\.address)=(?:['\"]?[\w+.-]+://)?|\w://")
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{2})|(?<=\\[nrt]))"  # an escape ends a word too


def _split(address: str) -> tuple[str, str, str]:
    """Splits what follows a scheme into the credentials before it, the host with its path, and those after it."""
    if address.startswith("/"):  # a file, whose name may hold any character
        query = re.search(r"\?\w+=", address)
        return ("", address[: query.start()], address[query.start() :]) if query else ("", address, "")
    before, _, rest = address.rpartition("@")
    if re.search("[?#;]", before):  # the @ may end a password or stand in a query, so no part is surely the host
        return address, "", ""
    place = re.split("[?#;]", rest)[0]
    return before, place, rest[len(place) :]


def _masked(address: str) -> str:
    before, place, after = _split(address)
    if before:
        place = f"{MASK}@{place}" if place else MASK
    return f"{place}{after[0]}{MASK}" if after else place


def without_password(text: object) -> str | None:
    """Masks a URI, or a word such as `tracking.uri=URI`. All that follows the scheme counts as the URI."""
    if text is None:
        return None
    word = str(text)
    opening = _OPENING.search(word)
    return word[: opening.end()] + _masked(word[opening.end() :]) if opening else word


def command_without_passwords(command: str) -> str:
    """Masks each word of a shell command. A call from Python has been masked from the first."""
    if command.startswith("pipeline."):
        return command
    try:
        words = shlex.split(command)
    except ValueError:
        return str(without_password(command))
    masked = [str(without_password(word)) for word in words]
    return command if masked == words else shlex.join(masked)


def without_passwords(config: Any, key: str = "") -> Any:
    """A copy of a configuration in which every URI is masked."""
    if isinstance(config, dict):
        return {name: without_passwords(value, name) for name, value in config.items()}
    if isinstance(config, list):
        return [without_passwords(value, key) for value in config]
    if not isinstance(config, str):
        return config
    return _masked(config) if key in ("uri", "address") and "://" not in config else without_password(config)


def scrubbed(message: str, words: Iterable[str]) -> str:
    """Masks the credentials of these URIs in a message. Libraries quote them in pieces, escaped or unescaped."""
    secrets: set[str] = set()
    for word in words:
        if opening := _OPENING.search(word):
            address = word[opening.end() :]
            message = message.replace(address, _masked(address)) if address else message
            before, _, after = _split(address)
            values = re.sub(r"[?&;]\w+=", "&", after)  # a key such as `password` is no secret
            secrets |= {before, *before.split(":", 1)}
            for text in (f"{before}:{values}", unquote(f"{before}:{values}")):
                secrets.update(re.split(r"%[0-9A-F]{2}|\W", text))
    forms = {form for secret in secrets for form in (secret, unquote(secret), quote(secret, safe=""))} - {"", MASK}
    for form in sorted(forms, key=len, reverse=True):
        message = re.sub(rf"{_WORD_START}{re.escape(form)}(?![A-Za-z0-9])", MASK, message, flags=re.IGNORECASE)
    return message
