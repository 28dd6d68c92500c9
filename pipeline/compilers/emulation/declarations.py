"""Splits C++ into its declarations at namespace scope, and finds the names that each one declares."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pipeline.compilers.emulation.tokens import Tokens

_CLASS_KEYS = ("struct", "class", "union", "enum")
_WITH_OPERAND = ("__attribute__", "alignas", "decltype", "__typeof__", "noexcept", "static_assert")


@dataclass
class Declaration:
    start: int
    end: int = 0  # one past its last word
    names: set[str] = field(default_factory=set)
    is_overload: bool = False  # a function or a specialisation, whose name others may share
    body: int | None = None  # a function's opening brace, if the rest of the file does not depend on what is inside


def declarations(tokens: Tokens) -> Iterator[Declaration]:
    position = 0
    while tokens[position]:
        opening = tokens.find(position, "{", ";", "=", "(")
        is_namespace = "namespace" in (tokens[position], tokens[position + 1])
        is_linkage = tokens[position] == "extern" and opening == position + 2
        if tokens[position] in (";", "}"):
            position += 1
        elif tokens[opening] == "{" and (is_namespace or is_linkage):
            position = opening + 1
        else:
            declaration = _declaration(tokens, position)
            yield declaration
            position = declaration.end


def _past_angles(tokens: Tokens, start: int) -> int:
    """The position after a template's arguments. If this `<` is never closed, the one after it."""
    depth = 0
    for position in tokens.outer(start):
        depth += (tokens[position] == "<") - (tokens[position] == ">")
        if depth == 0:
            return position + 1
        if tokens[position] in (";", "{"):
            break
    return start + 1


def _outline(tokens: Tokens, position: int) -> Iterator[int]:
    """The positions of a declaration's words, without attributes, templates' arguments and what is in brackets."""
    while tokens[position]:
        if tokens[position] in _WITH_OPERAND and tokens[position + 1] == "(":
            position = tokens.after(position + 1)
        elif tokens[position] == "<" and tokens[position - 1] != "operator":
            position = _past_angles(tokens, position)
        else:
            yield position
            position = tokens.after(position)


def _declaration(tokens: Tokens, start: int) -> Declaration:
    found = Declaration(start, len(tokens.words))
    seen: list[str] = []
    last = start
    in_initializer = False
    for position in _outline(tokens, start):
        word, previous = tokens[position], seen[-1] if seen else ""
        if word == "{" and "(" in seen and not in_initializer and not _initializes_member(seen):
            found.end, found.is_overload = tokens.after(position), True
            is_deduced = "auto" in seen and "->" not in seen
            found.body = None if is_deduced or "constexpr" in seen else position
            break
        if word == "(" and tokens[position + 1] == "*":  # a pointer to a function
            found.names.add(tokens[tokens.after(position) - 2])
        elif word in ("(", "[", "{", "=", ",", ";", ":") and not in_initializer and _ends_a_name(seen, word):
            found.names.add(previous)
            found.is_overload |= word == "(" or tokens[last + 1] == "<"
        if word == "{" and "enum" in seen:
            inside = tokens.outer(position + 1, tokens.after(position) - 1)
            found.names.update(tokens[at] for at in inside if tokens[at - 1] in ("{", ","))
        if word == ";":
            found.end = position + 1
            found.is_overload |= len(seen) > 1 and seen[-2] in _CLASS_KEYS  # only a forward declaration
            break
        if word in ("=", ",") and "operator" not in seen:
            in_initializer = word == "="
        seen.append(word)
        last = position
    return found


def _initializes_member(seen: list[str]) -> bool:
    """Whether a brace after these words is one in a constructor's list, as in `A::A() : x{1}`."""
    return ":" in seen[seen.index("(") :] and seen[-1].isidentifier()


def _ends_a_name(seen: list[str], word: str) -> bool:
    """Whether the last word seen is being declared. A macro's call has no type before it, and declares nothing."""
    if len(seen) < 2 or not seen[-1].isidentifier() or seen[-1] in _CLASS_KEYS or seen[-2] in ("::", "operator"):
        return seen[:1] == ["using"] and seen[1:2] != ["namespace"] and word == ";"
    if seen[:2] == ["using", "namespace"] or (":" in seen and "{" not in seen):
        return False
    return "(" not in seen or "," in seen
