"""Rewrites the parts of CUDA's syntax that no macro can. What is malformed is left for the compiler to report."""

from pipeline.compilers.emulation.tokens import Tokens

_STORAGE = ("extern", "static", "__shared__")
_CONDITIONS = ("if", "constexpr", "for", "while")


def skipping(reason: str) -> str:
    """A statement that ends the trial as a skip, if it is ever reached."""
    return f'::pipeline_cpu::lacks("{reason}");'


def translate(tokens: Tokens) -> None:
    declared_at_file_scope: set[str] = set()
    file_scope = set(tokens.outer(0))
    for position, word in enumerate(tokens.words):
        if word == "__global__":
            _kernel(tokens, position)
        elif word == "__shared__":
            _shared(tokens, position, declared_at_file_scope if position in file_scope else set())
        elif word in ("asm", "__asm", "__asm__"):
            _assembly(tokens, position, position in file_scope)
        elif word.startswith("<<") and word != "<<" and tokens[position - 1] != "operator":
            _launch(tokens, position)
        elif word == "__noinline__" and tokens[position + 1] not in (")", ","):  # there it is g++'s own attribute
            tokens.edits[position] = ""
        elif word == "main" and position in file_scope:
            tokens.edits[position] = "pipeline_main"  # as an ordinary function, it is dropped for being unused


def _kernel(tokens: Tokens, position: int) -> None:
    """See launch.h for what becomes of a kernel's body."""
    tokens.edits[position] = ""
    body = tokens.find(position, "{", ";")
    if tokens[body] == "{" and body in tokens.partners:
        tokens.append(body, " ::pipeline_cpu::prepare(__func__, [=]() mutable -> void {")
        tokens.append(tokens.partners[body], "); }")


def _launch(tokens: Tokens, position: int) -> None:
    for end in tokens.outer(position):
        if tokens[end] == ";":
            return
        if tokens.words[end : end + 4] == [">", ">", ">", "("] and end + 3 in tokens.partners:
            shape = tokens.spelling(position + 1, end)
            tokens.replace(position, end + 3)
            tokens.append(tokens.partners[end + 3], f", ::pipeline_cpu::launch({shape})")
            return


def _assembly(tokens: Tokens, position: int, at_file_scope: bool) -> None:
    operands = tokens.find(position, "(", ";")
    end = tokens.after(operands)
    before = tokens[tokens.partners.get(position - 1, position) - 1]  # or what precedes the brackets that end there
    is_statement = tokens[position - 1] in ("", ";", "{", "}", ":", "else", "do") or before in _CONDITIONS
    if not is_statement or tokens[operands] != "(" or tokens[end] != ";":  # after a declaration, it names a symbol
        return
    is_empty = tokens[operands + 1] == '""' and tokens[operands + 2] in (":", "::", ")")  # only a hint to the compiler
    statement = ";" if is_empty or at_file_scope else skipping("uses PTX, which the CPU device does not run")
    tokens.replace(position, end + 1, statement)


def _shared(tokens: Tokens, position: int, declared: set[str]) -> None:
    """Turns `__shared__ float a[4];` into a name for that type, and a reference to guarded memory of that type."""
    start, end = _statement_start(tokens, position), tokens.find(position, ";", "}")
    outer = list(tokens.outer(start, end))
    if any(tokens[at] == "=" for at in outer):
        tokens.edits[position] = 'static_assert(false, "a __shared__ variable cannot have an initializer");'
        return
    names = _declarators(tokens, end) if tokens[end] == ";" else []
    if not names:  # an anonymous union, for one
        tokens.edits[position] = "" if any(tokens[at] == "static" for at in outer) else "static"
        return
    for at in outer:
        if tokens[at] in _STORAGE:
            tokens.edits[at] = ""
        elif tokens.is_attribute(at):  # every region starts on a page
            tokens.replace(at, tokens.after(at + 1))
    tokens.edits[position] = "typedef"
    is_dynamic = any(tokens[at] == "extern" for at in outer)
    for at in names:
        name, type_name = tokens[at], f"pipeline_shared_{at}"
        tokens.edits[at] = type_name
        memory = "dynamic_shared()" if is_dynamic else f'static_shared("__shared__ {name}", sizeof({type_name}))'
        if not (is_dynamic and name in declared):  # an extern declaration may be repeated
            tokens.append(end, f" static {type_name}& {name} = *({type_name}*)::pipeline_cpu::{memory};")
        declared.add(name)


def _statement_start(tokens: Tokens, position: int) -> int:
    while tokens[position - 1] not in (";", "{", "}", ":", ""):
        position -= 1
    return position


def _declarators(tokens: Tokens, end: int) -> list[int]:
    """Where a declaration's names are. It is read from its end, since the type before them may hold commas."""
    names, position = [], end - 1
    while True:
        while tokens[position] in ("]", ")") and position in tokens.partners:
            opening = tokens.partners[position]
            if tokens[position] == ")" and not tokens.is_attribute(opening - 1):
                return []
            position = opening - (2 if tokens[position] == ")" else 1)
        if not tokens[position].isidentifier():
            return []
        names.append(position)
        position -= 1
        while tokens[position] in ("*", "const", "volatile", "__restrict__"):
            position -= 1
        if tokens[position] != ",":
            return names
        position -= 1
