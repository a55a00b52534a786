"""Rewrites that ask a restricted target what it can take: other weights, types and ranks."""

from __future__ import annotations

from functools import wraps

from tucano.ir import Op
from tucano.ops import Builder
from tucano.passes.legalize.fallbacks import limits, precision, weights
from tucano.passes.legalize.fallbacks.fallback import Fallback, awaits_lower_rank
from tucano.rewrite import Rule
from tucano.rewrite.rule import Outcome
from tucano.targets.kernels import lacking_dtype
from tucano.targets.litert import LiteRT

_BEFORE_DECOMPOSING = [
    weights.scale_channels_after_dequantizing,
    weights.expand_stored_weights,
    weights.look_up_in_int8,
    weights.store_weights_plainly,
    weights.dequantize_hybrid_weights,
    weights.drop_newer_options,
    weights.quantize_weights_per_tensor,
    weights.dense_layer_as_convolution,
    precision.compute_uint8_as_int8,
    precision.use_int32_indices,
    limits.merge_batch_axes,
    limits.concatenate_in_stages,
    limits.merge_axes_above_the_greatest_rank,
]
# These add conversions, which a plainer form of the op may do without.
_AFTER_DECOMPOSING = [precision.compute_in_float, precision.move_in_a_wider_type]


def rules_around(decompose: Rule, target: LiteRT) -> list[Rule]:
    """The fallbacks as rules, with the one that decomposes in its place among them."""

    def bound(fallback: Fallback) -> Rule:
        @wraps(fallback.function)
        def apply(b: Builder, op: Op) -> Outcome:
            # A type that no kernel takes is first changed by the general rules.
            if not target.objection(op) or lacking_dtype(op) is not None:
                return None
            return fallback.function(b, op, target)

        return Rule(apply, fallback.roots, fallback.quantized)

    @wraps(decompose.function)
    def unless_it_broadcasts_too_deep(b: Builder, op: Op) -> Outcome:
        return None if op.elementwise and awaits_lower_rank(op) else decompose.function(b, op)

    return [
        *map(bound, _BEFORE_DECOMPOSING),
        decompose._replace(function=unless_it_broadcasts_too_deep),
        *map(bound, _AFTER_DECOMPOSING),
    ]
