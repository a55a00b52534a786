"""Makes a model of an ONNX graph, with the inputs, outputs and constants that the user chose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tucano.errors import InvalidModelError, UnsupportedError, UsageError, suggestion
from tucano.formats.onnx.graph import Body, Declared, read_by
from tucano.formats.onnx.model import StoredModel
from tucano.formats.onnx.tensors import MALFORMED, dtype_from_proto
from tucano.frontends.limits import check_given_shape
from tucano.frontends.onnx.items import Item, TensorSequence
from tucano.frontends.onnx.tracer import Tracer
from tucano.frontends.options import ImportOptions
from tucano.ir import DType, Graph, Model, Signature, TensorType, Value, scratch_graph
from tucano.ir.dims import open_dims
from tucano.ir.literals import constant_tensor
from tucano.ops import Builder

_SIGNATURE = "serving_default"
# What exporters call a size that they have no name for.
_NO_NAMES = frozenset({"?", "-1", "None", "none", "unk", "unknown", "dynamic", "*"})


def import_model(stored: StoredModel, options: ImportOptions) -> Model:
    """The model has one signature, whose keys are the names of the ONNX values."""
    for key in options.signatures:
        if key != _SIGNATURE:
            raise UsageError(f"there is no signature {key!r}", suggestion(key, [_SIGNATURE]))
    if not (stored.graph.outputs or options.outputs):
        raise InvalidModelError("the graph has no outputs", MALFORMED)
    model = Model()
    model.signatures = [_Importer(stored, options).signature(model)]
    for graph in reversed(model.graphs()):
        graph.remove_dead_ops()
    return model


def value_name(body: Body, name: str) -> str:
    """The value that a user means: one of this name, or a result of the node of this name."""
    if name in body.producers or name in body.inputs or name in body.initializers:
        return name
    node_name, _, index = name.rpartition(":")
    for node in body.nodes:
        if node.name == name and any(node.outputs):
            return next(filter(None, node.outputs))
        if node.name == node_name and index in map(str, range(len(node.outputs))):
            return value_name(body, node.outputs[int(index)])
    known = [*body.inputs, *body.producers]
    raise UsageError(f"there is no tensor {name!r}", suggestion(name, known))


class _Importer:
    def __init__(self, stored: StoredModel, options: ImportOptions) -> None:
        self._body = body = stored.graph
        self._tracer = Tracer(stored, options)
        self._shapes = {value_name(body, name): shape for name, shape in options.inputs.items()}
        self._constants = {value_name(body, name): x for name, x in options.constants.items()}
        self._outputs = [value_name(body, name) for name in options.outputs] or body.outputs
        # Old files list their weights among the inputs.
        self._own_inputs = [name for name in body.inputs if name not in body.initializers]
        self._is_cut = bool(options.outputs) or not set(self._own_inputs).issuperset(self._shapes)
        self._named_sizes = self._sizes_given()

    def signature(self, model: Model) -> Signature:
        graph = Graph("main")
        with Builder(graph, model.notes) as b:
            names = self._input_names()
            given = {name: self._input(b, name) for name in names}
            given |= {name: self._constant(b, name, x) for name, x in self._constants.items()}
            results = self._tracer.trace_main(b, given, self._outputs)
            values = [_output(b, *pair) for pair in zip(self._outputs, results, strict=True)]
        graph.set_outputs(values, self._outputs)
        return Signature(_SIGNATURE, graph, names, list(self._outputs))

    def _input_names(self) -> list[str]:
        """In the model's order, unless the user has named them all."""
        names = list(dict.fromkeys([*self._own_inputs, *self._shapes]))
        if self._is_cut:
            steps = self._body.schedule(self._outputs, {*self._shapes, *self._constants})
            needed = read_by(steps, self._outputs)
            names = [name for name in names if name in needed or name in self._shapes]
        if self._shapes.keys() >= set(names) - self._constants.keys():
            names = list(self._shapes)
        return [name for name in names if name not in self._constants]

    def _sizes_given(self) -> dict[str, int]:
        """A named size that the user has fixed in one input is the same in the others."""
        sizes: dict[str, int] = {}
        for name, shape in self._shapes.items():
            declared = self._body.declared.get(name, Declared()).shape
            for label, size in zip((declared or ())[::-1], (shape or ())[::-1], strict=False):
                if isinstance(label, str) and size >= 0:
                    sizes.setdefault(label, size)
        return sizes

    def _declared_type(self, name: str) -> TensorType | None:
        declared = self._body.declared.get(name, Declared())
        if not declared.data_type:
            return None
        dtype = dtype_from_proto(declared.data_type)
        if declared.shape is None:
            return TensorType(dtype, None)
        # Open sizes stay apart: exporters reuse a name for sizes that differ.
        shape: list[int | None] = [None] if declared.is_sequence else []
        for axis, size in enumerate(declared.shape):
            if isinstance(size, str):
                is_telling = size not in (*_NO_NAMES, *declared.shape[:axis])
                size = self._named_sizes.get(size) if is_telling else None
            shape.append(size)
        return TensorType(dtype, open_dims(shape))

    def _model_input_type(self, name: str) -> TensorType:
        if (type := self._declared_type(name)) is None:
            cause = f"the input {name!r} is neither a tensor nor a sequence of tensors"
            raise UnsupportedError(cause, "Cut the graph after it with --input.")
        return type

    def _type(self, name: str) -> TensorType:
        """Of any value. Inside the graph, it is what the nodes before it show."""
        if name in self._own_inputs:
            return self._model_input_type(name)
        with scratch_graph() as graph, Builder(graph) as b:
            given: dict[str, Item] = {}
            for own in self._own_inputs:
                if self._declared_type(own) is not None:
                    given[own] = self._input(b, own)
                else:
                    given[own] = graph.add_input(TensorType(DType.UNKNOWN, None))
            (result,) = self._tracer.trace_main(b, given, [name])
        if not isinstance(result, Value):
            raise UsageError(f"{name!r} is not a tensor", "Cut the graph elsewhere.")
        if result.dtype is not DType.UNKNOWN:
            return TensorType(result.dtype, result.type.refreshed().shape)
        return self._declared_type(name) or TensorType(DType.UNKNOWN, None)

    def _input(self, b: Builder, name: str) -> Item:
        type = self._type(name)
        if type.dtype is DType.UNKNOWN:
            type = type.with_dtype(DType.FLOAT32)
            b.note("warning", f"the model does not tell the type of {name!r}, so it is float32")
        if (shape := self._shapes.get(name)) is not None:
            type = _reshaped(name, type, shape)
        value = b.graph.add_input(type, name)
        declared = self._body.declared.get(name, Declared())
        if declared.is_optional:
            b.note("notice", f"the optional input {name!r} must always be given")
        if not declared.is_sequence:
            return value
        b.note("notice", f"the sequence {name!r} is one tensor, with a row for each element")
        return TensorSequence.of_rows(b, value)

    def _constant(self, b: Builder, name: str, given: Any) -> Value:
        return b.constant(constant_tensor(name, given, self._type(name)), name=name)


def _reshaped(name: str, type: TensorType, shape: Sequence[int]) -> TensorType:
    check_given_shape(name, shape)
    if type.shape is not None and len(shape) != len(type.shape):
        cause = f"{name!r} is {type}, so it cannot have the shape {list(shape)}"
        raise UsageError(cause, f"Give {len(type.shape)} sizes.")
    return type.with_shape(open_dims(shape))


def _output(b: Builder, name: str, item: Item) -> Value:
    if isinstance(item, Value):
        return item
    if not isinstance(item, TensorSequence):
        cause = f"the output {name!r} is an optional that holds nothing"
    elif not item.is_uniform:
        cause = f"the output {name!r} is a sequence whose elements may differ in shape"
    else:
        b.note("notice", f"the sequence {name!r} is one tensor, with a row for each element")
        return item.stack(b)
    raise UnsupportedError(cause, "Choose other outputs with --output.")
