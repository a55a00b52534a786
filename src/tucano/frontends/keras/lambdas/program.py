"""Turns a function's instructions into a list of expressions, each of earlier ones."""

from __future__ import annotations

from typing import Any, NamedTuple

from tucano.errors import UnsupportedError
from tucano.frontends.keras.lambdas.bytecode import (
    DIALECTS,
    NOT_STRAIGHT,
    Instruction,
    instructions,
)
from tucano.frontends.keras.lambdas.marshalled import Code

_MOST_EXPRESSIONS = 5000
_MOST_ITEMS = 1000
# *args, **kwargs, and generators of any kind.
_UNREAD_FLAGS = 0x04 | 0x08 | 0x20 | 0x80 | 0x100 | 0x200


class Expression(NamedTuple):
    """`operands` are the places of earlier expressions.

    | kind | detail |
    |---|---|
    | constant | its value |
    | variable | the name of a parameter, or of a variable of the closure |
    | global, imported | a dotted path |
    | attribute | its name |
    | operator | its symbol |
    | call | the keywords of its last arguments. The first operand is the function. |
    | call_with_items | none. The operands are the function and a sequence, as in `f(*x)`. |
    | unpack | how many items there must be |
    | index, slice, tuple, list, join, freeze | none. A join is a list, and a freeze its tuple. |
    """

    kind: str
    detail: Any = None
    operands: tuple[int, ...] = ()


class Program(NamedTuple):
    """What a function computes, and the place of the expression that it returns."""

    code: Code
    expressions: list[Expression]
    result: int

    def paths(self) -> list[Expression]:
        """The globals and imports that are used as they are, and not just for an attribute."""
        used = {self.result, *(place for x in self.expressions for place in x.operands)}
        named = (self.expressions[place] for place in sorted(used))
        return [x for x in named if x.kind in ("global", "imported")]


def program_of(codes: list[Code]) -> Program:
    """The one meaning that these readings of a function have, whichever Python wrote it."""
    programs, refusal = [], UnsupportedError(NOT_STRAIGHT)
    for code, dialect in ((c, d) for c in codes for d in DIALECTS if c.layout in d.layouts):
        try:
            steps = instructions(code, dialect)
        except UnsupportedError:
            continue
        try:
            programs.append(_Machine(code).follow(steps))
        except UnsupportedError as error:
            refusal = error
    if not programs:
        raise refusal
    if any(other != programs[0] for other in programs[1:]):
        raise UnsupportedError("its bytecode means different things in different Pythons")
    return programs[0]


def _is_literal(constant: Any) -> bool:
    """Of a bounded size: the items of a tuple may all be one other tuple."""
    items = [constant]
    for item in items:
        if type(item) is tuple:
            items += item
        elif not (item is None or item is ... or isinstance(item, int | float | complex | str)):
            return False
        if len(items) > _MOST_ITEMS:
            return False
    return True


class _Machine:
    """Python's stack, with the places of expressions on it."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._expressions: list[Expression] = []
        self._stack: list[int] = []
        self._keywords: Any = ()
        self._variables = {n: self._add("variable", n) for n in (*code.parameters, *code.free)}

    def _add(self, kind: str, detail: Any = None, *operands: int) -> int:
        if len(self._expressions) >= _MOST_EXPRESSIONS:
            raise UnsupportedError(f"it has more than {_MOST_EXPRESSIONS:,} steps")
        self._expressions.append(Expression(kind, detail, operands))
        return len(self._expressions) - 1

    def _pop(self, count: int) -> list[int]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _push(self, kind: str, detail: Any = None, count: int = 0) -> None:
        self._stack.append(self._add(kind, detail, *self._pop(count)))

    def _popped_constant(self) -> Any:
        if (expression := self._expressions[self._stack.pop()]).kind != "constant":
            raise UnsupportedError(NOT_STRAIGHT)
        return expression.detail

    def _attribute(self, owner: int, name: str) -> int:
        kind, path, _ = self._expressions[owner]
        if kind in ("global", "imported"):
            return self._add(kind, f"{path}.{name}")
        return self._add("attribute", name, owner)

    def follow(self, steps: list[Instruction]) -> Program:
        if self._code.flags & _UNREAD_FLAGS:
            raise UnsupportedError("it takes *args or **kwargs, or yields")
        try:
            for step in steps[:-1]:
                self._step(*step)
            if steps[-1].name == "return" and len(self._stack) == 1:
                return Program(self._code, self._expressions, self._stack[0])
        except LookupError:
            pass
        raise UnsupportedError(NOT_STRAIGHT)

    def _step(self, name: str, argument: Any) -> None:
        stack = self._stack
        match name:
            case "constant" if _is_literal(argument):
                self._push(name, argument)
            case "global":
                self._push(name, argument)
            case "load":
                stack.append(self._variables[argument])
            case "store":
                self._variables[argument] = stack.pop()
            case "pop":
                stack.pop()
            case "copy":
                stack.append(stack[-argument])
            case "swap":
                stack[-1], stack[-argument] = stack[-argument], stack[-1]
            case "attribute":
                stack.append(self._attribute(stack.pop(), argument))
            case "import":
                wanted, level = self._popped_constant(), self._popped_constant()
                path = argument if wanted else argument.partition(".")[0]
                self._push("imported", f".{path}" if level else path)
            case "import_from":
                stack.append(self._attribute(stack[-1], argument))
            case "operator":
                self._push(name, argument, 2)
            case "negate" | "invert":
                self._push("operator", name, 1)
            case "index":
                self._push(name, None, 2)
            case "slice" if argument in (2, 3):
                self._push(name, None, argument)
            case "tuple" | "list":
                self._push(name, None, argument)
            case "append" | "extend" if argument == 1:
                if name == "append":
                    self._push("list", None, 1)
                self._push("join", None, 2)
            case "join_lists" | "join_tuples":
                self._push("join", None, argument)
                if name == "join_tuples":
                    self._push("freeze", None, 1)
            case "freeze":
                self._push(name, None, 1)
            case "unpack":
                items = self._add(name, argument, stack.pop())
                for place in reversed(range(argument)):
                    stack.append(self._add("index", None, items, self._add("constant", place)))
            case "keywords":
                self._keywords = argument
            case "call" | "call_with_keywords":
                self._call(argument, self._keywords if name == "call" else self._popped_constant())
            case "call_with_items" if argument == 0:
                self._push(name, None, 2)
            case _:
                raise UnsupportedError(NOT_STRAIGHT)

    def _call(self, count: int, keywords: Any) -> None:
        are_names = type(keywords) is tuple and all(type(word) is str for word in keywords)
        if not are_names or len(keywords) > count:
            raise UnsupportedError(NOT_STRAIGHT)
        self._push("call", keywords, count + 1)
        self._keywords = ()
