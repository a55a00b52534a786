"""Checks that a model is valid IR. What fails here is a bug in tucano, never bad input."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from tucano.errors import TucanoError
from tucano.ir.dtypes import DType
from tucano.ir.graph import Graph
from tucano.ir.model import Model, Signature
from tucano.ir.op import Op
from tucano.ir.types import TensorType
from tucano.ir.value import Value


class InvalidIRError(RuntimeError):
    """A pass has broken one of the IR's rules."""


def verify(model: Model) -> None:
    """Raise InvalidIRError, naming the op, at the first rule that is broken. Changes nothing."""
    entries = [signature.graph for signature in model.signatures]
    graphs = _graphs_below(entries)
    _check_calls(graphs, entries)
    for signature in model.signatures:
        _check_signature(signature)
    values: dict[Value, None] = {}
    for graph in graphs:
        values |= _check_definitions(graph)
    live = set(graphs)
    for value in values:
        _check_uses(value, live)
        _check_type(value)
        if value.constant is not None:
            _check_constant(value)
    for graph in graphs:
        for op in graph:
            _check_subgraphs(op)
            _check_results(op)


def _require(holds: object, subject: object, fault: str) -> None:
    if not holds:
        raise InvalidIRError(f"{subject!r} {fault}")


# The structure.


def _graphs_below(entries: Sequence[Graph]) -> list[Graph]:
    """Like `Model.graphs`, which would never end on a broken ring."""
    graphs = list(dict.fromkeys(entries))
    seen = set(graphs)
    for graph in graphs:
        _check_ring(graph)
        for op in graph:
            _check_fields(op)
            graphs += [inner for inner in dict.fromkeys(op.subgraphs) if inner not in seen]
            seen.update(op.subgraphs)
    return graphs


def _check_ring(graph: Graph) -> None:
    op: Op = graph.end
    while True:
        _require(op.graph is graph, op, f"is linked into {graph!r}, but belongs to {op.graph!r}")
        _require(op.next.previous is op, op, "is not what the next op links back to")
        op = op.next
        if op is graph.end:
            return


def _check_fields(op: Op) -> None:
    named = len(op.operand_names)
    fits = len(op.inputs) >= named - 1 if op.variadic else len(op.inputs) == named
    _require(fits, op, f"has {len(op.inputs)} operands for {op.operand_names}")
    try:
        op.check_operands()
        op.attributes  # noqa: B018
    except (TypeError, AttributeError) as error:
        raise InvalidIRError(f"{op!r} is incomplete: {error}") from None
    _require(all(isinstance(inner, Graph) for inner in op.subgraphs), op, "lacks a subgraph")


def _check_calls(graphs: Sequence[Graph], entries: Sequence[Graph]) -> None:
    """A pass that adapts a subgraph to its op must not thereby change it for another."""
    calls = [(op, inner) for graph in graphs for op in graph for inner in op.subgraphs]
    counts = Counter(inner for _, inner in calls)
    for op, inner in calls:
        _require(inner not in entries, op, f"calls the entry {inner!r}")
        _require(counts[inner] == 1 or op.shares_subgraphs, op, f"shares {inner!r}")
        _require(inner.callers >= counts[inner], op, f"is not among the callers of {inner!r}")


def _check_signature(signature: Signature) -> None:
    subject = f"signature {signature.key}"
    graph = signature.graph
    for keys, values in (
        (signature.input_keys, graph.inputs),
        (signature.output_keys, graph.outputs),
    ):
        _require(len(keys) == len(values), subject, f"has the keys {keys} for {values}")


def _check_definitions(graph: Graph) -> dict[Value, None]:
    """Each value is defined once, ahead of its uses. Returns them all, and the constants."""
    values: dict[Value, None] = {}

    def define(new: Iterable[Value], producer: Op | None) -> None:
        for value in new:
            at_home = value.graph is graph and value.producer is producer and value.constant is None
            _require(at_home, producer or graph, f"defines {value!r}, which belongs elsewhere")
            _require(value not in values, producer or graph, f"defines {value!r} again")
            values[value] = None

    define(graph.inputs, None)
    for op in (*graph, graph.end):
        for position, value in enumerate(op.inputs):
            if value is None:
                continue
            if value.constant is not None:
                values[value] = None
            elif value not in values:
                where = "before it is defined" if value.graph is graph else "of another graph"
                raise InvalidIRError(f"{op!r} uses {value!r} {where}")
            _require((op, position) in value.uses, op, "is not in the use list of an operand")
        define(op.outputs, op)
    _check_fields(graph.end)
    _require(len(graph.output_names) == len(graph.outputs), graph, "lacks a name for each output")
    return values


def _check_uses(value: Value, live: set[Graph]) -> None:
    for user, position in value.uses:
        _require(user.graph in live, user, "is in no graph of the model, but counts as a user")
        is_operand = position < len(user.inputs) and user.inputs[position] is value
        _require(is_operand, user, "is in the use list of a value that it does not use")


# The types.


def _check_type(value: Value) -> None:
    shape, quantization = value.type.shape, value.type.quantization
    if shape is None:
        return
    _require(isinstance(shape, tuple), value, "has a shape that is no tuple")
    if value.partial is not None:
        _require(value.partial.shape == shape, value, "has partial values of another shape")
    if quantization and not (quantization.per_tensor or quantization.block_size):
        # Old files give a bias the axis of its weights.
        axis = 0 if len(shape) == 1 else quantization.axis
        fits = shape[axis : axis + 1] == (quantization.scale.size,)
        _require(fits, value, "does not have one scale for each index of its axis")


def _check_constant(value: Value) -> None:
    assert value.constant is not None
    user = value.users[0]
    _require(value.graph is None and value.producer is None, user, "uses a constant of a graph")
    data = TensorType(value.constant.dtype, value.constant.shape)
    if (data.dtype, data.shape) != (value.dtype, value.type.shape):
        raise InvalidIRError(f"{user!r} uses {value!r}, whose data is {data}")


def _check_subgraphs(op: Op) -> None:
    for given, expected in op.crossings():
        fits = len(given) == len(expected) and all(map(_same_dtype, given, expected))
        _require(fits, op, f"passes {list(given)} for {list(expected)}")


def _same_dtype(first: Value, second: Value) -> bool:
    return first.dtype is second.dtype or DType.UNKNOWN in (first.dtype, second.dtype)


def _check_results(op: Op) -> None:
    # Inference leaves symbols on the operands, by which later passes would know more.
    twin = op.copy([value and _stand_in(value) for value in op.inputs])
    try:
        inferred = twin.result_types()
    except TucanoError as error:
        raise InvalidIRError(f"{op!r} does not fit its operands: {error.cause}") from None
    _require(len(inferred) == len(op.outputs), op, f"should have {len(inferred)} results")
    for type, value in zip(inferred, op.outputs, strict=True):
        # The quantizer and the files choose the types of quantized results, and `infer` does not.
        free = op.is_quantized or DType.UNKNOWN in (type.dtype, value.dtype)
        if not ((free or type.dtype is value.dtype) and _shapes_agree(type, value.type)):
            raise InvalidIRError(f"{op!r} gives {type}, but its result is {value.type}")


def _stand_in(value: Value) -> Value:
    twin = Value(value.type, value.name, producer=value.producer, constant=value.constant)
    twin.partial = value.partial
    return twin


def _shapes_agree(first: TensorType, second: TensorType) -> bool:
    """Either may know more than the other."""
    if first.shape is None or second.shape is None:
        return True
    if len(first.shape) != len(second.shape):
        return False
    pairs = zip(first.shape, second.shape, strict=True)
    return all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))
