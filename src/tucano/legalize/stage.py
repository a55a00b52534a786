"""The order of the legalizing steps."""

from __future__ import annotations

from importlib import import_module

from tucano.ir import Model
from tucano.legalize import faults, special
from tucano.legalize.target import Target
from tucano.legalize.verdict import refuse_unsupported
from tucano.rewrite import apply_rules


def legalize(model: Model, target: Target, *, final: bool = True) -> bool:
    """Rewrite what the target cannot run, and refuse what is left. Returns whether it changed.

    Unless `final`, FakeQuant ops stay for the quantizer.
    """
    targets = import_module("tucano.legalize.targets") if target.runtime else None
    rules = [*(targets.rules_for(target) if targets else ()), *special.RULES, *faults.RULES]
    changed = apply_rules(model, rules)
    refuse_unsupported(model, target)
    if targets and final:
        targets.check(model, target)
    return changed
