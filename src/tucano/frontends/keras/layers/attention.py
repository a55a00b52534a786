"""Attention: Luong's, Bahdanau's, multi-head and grouped-query."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from tucano.frontends.keras.annotations import conformed, misfit
from tucano.frontends.keras.architecture import leaves
from tucano.frontends.keras.arguments import counted, numbers, require_rank
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.layers.activations import masked_softmax
from tucano.frontends.keras.layers.noise import dropped
from tucano.frontends.keras.registry import layer, with_bias, words
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.lib.axes import repeat_elements
from tucano.lib.sizes import product, static_size
from tucano.ops import Builder


def _distances(b: Builder, query: Value, value: Value, axis: int) -> Value:
    """How far each query's position lies after each value's."""
    return b.expand_dims(b.range(b.dim(query, axis)), 1) - b.range(b.dim(value, axis))


def _all_of(masks: Sequence[Value | None]) -> Value | None:
    present = [mask for mask in masks if mask]
    return reduce(operator.and_, present) if present else None


def _score_slots(config: Mapping[str, Any]) -> list[str]:
    slots = ["scale"] if config["use_scale"] else []
    return [*slots, "concat_score_weight"] if config.get("score_mode") == "concat" else slots


@layer("Attention", "AdditiveAttention", slots=_score_slots)
def attention(
    c: Call,
    inputs: list[Value],
    mask: Any = None,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    *,
    use_scale: bool,
    score_mode: str = "dot",
    causal: bool = False,
    dropout: float = 0.0,
) -> list[Any]:
    if len(inputs) < 2:
        raise misfit("it takes a query and a value")
    b, query, value, key = c.b, inputs[0], inputs[1], inputs[-1]
    masks = list(leaves(mask)) if mask else c.masks("inputs")
    counted("masks", conformed("mask", masks[:2], list[Value | None]), 2)
    query_mask, value_mask = (m and b.cast(m, DType.BOOL) for m in masks[:2])

    def scaled(x: Value) -> Value:
        return x * c.weight("scale") if use_scale else x

    if c.layer.kind == "Attention" and score_mode == "dot":
        scores = scaled(b.matmul(query, key, adj_y=True))
    else:
        pairs = b.expand_dims(query, -2) + b.expand_dims(key, -3)
        if c.layer.kind == "AdditiveAttention":
            scores = b.sum(scaled(b.tanh(pairs)), -1)
        else:
            scores = b.sum(b.tanh(scaled(pairs)), -1) * c.weight("concat_score_weight")
    past = _distances(b, query, key, -2) >= 0 if causal or use_causal_mask else None
    visible = _all_of([value_mask and b.expand_dims(value_mask, -2), past])
    shares = dropped(c, masked_softmax(c, scores, visible, -1, c.version >= (3, 16)), dropout)
    y = b.matmul(shares, value)
    y = b.select(b.expand_dims(query_mask, -1), y, 0) if query_mask else y
    passed_on = None if (3, 0) <= c.version < (3, 4) else c.onward_mask("inputs", mask)
    output = Masked(y, passed_on)
    return [output, shares] if return_attention_scores else [output]


def _head_slots(config: Mapping[str, Any]) -> list[str]:
    gate = ["gate"] if config.get("use_gate") else []
    parts = ["query", "key", *gate, "value", "output"]
    roles = with_bias("kernel")(config)
    return [f"{part}_dense/{role}" for part in parts for role in roles]


def _project(c: Call, part: str, x: Value, summed: int = 1) -> Value:
    """By a kernel whose first `summed` axes meet the last ones of `x`."""
    b, kernel = c.b, c.weight(f"{part}_dense/kernel")
    if kernel.rank <= summed or 0 in kernel.shape:
        raise misfit(f"its {part} kernel cannot be {kernel.type}")
    outer, sizes = b.dims(x)[:-summed], b.dims(kernel)
    inner = product(sizes[:summed])
    y = b.matmul(b.reshape(c.real(x), [*outer, inner]), b.reshape(kernel, [inner, -1]))
    if bias := c.optional(f"{part}_dense/bias"):
        y = y + b.reshape(bias, [-1])
    if part == "query":
        y = y * static_size(kernel, -1, "a head's size") ** -0.5
    return b.reshape(y, [*outer, *sizes[summed:]])


_TOLD_BY_WEIGHTS = words(
    """num_heads key_dim value_dim output_shape query_shape key_shape value_shape use_bias use_gate
    head_dim num_query_heads num_key_value_heads flash_attention softmax_robust_masking"""
)


@layer("MultiHeadAttention", "GroupedQueryAttention", slots=_head_slots, ignores=_TOLD_BY_WEIGHTS)
def multi_head_attention(
    c: Call,
    query: Value,
    value: Value,
    key: Value | None = None,
    query_mask: Value | None = None,
    value_mask: Value | None = None,
    key_mask: Value | None = None,
    attention_mask: Any = None,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    *,
    attention_axes: Sequence[int] | None = None,
    sliding_window: int | None = None,
    dropout: float = 0.0,
) -> list[Any]:
    b = c.b
    require_rank("its query", query, 3)
    axes = [normalize_axis(a, query.rank) for a in attention_axes or range(1, query.rank - 1)]
    # Before 2.10 the layer took no masks from its inputs.
    own = [
        c.mask(name, given) if c.version >= (2, 10) else None
        for name, given in (("query", query_mask), ("value", value_mask), ("key", key_mask))
    ]
    passed_on = c.mask("query") if c.version >= (2, 10) else None
    if c.version >= (3, 8) and c.layer.kind == "MultiHeadAttention":
        for given in leaves([c.given.get(name) for name in ("query", "value", "key")]):
            if isinstance(given, Masked):  # Keras takes the masks off the tensors themselves
                given.mask = None
    if attention_mask is not None and not isinstance(attention_mask, Value):
        attention_mask = b.constant(numbers("attention_mask", attention_mask), DType.FLOAT32)
    visible = _all_of(
        [
            *(m and b.expand_dims(m, axis) for m, axis in zip(own, (-1, -2, -2), strict=True)),
            _distances(b, query, value, 1)[None] >= 0 if use_causal_mask else None,
            b.abs(_distances(b, query, value, 1))[None] < sliding_window
            if sliding_window
            else None,
            attention_mask and b.cast(attention_mask, DType.BOOL),
        ]
    )
    # Keras's fused path gives a query that sees nothing the mean of the values.
    is_fused = not (dropout or return_attention_scores or query.rank != 3)
    zeroes = c.version >= (3, 10) and not is_fused

    q, k, v = (
        _project(c, "query", query),
        _project(c, "key", key or value),
        _project(c, "value", value),
    )
    sharing = static_size(q, -2, "the heads") // static_size(k, -2, "the heads")
    k, v = (repeat_elements(b, x, x.rank - 2, sharing) for x in (k, v))
    order = [*(a for a in range(q.rank - 1) if a not in axes), *axes, q.rank - 1]
    q, k, v = (b.transpose(x, order) for x in (q, k, v))
    outer, asking = b.dims(q)[: -len(axes) - 1], b.dims(q)[-len(axes) - 1 : -1]
    asked = b.dims(k)[-len(axes) - 1 : -1]

    def flat(x: Value, sizes: Sequence[Any]) -> Value:
        return b.reshape(x, [*outer, product(sizes), b.dim(x, -1)]) if len(axes) > 1 else x

    scores = b.matmul(flat(q, asking), flat(k, asked), adj_y=True)
    if len(axes) > 1:
        scores = b.reshape(scores, [*outer, *asking, *asked])
    while visible and visible.rank < scores.rank:
        visible = b.expand_dims(visible, max(visible.rank - 2 * len(axes), 0))
    shares = masked_softmax(c, scores, visible, range(-len(axes), 0), zeroes)
    kept = dropped(c, shares, dropout)
    if len(axes) > 1:
        y = b.matmul(b.reshape(kept, [*outer, product(asking), product(asked)]), flat(v, asked))
        y = b.reshape(y, [*outer, *asking, b.dim(v, -1)])
    else:
        y = b.matmul(kept, v)
    y = b.transpose(y, [order.index(a) for a in range(y.rank)])
    if "gate_dense/kernel" in c.layer.weights:
        y = y * b.sigmoid(_project(c, "gate", query))
    output = Masked(_project(c, "output", y, 2), passed_on)
    return [output, shares] if return_attention_scores else [output]
