"""A fallback is a rule that sees only the ops that the runtime cannot run, and that runtime."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from tucano.ir import Op
from tucano.ops import Builder
from tucano.rewrite import rule
from tucano.rewrite.rule import Outcome
from tucano.targets.litert import LiteRT

_Function: TypeAlias = Callable[[Builder, Any, LiteRT], Outcome]


class Fallback(NamedTuple):
    function: _Function
    roots: tuple[type[Op], ...]
    quantized: bool


def fallback(function: _Function) -> Fallback:
    """For the op classes that the second parameter is annotated with, unless they are quantized."""
    return Fallback(function, rule(function).roots, False)  # type: ignore[arg-type]


def quantized_fallback(function: _Function) -> Fallback:
    """The same, for ops that are quantized or not."""
    return fallback(function)._replace(quantized=True)
