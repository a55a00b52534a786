"""Avoids the forms that LiteRT's GPU accelerator takes and then miscomputes, or crashes on.

Each rule writes a form that the accelerator gets right, or one that it leaves to the CPU. The first
is preferred, since the accelerator runs only the longest stretch of a graph that it can take. An
open size counts as any size.
"""

from __future__ import annotations

from functools import partial

from tucano.ir import Model, Op
from tucano.ops import Builder, SelectV2
from tucano.passes.legalize.gpu import convolutions, elementwise, layers, merges, movement, segments
from tucano.passes.legalize.gpu.channel_padding import clear_spare_lanes
from tucano.passes.legalize.gpu.workarounds import (
    broadcast_leading_ones,
    hoist_copies_of_constants,
    merge_views,
)
from tucano.rewrite import Rule, Skip, apply_rules
from tucano.rewrite.rule import Outcome
from tucano.targets.gpu import GPU
from tucano.targets.litert import LiteRT

RULES = [*elementwise.RULES, *convolutions.RULES, *layers.RULES, *movement.RULES]


def avoid_gpu_faults(model: Model, target: LiteRT) -> bool:
    """Returns whether it changed anything. Folding or optimizing afterwards would undo it."""
    if GPU not in target.delegates:
        return False
    rules = RULES
    if model.semantics.framework_results:
        rules = [*convolutions.ROUNDING_RULES, *rules]
    fences = merges.rules_for(model)
    if segments.has_work_for_gpu(model):
        rules = [segments.size_segments_early_for_gpu, *rules]
    if not target.is_current:
        held = partial(_held_to, target)
        rules, fences = list(map(held, rules)), list(map(held, fences))
    if changed := apply_rules(model, rules, folding=False):
        apply_rules(model, [merge_views, broadcast_leading_ones], folding=False)
        for graph in model.graphs():
            hoist_copies_of_constants(graph)
    changed |= apply_rules(model, fences, folding=False)
    for graph in model.graphs() if target.has(SelectV2) else ():
        changed |= clear_spare_lanes(graph, model.notes)
    return changed


def _held_to(target: LiteRT, rule: Rule) -> Rule:
    """The rule, held back where an older release cannot run what it builds."""

    def function(b: Builder, op: Op) -> Outcome:
        added = op.previous
        outcome = rule.function(b, op)
        while (added := added.next) is not op:
            if cause := target.objection(added):
                return Skip(cause)
        return outcome

    function.__name__ = rule.function.__name__
    return rule._replace(function=function)
