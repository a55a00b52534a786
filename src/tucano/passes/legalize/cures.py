"""Binds a rule to the checks whose findings it works round."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tucano.ir import Op
from tucano.ir.semantics import Semantics
from tucano.ops import Builder
from tucano.rewrite import Rule, rule
from tucano.rewrite.rule import Outcome, RuleFunction
from tucano.targets.target import Check, Target


class Cure(NamedTuple):
    """A rule that waits to be bound to the engines that have its checks."""

    rule: Rule
    checks: tuple[Check, ...]


def cures(*checks: Check, quantized: bool = False) -> Callable[[RuleFunction], Cure]:
    """Like `rule`, for a function that sees only the ops on which one of these checks fires."""
    return lambda function: Cure(rule(quantized=quantized)(function), checks)


def bind_cures(
    listed: Iterable[Cure], engines: Sequence[Target], semantics: Semantics
) -> list[Rule]:
    """Rules, in the same order, for those checks that the engines have.

    A deviation is left as it is in a model that means what its kernels compute.
    """
    return [
        _bound(cure.rule, check, engine)
        for cure in listed
        for check in cure.checks
        if check.kind != "deviation" or semantics.framework_results
        for engine in engines
        if check in engine.checks
    ]


def _bound(general: Rule, check: Check, engine: Target) -> Rule:
    method, replace = check.method, general.function

    def function(b: Builder, op: Op) -> Outcome:
        # As `engine.finds` does, less one call for each op of the model.
        if method(engine, op) and not engine.is_exempt(check, op):
            return replace(b, op)
        return None

    shared = [kind for kind in general.roots if issubclass(kind, check.classes)]
    shared += [kind for kind in check.classes if issubclass(kind, general.roots)]
    return general.wrapped_in(function)._replace(roots=tuple(shared))
