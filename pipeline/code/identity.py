"""Hashes of dataclasses, which name trials and key the caches."""

import json
from dataclasses import fields
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from pipeline.code.snapshot import Snapshot
from pipeline.system.cache import digest_of

# Metadata for a field that says where something is. A project keeps its identity when it is moved or replayed.
LOCATION = {"location": True}


class HashedOnce:
    """A base for frozen dataclasses that many trials share, or that are hashed again and again."""

    @cached_property
    def identity(self) -> str:
        return identity(_field_values(False, self))


@cache
def _hashed_fields(kind: type, with_locations: bool) -> list[str]:
    return [item.name for item in fields(kind) if item.compare and (with_locations or item.metadata != LOCATION)]


def _field_values(with_locations: bool, value: Any) -> list[Any]:
    kind: type = type(value)
    return [getattr(value, name) for name in _hashed_fields(kind, with_locations)]


def _contents(with_locations: bool, value: Any) -> Any:
    if isinstance(value, HashedOnce) and not with_locations:
        return value.identity
    if isinstance(value, Snapshot):
        return value.digest
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    return _field_values(with_locations, value)


def identity(*parts: object) -> str:
    """A hash of contents alone. Locations stay out of it, and so do fields marked `compare=False`."""
    return digest_of(json.dumps(parts, default=partial(_contents, False)))


def fingerprint(*parts: object) -> str:
    """A hash of contents and locations, for caches: the same text in another folder may include other files."""
    return digest_of(json.dumps(parts, default=partial(_contents, True)))
