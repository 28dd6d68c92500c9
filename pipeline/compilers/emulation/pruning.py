"""Cuts out of a file the code that needs what the CPU device lacks, so that the rest compiles.

A function keeps its signature, and the branch or body that needs such a name becomes a skip, which counts only if it
is reached. Any other declaration is removed, and from then on its own name is lacking too.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from pipeline.compilers.emulation import libraries
from pipeline.compilers.emulation.declarations import Declaration, declarations
from pipeline.compilers.emulation.syntax import skipping
from pipeline.compilers.emulation.tokens import Tokens

# As g++ and clang++ say it. The quotation marks depend on the locale.
_UNDECLARED = re.compile(
    r"error: \W(?:\w*::)*(\w+)\W (?:was not declared|has not been|does not name a|is not a member|in namespace)"
    r"|error: (?:use of undeclared identifier|unknown type name|no \w+ named|there are no arguments to) \W(\w+)"
)
# After any other word, a name is being declared.
_NOT_TYPES = set(
    """return else do case new delete throw sizeof const volatile static extern inline constexpr typedef typename using
    namespace struct class enum public private template friend __global__ __shared__ __noinline__""".split()  # noqa: SIM905
)


def not_emulated(name: str) -> str:
    return f"uses {name}, which the CPU device does not emulate"


class Pruner:
    """Prunes at once what it can tell from the names, and more after each failed compilation."""

    def __init__(self, tokens: Tokens, has_libraries: bool) -> None:
        self._tokens = tokens
        self.causes: dict[str, str] = {}  # for each lacking name, the name of CUDA's that it goes back to
        self.opened: list[str] = []  # the libraries in a `using namespace`, which may declare any name at all
        self._certain: set[str] = set()
        families = [libraries.BUILT_IN_NAMES, *([libraries.LIBRARY_NAMES] if has_libraries else [])]
        words = set(tokens.words)
        self._namespaces = {word for word in words if has_libraries and libraries.LIBRARY_NAMESPACES.fullmatch(word)}
        in_families = (word for word in words if any(family.fullmatch(word) for family in families))
        self._suspects = {word for word in in_families if not tokens.is_in_own_headers(word)}
        # A file may have a namespace of its own by a library's name, or add to a library's.
        self._reopened = {tokens[at - 1] for at, word in enumerate(tokens.words) if word == "{"} & self._namespaces
        self._kept: list[Declaration] = []
        self._own: set[str] = set()  # the names that the file declares at namespace scope
        if tokens.is_balanced and (self._suspects or self._namespaces):
            self._kept = list(declarations(tokens))
            self._own = {name for each in self._kept for name in each.names}
            local = {word for at, word in enumerate(tokens.words) if self._declares(at)}
            self.causes = {name: name for name in self._suspects - self._own - local}
            self._prune()

    def learn_from(self, log: str) -> bool:
        """Reads which names the compiler missed. Says whether any is CUDA's, so that it is worth another try."""
        names = {"".join(groups) for groups in _UNDECLARED.findall(log)}
        for name in names.intersection(re.findall(r"cuda :: std :: (\w+)", " ".join(self._tokens.words))):
            self.causes.setdefault(name, f"cuda::std::{name}")
        new = {name for name in names if self.opened or name in self.causes or name in self._suspects} - self._certain
        for name in new:
            guess = f"{name}, presumably of {self.opened[0]}" if self.opened else name
            self.causes.setdefault(name, guess)
        self._certain |= new
        self._prune()
        return bool(new)

    def _declares(self, position: int) -> bool:
        """Whether this looks like a declaration of the word, as of a parameter that shares a lacking name."""
        before, after = self._tokens[position - 1], self._tokens[position + 1]
        if before == ",":
            return after in ("=", ";", "[")
        if before in ("*", "&", ">"):
            return after in ("=", ",", ")", ";", "[")
        return before.isidentifier() and before not in _NOT_TYPES and after != "::"

    def _uses(self, start: int, end: int, within: Declaration) -> Iterator[tuple[int, str]]:
        """Where lacking names are used in this range, each with its cause."""
        tokens = self._tokens
        for position in range(start, end):
            word, before, after = tokens.words[position], tokens[position - 1], tokens[position + 1]
            if word in self._namespaces and before != "::" and after == "::":
                member = tokens[position + 2]
                if member != "std" and not (word in self._reopened and member in self._own):
                    yield position, f"{word}::{member}"
            elif word in self._namespaces and after == ";" and tokens[position - 2] != word:
                if before == "namespace" or (before == "=" and tokens[position - 3] == "namespace"):
                    yield position, word
            elif word in self.causes and before not in (".", "->"):
                places = (at for at in range(within.start, within.end) if tokens.words[at] == word)
                if word in self._certain or not any(map(self._declares, places)):
                    yield position, self.causes[word]

    def _prune(self) -> None:
        while self._remove_declarations():
            pass
        for each in self._kept:
            if each.body is not None:
                self._hollow(each, each.body)

    def _remove_declarations(self) -> bool:
        """One pass over the file. Says whether anything was removed."""
        tokens, kept = self._tokens, []
        overloads = defaultdict(list)
        for each in self._kept:
            use = next(self._uses(each.start, each.body or each.end, each), None)
            if use is None:
                kept.append(each)
                continue
            tokens.replace(each.start, each.end)
            if tokens.words[each.start : each.start + 2] == ["using", "namespace"] and use[1] != "nvcuda":
                self.opened.append(use[1])
            for name in each.names:
                if each.is_overload:
                    overloads[name].append(use[1])
                else:
                    self.causes.setdefault(name, use[1])
        for name in overloads.keys() - {name for each in kept for name in each.names}:
            self.causes.setdefault(name, overloads[name][0])
        has_removed, self._kept = len(kept) < len(self._kept), kept
        return has_removed

    def _hollow(self, function: Declaration, body: int) -> None:
        """Replaces the innermost branch around each use, or else the whole body."""
        tokens, causes = self._tokens, dict[int, str]()
        for position, cause in self._uses(body, function.end, function):
            around = (at for at in range(position, body, -1) if tokens[at] == "{" and tokens.partners[at] > position)
            causes.setdefault(next(filter(self._opens_branch, around), body), cause)
        for opening in sorted(causes, reverse=True):  # an outer block replaces those within it
            tokens.replace(opening, tokens.after(opening), f"{{ {skipping(not_emulated(causes[opening]))} }}")

    def _opens_branch(self, brace: int) -> bool:
        tokens = self._tokens
        if tokens[brace - 1] == ")":
            return tokens[tokens.partners[brace - 1] - 1] in ("if", "constexpr")
        return tokens[brace - 1] == "else" or (tokens[brace - 1] == ":" and tokens[brace - 3] == "case")
