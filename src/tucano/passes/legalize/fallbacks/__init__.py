"""Replaces what a target lacks that is older or smaller than today's LiteRT."""

from __future__ import annotations

from functools import wraps

from tucano import ops
from tucano.ir import Op
from tucano.passes.legalize.fallbacks import arithmetic, integers, layers, movement, precision
from tucano.passes.legalize.fallbacks.fallback import Fallback
from tucano.rewrite import Rule
from tucano.rewrite.rule import Outcome
from tucano.targets.kernels import kernel_of, runs
from tucano.targets.litert import LiteRT

# Those that keep the op come first, and the change to another type last.
_FALLBACKS = [
    *precision.WEIGHT_FALLBACKS,
    *layers.FALLBACKS,
    *movement.FALLBACKS,
    *arithmetic.FALLBACKS,
    *integers.FALLBACKS,
    *precision.TYPE_FALLBACKS,
]


def rules_for(target: LiteRT) -> list[Rule]:
    """Rules that replace what the target lacks, and leave all else alone."""

    def bound(fallback: Fallback) -> Rule:
        @wraps(fallback.function)
        def apply(b: ops.Builder, op: Op) -> Outcome:
            # A type that no kernel takes is first changed by the general rules.
            if not target.objection(op) or (kernel_of(op) and not runs(type(op), op.data.type)):
                return None
            return fallback.function(b, op, target)

        return Rule(apply, fallback.roots, fallback.quantized)

    return [bound(fallback) for fallback in _FALLBACKS]
