"""Reads the signatures of a CUDA file's functions from its text. No compiler runs, so macros may hide some."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pipeline.compilers.emulation.declarations import declarations
from pipeline.compilers.emulation.tokens import Tokens

_QUALIFIERS = {"const", "volatile", "restrict", "__restrict", "__restrict__", "__grid_constant__", "std", "::", "&"}
_TYPE_WORDS = {"int", "long", "short", "char", "unsigned", "signed", "float", "double", "bool", "class", "typename"}
_NOISE = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//.*|(?s:/\*.*?\*/)""")
_ALIASES = (
    r"\btypedef\s+(?P<type>[\w\s:]+?)\s+(?P<name>\w+)\s*;",
    r"\busing\s+(?P<name>\w+)\s*=\s*(?P<type>[\w\s:]+);",
    r"(?m)^[ \t]*#[ \t]*define[ \t]+(?P<name>\w+)[ \t]+(?P<type>[A-Za-z_][\w \t]*)$",
)
_MOST_ALIASES = 8  # in a row


@dataclass(frozen=True)
class Declared:
    """A parameter of a function or of its template."""

    name: str
    type: str  # without qualifiers, stars and aliases: `unsigned int`
    stars: int = 0
    is_const: bool = False  # of a pointer, what it points to
    default: str = ""


@dataclass(frozen=True)
class Signature:
    name: str  # with its namespaces
    is_kernel: bool
    template: tuple[Declared, ...]
    parameters: tuple[Declared, ...]
    body: str


def _without_comments(text: str) -> str:
    return _NOISE.sub(lambda found: found[1] or " ", text.replace("\\\n", " "))


def _aliases(texts: Iterable[str]) -> dict[str, list[str]]:
    """Where `#if` gives a name several meanings, the last is taken, which is the `#else`. An enum is an int."""
    code = _without_comments("\n".join(texts))
    enums = {name: [base or "int"] for name, base in re.findall(r"\benum\s+(?:class\s+)?(\w+)\s*(?::\s*(\w+))?", code)}
    found = (each for pattern in _ALIASES for each in re.finditer(pattern, code))
    return enums | {each["name"]: re.findall(r"\w+|::", each["type"]) for each in found}


def _listed(tokens: Tokens, start: int) -> Iterator[list[str]]:
    """The words of each item in the list that opens here, with `(` or `<`."""
    first, depth = start + 1, 0
    for position in tokens.outer(first):
        word = tokens[position]
        is_end = word == ")" or (word == ">" and not depth)
        if is_end or (word == "," and not depth):
            words = tokens.words[first:position]
            if words not in ([], ["void"]):
                yield words
            first = position + 1
        if is_end:
            return
        depth += (word == "<") - (word == ">")


def _declared(words: list[str], number: int, aliases: dict[str, list[str]]) -> Declared:
    default = "".join(words[words.index("=") + 1 :]) if "=" in words else ""
    words = words[: words.index("=")] if "=" in words else words
    if "[" in words:  # an array, which is a pointer
        *kind, name = words[: words.index("[")]
        words = [*kind, "*", name]
    typed = [word for word in words[:-1] if word not in _QUALIFIERS and words[-2] != "::"]
    is_named = typed and words[-1].isidentifier() and words[-1] not in _QUALIFIERS | _TYPE_WORDS
    name, words = (words[-1], words[:-1]) if is_named else (f"arg{number}", words)
    for _ in range(_MOST_ALIASES):
        words = [part for word in words for part in aliases.get(word, [word])]
    is_const = "*" in words and "const" in words[: words.index("*")]
    kind = [word for word in words if word not in (*_QUALIFIERS, "*")]
    return Declared(name, " ".join(kind), words.count("*"), is_const, default)


def _namespaces(tokens: Tokens, position: int) -> list[str]:
    around = sorted(start for start, end in tokens.partners.items() if start < position < end)
    heads = (" ".join(tokens.words[max(start - 8, 0) : start]) for start in around)
    return [
        found[1].replace(" ", "") for head in heads if (found := re.search(r"\bnamespace (\w+(?: :: \w+)*)$", head))
    ]


def signatures(text: str, headers: Iterable[str] = ()) -> list[Signature]:
    """The kernels and host functions that the text defines. Its `headers` may name some of their types."""
    tokens, aliases = Tokens(f'# 1 "file"\n{_without_comments(text)}', ()), _aliases([*headers, text])
    found = []
    for declaration in declarations(tokens):
        if declaration.body is None:
            continue
        head = tokens.words[declaration.start : declaration.body]
        # The last list is the parameters', since attributes such as __launch_bounds__ may come before the name.
        lists = [at for at in tokens.outer(declaration.start, declaration.body) if tokens[at] == "("]
        lists = [at for at in lists if tokens[at - 1].isidentifier() and not re.fullmatch(r"__\w+__", tokens[at - 1])]
        if not lists or "__device__" in head or tokens[lists[-1] - 2] == "::":
            continue
        template = _listed(tokens, declaration.start + head.index("template") + 1) if "template" in head else ()
        arguments = tuple(_declared(words, number, {}) for number, words in enumerate(template, 1))
        outer = {name: words for name, words in aliases.items() if all(name != each.name for each in arguments)}
        found.append(
            Signature(
                name="::".join([*_namespaces(tokens, declaration.start), tokens[lists[-1] - 1]]),
                is_kernel="__global__" in head,
                template=arguments,
                parameters=tuple(
                    _declared(words, number, outer) for number, words in enumerate(_listed(tokens, lists[-1]), 1)
                ),
                body=tokens.spelling(declaration.body, declaration.end),
            )
        )
    return found
