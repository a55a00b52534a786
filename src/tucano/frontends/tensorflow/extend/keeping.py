"""`--keep`: a named region becomes one op, which is a custom op or carries its body."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tucano.errors import InvalidModelError, UnsupportedError, UsageError, listing
from tucano.formats.tensorflow.attributes import FunctionName
from tucano.frontends.options import ImportOptions
from tucano.ir import DType, Effect, Graph, Model, Tensor, Value
from tucano.ops import Builder, StableHloComposite, TfOp

Region: TypeAlias = Callable[[Builder, Sequence[Value]], Sequence[Value]]


def keep_region(
    b: Builder,
    name: str,
    attributes: Mapping[str, Any],
    operands: Sequence[Value],
    body: Region,
    options: ImportOptions,
) -> list[Value] | None:
    """The results of one op that stands for `body`, or None if the user does not keep this name.

    Call it for every region, so that `require_kept` knows the names. The attributes are values of
    `formats.tensorflow.attributes`. The body runs once, and sees constant operands as constants.
    """
    if options.keep:
        b.note("keepable", name)
    if (form := options.keep.get(name)) is None:
        return None
    notes = len(b.notes)
    graph, captured = _traced(b, name, operands, body)
    types = [value.type for value in graph.outputs]
    if form == "composite":
        return _with_body(b, name, attributes, [*operands, *captured], graph, options)

    forget_notes(b, notes)  # the body only told the types
    values = (value for inner in graph.walk() for op in inner for value in op.operands)
    has_state = bool(captured) or any(value.dtype is DType.RESOURCE for value in values)
    stateful = any(op.effect is not Effect.NONE for op in graph)
    graph.clear()
    if has_state:
        cause = f"{name!r} uses a variable or a table, which a custom op cannot reach"
        raise UnsupportedError(cause, f"Use --keep {name}=composite.")
    if any(type.dtype is DType.UNKNOWN for type in types):
        cause = f"the body of {name!r} does not tell the types of its results"
        raise UnsupportedError(cause, "Pass each result through an Identity.")
    stored = _for_flexbuffer(attributes)
    if options.for_tensorflow:
        stored = {**attributes, "_output_types": [type.dtype for type in types]}
    op = TfOp([*operands], tuple(types), name, stored, stateful=stateful, encoding="custom")
    return b.add_all(op, types)


def forget_notes(b: Builder, start: int) -> None:
    """What was said of ops that were only tried does not hold."""
    b.notes[start:] = [note for note in b.notes[start:] if note.kind == "keepable"]


def _traced(
    b: Builder, name: str, operands: Sequence[Value], body: Region
) -> tuple[Graph, list[Value]]:
    """The body as a graph, and the outer values that it takes after the operands."""

    def build(*parameters: Value) -> Sequence[Value]:
        pairs = list(zip(operands, parameters, strict=True))
        for operand, parameter in pairs:
            parameter.name, parameter.partial = operand.name, operand.partial
        return body(b, [p if x.constant is None else x for x, p in pairs])

    scope = b.trace(build, [x.type for x in operands], name)
    return scope.graph, list(scope.captures)


def _with_body(
    b: Builder,
    name: str,
    attributes: Mapping[str, Any],
    operands: list[Value],
    graph: Graph,
    options: ImportOptions,
) -> list[Value]:
    types = [value.type for value in graph.outputs]
    if options.for_tensorflow:
        from tucano.backends.tensorflow.export.outlining import Implementation

        return b.add_all(Implementation(operands, graph, FunctionName(name, attributes)), types)
    from tucano.formats.tflite.custom import flexbuffer_map

    stored = flexbuffer_map(_for_flexbuffer(attributes))
    return b.add_all(StableHloComposite(operands, graph, name, stored), types)


def _for_flexbuffer(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Shapes and tensors become vectors, since an op that the user keeps needs all its options."""

    def plain(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.numpy().tolist()
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    return {name: plain(value) for name, value in attributes.items()}


def keep_stored_composites(model: Model, options: ImportOptions) -> None:
    """A .tflite's STABLEHLO_COMPOSITE can become a custom op, or a marked function."""
    for graph in reversed(model.graphs()):
        with Builder(graph, model.notes) as b:
            for op in [op for op in graph if isinstance(op, StableHloComposite)]:
                b.move_before(op)
                b.origins = op.origins
                if options.keep.get(op.composite_name) == "custom" or options.for_tensorflow:
                    _keep_again(b, op, options)
                else:
                    b.note("keepable", op.composite_name)


def _keep_again(b: Builder, op: StableHloComposite, options: ImportOptions) -> None:
    from flatbuffers import flexbuffers

    name, graph = op.composite_name, op.decomposition_subgraph
    if name in options.keep and op.is_quantized and options.for_tensorflow:
        cause = f"{name!r} is quantized, and TensorFlow has no such tensors"
        raise UnsupportedError(cause, "Leave --keep out.", node=op.label)
    try:
        stored = op.composite_attributes if name in options.keep else b""
        attributes = dict(flexbuffers.Loads(stored)) if stored else {}
    except Exception as error:  # the parser has no error of its own
        raise InvalidModelError(f"the attributes of {name!r} are damaged") from error
    results = keep_region(b, name, attributes, op.xs, lambda b, xs: b.inline(graph, xs), options)
    if results is not None:
        for old, new in zip(op.outputs, results, strict=True):
            new.name = old.name
            old.replace_uses(new)
        b.graph.erase(op)


def require_kept(model: Model, options: ImportOptions) -> None:
    """Each name to keep must have been met while the model was read."""
    met = dict.fromkeys(note.message for note in model.notes if note.kind == "keepable")
    model.notes[:] = [note for note in model.notes if note.kind != "keepable"]
    if missing := [name for name in options.keep if name not in met]:
        cause = f"the model has no OpHint, marked function or Composite called {listing(missing)}"
        remedy = f"These can be kept: {listing(sorted(met))}." if met else "Leave --keep out."
        raise UsageError(cause, remedy)
