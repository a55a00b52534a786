"""A rule is a function from a builder and an op to the op's replacement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias, overload

from tucano.ir import Op, Value
from tucano.ops import Builder


class Skip(NamedTuple):
    """The pattern is there, but the rule may not fire. Users see the reason in the report."""

    reason: str


Outcome: TypeAlias = Value | Sequence[Value] | Skip | None
RuleFunction: TypeAlias = Callable[[Builder, Any], Outcome]


class Rule(NamedTuple):
    """`function` is tried on ops of the classes in `roots`. Make one with `@rule`."""

    function: RuleFunction
    roots: tuple[type[Op], ...]
    quantized: bool

    @property
    def title(self) -> str:
        """The function's name, as the report shows it."""
        return self.function.__name__.strip("_").replace("_", " ")

    def wrapped_in(self, function: RuleFunction) -> Rule:
        """The rule under the same title, with a function that calls its own."""
        function.__name__ = self.function.__name__
        return self._replace(function=function)


@overload
def rule(function: RuleFunction, /) -> Rule: ...
@overload
def rule(*, quantized: bool) -> Callable[[RuleFunction], Rule]: ...
def rule(
    function: RuleFunction | None = None, /, *, quantized: bool = False
) -> Rule | Callable[[RuleFunction], Rule]:
    """Make a rule for the op classes that the function's second parameter is annotated with.

    It returns a value for each result, None for "not my pattern", or a Skip. What it builds goes
    before the op. It sees an op with a quantized operand or result only if `quantized` is set.
    """
    if function is None:
        return lambda function: rule(function)._replace(quantized=quantized)
    return Rule(function, annotated_classes(function), quantized)


def annotated_classes(function: Callable[..., Any]) -> tuple[type[Op], ...]:
    """The op classes that a function's second parameter is annotated with."""
    annotation = function.__annotations__[function.__code__.co_varnames[1]]
    classes = []
    for name in annotation.split("|"):
        first, *attributes = name.strip().split(".")
        classes.append(reduce(getattr, attributes, function.__globals__[first]))
    return tuple(classes)
