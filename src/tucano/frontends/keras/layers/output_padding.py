"""Recovers the `output_padding` that Keras 3.0 to 3.14 leave out of a file.

The file may record a shape further on: that of a tensor in a Functional model, or the one that a
layer was built for. Each possible padding is followed to there, in a graph that is thrown away.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tucano.errors import TucanoError, UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD
from tucano.frontends.keras.architecture import Layer, Shape, sources
from tucano.frontends.keras.calls import Call, Masked, agree
from tucano.ir import TensorType, Value, scratch_graph
from tucano.ir.dims import open_dims
from tucano.ops import Builder

Padding: TypeAlias = Sequence[int] | None
_MOST_CANDIDATES = 4096


class _Record(NamedTuple):
    """A shape that Keras recorded, and the layers from the convolution to there."""

    between: list[Layer]
    # None if only the weights and options of those layers tell which sizes fit.
    shape: Shape | None


def recovered_padding(
    c: Call, x: Value, choices: Sequence[range], apply: Callable[[Call, Value, Padding], Value]
) -> Padding:
    """`choices` has the paddings of each axis. None stands unless the file contradicts it."""
    path = c.tracer.path
    if (record := _next_record(path)) is None:
        return None
    # The layers may have been built in another model, for another shape.
    recorded = [path[-1].built_for, *_recorded_inputs(path)]
    shapes = [shape for shape in recorded if shape is not None and len(shape) == x.rank]
    if c.tracer.has_saved_inputs:
        shapes.append(tuple(size if isinstance(size, int) else None for size in x.shape))

    def reaches(shape: Shape, padding: Padding) -> bool | None:
        """None if the layers between cannot be built for it."""
        batch = x.shape[0] if isinstance(x.shape[0], int) else None
        with scratch_graph() as graph, Builder(graph) as b:
            tracer = c.tracer.on(b)
            given = graph.add_input(TensorType(x.dtype, open_dims([batch, *shape[1:]])), "x")
            try:
                y = Masked(apply(Call(tracer, c.layer, {}), given, padding))
                y, *_ = tracer.run_chain(record.between, [y])
            except TucanoError:
                return None
        return record.shape is None or agree(y.value, (None, *record.shape[1:]))

    by_default = [reaches(shape, None) for shape in shapes]
    if any(by_default):
        return None
    candidates = list(itertools.islice(itertools.product(*choices), _MOST_CANDIDATES))
    for shape in shapes:
        if len(fitting := [padding for padding in candidates if reaches(shape, padding)]) == 1:
            c.tracer.recovered_padding = True
            c.b.note("rewritten", "recovered the output_padding that the file lacks")
            return fitting[0]
        if fitting:
            cause = f"the file lacks its output_padding, which may be {fitting[0]} or {fitting[1]}"
            raise UnsupportedError(cause, f"Save it with Keras 3.15 or later. {EXPORT_INSTEAD}")
    if False in by_default:
        cause = f"no output_padding leads to the shape {record.shape} that Keras saved"
        raise UnsupportedError(cause, EXPORT_INSTEAD)
    return None


def _recorded_inputs(path: Sequence[Layer]) -> Iterator[Shape | None]:
    for call in path[-2].calls.get(path[-1].name, ()):
        yield from (source.shape for source in sources(call))


def _next_record(path: Sequence[Layer]) -> _Record | None:
    """`path` leads from the outermost model to the convolution."""
    between: list[Layer] = []
    output = 0
    for inner, outer in itertools.pairwise(reversed(path)):
        if outer.is_sequential and inner in outer.children:
            for layer in _unnested(outer.children[outer.children.index(inner) + 1 :]):
                if (shape := _declared_shape(layer)) is not None:
                    return _Record(between, shape)
                if layer.kind.endswith("Transpose"):
                    return None
                between.append(layer)
        elif outer.is_model:
            taken = (s for calls in outer.calls.values() for call in calls for s in sources(call))
            ours = inner.name, output
            if shape := next((s.shape for s in taken if (s.layer, s.output) == ours), None):
                return _Record(between, shape)
            if ours not in (outputs := [(s.layer, s.output) for s in sources(outer.outputs)]):
                return None
            output = outputs.index(ours)
        elif outer.kind != "SpectralNormalization":
            return _within_a_step(path[: path.index(outer) + 1], between)
    is_telling = any(layer.kind in ("Flatten", "Reshape") for layer in between)
    return _Record(between, None) if is_telling else None


def _within_a_step(path: Sequence[Layer], between: list[Layer]) -> _Record | None:
    """What is recorded right after a TimeDistributed, without the axis of time."""
    if (record := _next_record(path)) is None or record.between or record.shape is None:
        return None
    return _Record(between, (None, *record.shape[2:]))


def _unnested(layers: Sequence[Layer]) -> Iterator[Layer]:
    for layer in layers:
        yield from _unnested(layer.children) if layer.is_sequential else [layer]


def _declared_shape(layer: Layer) -> Shape | None:
    """Of its one input."""
    if layer.is_model:
        layer = next(x for x in layer.children if x.name == sources(layer.inputs)[0].layer)
    declared = layer.config.get("batch_shape") if layer.kind == "InputLayer" else None
    return tuple(declared) if declared else layer.built_for
