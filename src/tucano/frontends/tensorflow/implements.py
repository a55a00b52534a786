"""Functions marked by `tf.function(experimental_implements=...)`, and the stock detection op."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tucano import ops
from tucano.errors import InvalidModelError, shell_word
from tucano.formats.tensorflow.attributes import FunctionName
from tucano.formats.tensorflow.graph import Body
from tucano.formats.tensorflow.library import Library
from tucano.frontends.keeping import keep_region, record_region
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.lower.registry import Function, ValueOrHandle, as_value
from tucano.ir import Value
from tucano.ops import Builder

IMPLEMENTS = "_implements"
DETECTION = "TFLite_Detection_PostProcess"
# What the TensorFlow back end writes for an outlined op.
_EXPORTED = {
    f"tucano.{kind.builtin}": kind
    for kind in (ops.DynamicUpdateSlice, ops.NonMaxSuppressionV4, ops.NonMaxSuppressionV5)
}
# It asks TensorFlow's converter for a custom op, and is no option of that op.
_FUSABLE = "tfl_fusable_op"


def implemented(body: Body) -> FunctionName | None:
    """The op that a function stands for, with its options."""
    value = body.attributes.get(IMPLEMENTS)
    if isinstance(value, str) and value:
        return FunctionName(value, {})
    return value if isinstance(value, FunctionName) else None


def stays_whole(body: Body, options: ImportOptions) -> bool:
    """Whether a call of this function becomes one op, so that no cut can lie inside it."""
    meaning = implemented(body)
    return meaning is not None and meaning.name in (DETECTION, *options.keep)


def call_marked(
    b: Builder, callee: Function, operands: list[ValueOrHandle], options: ImportOptions
) -> Sequence[ValueOrHandle]:
    """Lower a call of a marked function: to the op that it stands for, or else to its body."""
    if (meaning := implemented(callee.body)) is None:
        return callee(b, operands)
    name = meaning.name
    if name == DETECTION:
        if len(callee.body.outputs) != 4:
            raise InvalidModelError(f"{name} has 4 results, not {len(callee.body.outputs)}")
        return detection(b, meaning.attributes, operands, options)
    if name in _EXPORTED and name not in options.keep:
        kind = _EXPORTED[name]
        return b.add_all(kind.create(_first(b, name, operands, len(kind.operand_names)), {}))

    def body(b: Builder, arguments: Sequence[Value]) -> list[Value]:
        given = iter(arguments)
        results = callee(b, [next(given) if isinstance(x, Value) else x for x in operands])
        return [as_value(b, result) for result in results]

    if options.keep:
        attributes = {key: value for key, value in meaning.attributes.items() if key != _FUSABLE}
        tensors = [x for x in operands if isinstance(x, Value)]
        if (kept := keep_region(b, name, attributes, tensors, body, options)) is not None:
            return kept
    results = callee(b, operands)
    if operands:
        warn_of_dummy(b, name, callee.body, operands, results)
    return results


def _first(b: Builder, name: str, operands: list[ValueOrHandle], count: int) -> list[Value]:
    """After its own operands, a call may pass variables that only the body needs."""
    if len(operands) < count or any(isinstance(x, Value) for x in operands[count:]):
        raise InvalidModelError(f"{name} takes {count} operands, not {len(operands)}")
    return [as_value(b, x) for x in operands[:count]]


def detection(
    b: Builder, given: Mapping[str, Any], operands: list[ValueOrHandle], options: ImportOptions
) -> list[Value]:
    """The stock op, for a GraphDef node of its name or a function that stands for it."""
    kind, attributes = ops.DetectionPostProcess, {}
    for name in kind.attribute_names:
        annotation, default = kind.fields[name]
        if not isinstance(value := given.get(name, default), int | float):
            raise InvalidModelError(f"{DETECTION} needs a number for {name!r}", "Export it again.")
        attributes[name] = {"int": int, "float": float, "bool": bool}[annotation](value)
    values = _first(b, DETECTION, operands, 3)
    for value, rank in zip(values, (3, 3, 2), strict=True):
        shape = value.type.shape
        batch = shape[0] if shape and rank == 3 else 1
        if shape is not None and (len(shape) != rank or (isinstance(batch, int) and batch != 1)):
            cause = f"{DETECTION} takes [1, N, 4] boxes, [1, N, C] scores and [N, 4] anchors"
            raise InvalidModelError(f"{cause}, not {value.type}", "Check the input shapes.")

    def stock(b: Builder, arguments: Sequence[Value]) -> list[Value]:
        return b.add_all(kind.create(arguments, attributes))

    if options.keep.get(DETECTION) == "custom":  # which it is anyway
        record_region(DETECTION, options)
        return stock(b, values)
    return keep_region(b, DETECTION, attributes, values, stock, options) or stock(b, values)


def _reads_inputs(body: Body) -> bool:
    read = {*body.outputs, *(port for node in body.nodes.values() for port in node.inputs)}
    return not read.isdisjoint(body.inputs)


def warn_of_dummy(
    b: Builder,
    name: str,
    body: Body,
    operands: Sequence[ValueOrHandle],
    results: Sequence[ValueOrHandle],
) -> None:
    """A body that only holds the place of a kernel gives wrong numbers once it is inlined."""

    def is_blank(y: ValueOrHandle) -> bool:
        if not isinstance(y, Value):
            return False
        if isinstance(op := y.producer, ops.Fill | ops.BroadcastTo):
            y = op.x
        return y.constant is not None or isinstance(op, ops.ZerosLike)

    varies = any(isinstance(x, Value) and x.constant is None for x in operands)
    if results and (not _reads_inputs(body) or (varies and all(map(is_blank, results)))):
        message = f"the body of {name!r} ignores its inputs, and was inlined"
        remedy = f"if a kernel of yours does its work, use --keep {shell_word(name)}"
        b.note("warning", f"{message}; {remedy}")


def has_dummy_detection(library: Library) -> bool:
    """Whether TensorFlow would fail on the detection op, or compute something else for it."""
    for node in library.all_nodes():
        if node.op == DETECTION:
            return True
    for function in library.functions.values():
        if IMPLEMENTS in function.attr and function.attr[IMPLEMENTS].func.name == DETECTION:
            suppresses = (node.op.startswith("NonMaxSuppression") for node in function.node_def)
            if not any(suppresses):
                return True
    return False
