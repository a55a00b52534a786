"""`--keep`: a named region becomes one op, which is a custom op or carries its body."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tucano.errors import UnsupportedError, UsageError, listing, shell_word
from tucano.frontends.options import ImportOptions
from tucano.ir import DType, Effect, Graph, Tensor, Value
from tucano.ops import Builder, StableHloComposite, TfOp
from tucano.ops.implementation import Implementation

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
    record_region(name, options)
    if (form := options.keep.get(name)) is None:
        return None
    noted = len(b.notes)
    graph, captured = _traced(b, name, operands, body)
    types = [value.type for value in graph.outputs]
    if form == "composite":
        return _with_body(b, name, attributes, [*operands, *captured], graph, options)

    b.retract_notes(noted)  # the body only told the types
    values = (value for inner in graph.walk() for op in inner for value in op.operands)
    has_state = bool(captured) or any(value.dtype is DType.RESOURCE for value in values)
    stateful = any(op.effect is not Effect.NONE for op in graph)
    graph.release()
    if has_state:
        cause = f"{name!r} uses a variable or a table, which a custom op cannot reach"
        raise UnsupportedError(cause, f"Use --keep {shell_word(f'{name}=composite')}.")
    if any(type.dtype is DType.UNKNOWN for type in types):
        cause = f"the body of {name!r} does not tell the types of its results"
        raise UnsupportedError(cause, "Pass each result through an Identity.")
    stored = _for_flexbuffer(attributes)
    if options.target.has_tensorflow_ops:
        stored = {**attributes, "_output_types": [type.dtype for type in types]}
    op = TfOp([*operands], tuple(types), name, stored, stateful=stateful, encoding="custom")
    return b.add_all(op, types)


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
    if options.target.has_tensorflow_ops:
        return b.add_all(Implementation(operands, graph, name, attributes), types)
    from tucano.formats.tflite.custom_options import flexbuffer_map

    stored = flexbuffer_map(_for_flexbuffer(attributes))
    return b.add_all(StableHloComposite(operands, graph, name, stored), types)


def _for_flexbuffer(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Shapes and tensors become vectors, since an op that the user keeps needs all its options."""

    def plain(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.numpy().tolist()
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    return {name: plain(value) for name, value in attributes.items()}


def record_region(name: str, options: ImportOptions) -> None:
    """Tell `require_kept` that the model has a region of this name."""
    if options.found_regions is not None:
        options.found_regions.add(name)


def require_kept(options: ImportOptions) -> None:
    """Once a model is read, refuse each name to keep that is not among `options.found_regions`."""
    found = options.found_regions or set()
    if missing := [name for name in options.keep if name not in found]:
        cause = f"the model has no OpHint, marked function or Composite called {listing(missing)}"
        remedy = f"These can be kept: {listing(sorted(found))}." if found else "Leave --keep out."
        raise UsageError(cause, remedy)
