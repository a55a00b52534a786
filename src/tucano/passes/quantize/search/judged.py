"""Finds the tensors by which each output is judged, and tells class scores from other numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tucano import ops
from tucano.ir import Model, Op, Value
from tucano.ops.detection import Suppression
from tucano.ops.state import Random
from tucano.passes.optimize.matching import is_unclamped
from tucano.passes.quantize.operands import stored, weights_of

# Which elements come out of these, and in what order, hangs on the last bit of their operands.
_SORTS = ops.TopK, ops.ArgReduction, ops.Where, ops.Unique
# What follows these stays incomparable even behind further layers.
_DRAWS = Suppression, ops.DetectionPostProcess, Random, ops.Multinomial
_LINEAR = ops.Add, ops.Sub, ops.Mul, ops.Mean, ops.AveragePool2D, ops.Resize
NAME_OF_SCORES = re.compile("logit|score|prob|class", re.IGNORECASE)
_NAME_OF_OTHERS = re.compile("embed|feature|hidden|state|cache|box|landmark", re.IGNORECASE)
# A convolution with no more channels than this is taken to give an image.
_MOST_COLOURS = 4


class Judged(NamedTuple):
    """A tensor that stands for an output, and mostly is that."""

    output: str
    value: Value
    is_output: bool
    # For class scores, the tensor before any softmax, and whether it is known to hold logits.
    scores: Value | None = None
    are_logits: bool = False


def output_names(model: Model) -> Iterator[tuple[str, Value]]:
    """With several signatures, each name has its signature's key in front."""
    several = len(model.signatures) > 1
    for key, graph, _, names in model.signatures:
        for name, value in zip(names, graph.outputs, strict=True):
            yield f"{key}/{name}" if several else name, value


def judged_tensors(model: Model) -> list[Judged]:
    """Ids, counts and what follows a suppression or a sort give way to the tensors before them."""
    chosen = _chosen_values(model)
    return [
        Judged(name, value, value is output, *_class_scores(value, name if value is output else ""))
        for name, output in output_names(model)
        for value in _traced_back(output, chosen)[0]
    ]


def values_of(judged: Iterable[Judged]) -> list[Value]:
    """The tensors, and the scores that decide their winners."""
    return list(dict.fromkeys(x for each in judged for x in (each.value, each.scores) if x))


def unjudged_stages(model: Model) -> dict[str, list[Op]]:
    """By output, the ops between it and the tensors that stand for it, if any is a layer."""
    chosen = _chosen_values(model)
    passed = {name: _traced_back(output, chosen)[1] for name, output in output_names(model)}
    return {name: own for name, own in passed.items() if any(map(_is_layer, own))}


def unjudged_layers(model: Model) -> dict[str, list[Op]]:
    """By output, the layers of those stages."""
    return {name: list(filter(_is_layer, own)) for name, own in unjudged_stages(model).items()}


def _is_layer(op: Op) -> bool:
    return weights_of(op) is not None or isinstance(op, ops.Cell)


def _chosen_values(model: Model) -> set[Value]:
    """Those that a suppression or a sort of computed floats has picked or ordered.

    A layer ends a sort's reach: what a mixture of experts gives can be compared again.
    """
    inexact = {x for op in model.ops() for x in op.outputs if x.dtype.is_float}
    inexact = _reached(model, inexact, through_layers=True)
    sorts = [op for op in model.ops() if isinstance(op, _SORTS) and op.data in inexact]
    draws = [op for op in model.ops() if isinstance(op, _DRAWS)]
    picked = _reached(model, {x for op in sorts for x in op.outputs}, through_layers=False)
    return picked | _reached(model, {x for op in draws for x in op.outputs}, through_layers=True)


def _reached(model: Model, starts: set[Value], *, through_layers: bool) -> set[Value]:
    crossing: dict[Value, list[Value]] = {}
    for op in model.ops():
        for sources, results in op.crossings() if op.graph_names else ():
            for source, result in zip(sources, results, strict=False):
                crossing.setdefault(source, []).append(result)
    reached, pending = set(starts), list(starts)
    while pending:
        value = pending.pop()
        users = [op for op in value.users if not (op.graph_names or op.gives_shape)]
        following = [x for op in users if through_layers or not weights_of(op) for x in op.outputs]
        fresh = {*following, *crossing.get(value, ())} - reached
        reached |= fresh
        pending += fresh
    return reached


def _traced_back(output: Value, chosen: set[Value]) -> tuple[list[Value], list[Op]]:
    """The nearest tensors that can be compared, and the ops on the way from them."""
    found, seen, passed = [], [output], []
    for value in seen:
        if (op := value.producer) is None or stored(value) or op.gives_shape:
            continue
        if value in chosen or _is_discrete(value):
            seen += [x for x in dict.fromkeys(_sources(op, value, chosen)) if x not in seen]
            passed.append(op)
        elif not isinstance(op, ops.StateTensor):
            found.append(value)
    return found, list(dict.fromkeys(passed))


def _is_discrete(value: Value) -> bool:
    while isinstance(value.producer, ops.View | ops.Transpose | ops.Cast):
        if not value.dtype.is_float:
            return True
        value = value.producer.data
    is_number = value.dtype.is_float or value.dtype.is_complex or value.type.quantization
    return not is_number or isinstance(value.producer, ops.Rounding)


def _sources(op: Op, result: Value, chosen: set[Value]) -> list[Value]:
    """A loop with layers, such as a decoder, is entered at whatever it picks."""
    if isinstance(op, ops.While) and any(_is_layer(x) for g in op.body_subgraph.walk() for x in g):
        return [*(x for x in op.body_subgraph.outputs if x in chosen), *op.operands]
    if isinstance(op, ops.If | ops.StableHloComposite):
        position = list(op.outputs).index(result)
        return [*(graph.outputs[position] for graph in op.subgraphs), *op.operands]
    return list(op.operands)


def _class_scores(value: Value, name: str) -> tuple[Value | None, bool]:
    classes = (value.type.shape or (1,))[-1]
    if not isinstance(classes, int) or classes < 2 or not value.dtype.is_float:
        return None, False
    op = _behind_views(value).producer
    if isinstance(op, ops.Softmax | ops.LogSoftmax):
        is_plain = op.x.producer is not None and getattr(op, "beta", 1) == 1
        return (op.x, True) if is_plain else (value, False)
    if _NAME_OF_OTHERS.search(name):
        return None, False
    if any(_takes_winner(user) for user in value.users) or NAME_OF_SCORES.search(name):
        return value, _is_linear_head(value)
    return (value if name and _is_linear_head(value) else None), False


def _takes_winner(op: Op) -> bool:
    return isinstance(op, ops.ArgMax) and op.axis.ints in ([-1], [op.x.rank - 1])


def _behind_views(value: Value) -> Value:
    """The same rows, before any reshape or pick among them."""
    while isinstance(op := value.producer, ops.View | ops.Slice | ops.StridedSlice):
        if (op.data.type.shape or ())[-1:] != (value.type.shape or ())[-1:]:
            break
        value = op.data
    return value


def _is_linear_head(value: Value) -> bool:
    """Whether it comes from its layer as logits do, and is no image."""
    head, channels = linear_head(value), value.shape[-1]
    has_many = isinstance(channels, int) and channels > _MOST_COLOURS
    is_image = isinstance(head, ops.Convolution) and value.rank > 2 and not has_many
    return head is not None and not is_image


def linear_head(value: Value) -> Op | None:
    """The layer with no activation that gives it, perhaps scaled or pooled."""
    op = _behind_views(value).producer
    while op is not None and is_unclamped(op):
        if weights_of(op):
            return op
        computed = [x for x in op.operands if x.constant is None]
        passes_on = isinstance(op, _LINEAR) and len(computed) == 1
        op = _behind_views(computed[0]).producer if passes_on else None
    return None
