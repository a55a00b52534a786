"""Expands the custom and Flex operators of a .tflite that have a Composite of their name."""

from __future__ import annotations

from typing import Any

from tucano import ops
from tucano.composite import Composite
from tucano.composite.specs import implied_names, is_list
from tucano.errors import UnsupportedError, UsageError, context
from tucano.formats.tflite.custom_options import read_flexbuffer_map
from tucano.formats.tflite.flex import decode_flex
from tucano.formats.tflite.options import dtype_of
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.composites.expander import Expander
from tucano.frontends.tensorflow.lower.registry import as_value
from tucano.ir import DType, Graph, Model, Value
from tucano.ops import Builder, CustomOp
from tucano.ops.foreign import FLEX_PREFIX


def expand_custom_ops(model: Model, options: ImportOptions) -> bool:
    """Expand them in place, and say whether there were any."""
    expander = Expander.without_graph(options)
    changed = [_expand_in(graph, model, expander) for graph in model.graphs()]
    return any(changed)


def _expand_in(graph: Graph, model: Model, expander: Expander) -> bool:
    # A file seldom has the shapes of a custom op's results, so the ops after it learn theirs now.
    changed = False
    better_known: set[Value] = set()
    with Builder(graph, model.notes) as b:
        for op in graph:
            b.move_before(op)
            b.stand_in_for(op)
            with context(node=op.label):
                if isinstance(op, CustomOp) and (composite := _composite_of(op, expander)):
                    results = _expanded(b, op, composite, expander)
                    changed = True
                elif op.graph_names or better_known.isdisjoint(op.operands):
                    continue
                else:
                    results = b.copy(op, op.inputs)
            for old, new in zip(op.outputs, results, strict=True):
                if new.type != old.type:
                    better_known.add(new)
                new.name = new.name or old.name
                old.replace_uses(new)
            graph.erase(op)
    if changed:
        graph.remove_dead_ops()
    return changed


def _composite_of(op: CustomOp, expander: Expander) -> Composite | None:
    composites = expander.composites
    return composites.get(op.code) or composites.get(op.code.removeprefix(FLEX_PREFIX))


def _expanded(b: Builder, op: CustomOp, composite: Composite, expander: Expander) -> list[Value]:
    """A body computes with real numbers, also if the operator's tensors are quantized."""
    given = list(op.inputs)
    while given and given[-1] is None:
        given.pop()
    if None in given:
        raise UnsupportedError(f"{op.code} leaves out an operand, which a Composite cannot")
    if any(isinstance(x.producer, ops.StateTensor) for x in op.operands):
        raise UnsupportedError(f"{op.code} keeps state in a variable tensor; a Composite cannot")
    operands = [b.add(ops.Dequantize(x)) if x.type.quantization else x for x in op.operands]
    attributes = _options(b, op, composite) if op.code == composite.op_name else decode_flex(op)
    results = expander.expand(b, composite, operands, attributes)
    if len(results) < len(op.outputs):
        cause = (
            f"the operator has {len(op.outputs)} results, but {composite.op_name} {len(results)}"
        )
        raise UsageError(cause, file=composite.place())
    pairs = zip(results, op.outputs, strict=False)
    return [_as_stored(b, as_value(b, new), old, composite) for new, old in pairs]


def _as_stored(b: Builder, new: Value, old: Value, composite: Composite) -> Value:
    quantizes = old.type.quantization is not None and new.dtype is DType.FLOAT32
    fits = quantizes or new.dtype is old.dtype
    if new.type.shape is not None and old.type.shape is not None:
        sizes = zip(new.shape, old.shape, strict=False)
        fits &= new.rank == old.rank and all(x == y for x, y in sizes if type(x) is type(y) is int)
    if not fits or (old.type.quantization and not quantizes):
        cause = f"{composite.op_name} gives {new.type}, where the model has {old.type}"
        raise UsageError(cause, file=composite.place())
    new.type = new.type.refined(old.type)
    return b.add(ops.Quantize(new), old.type.with_shape(new.type.shape)) if quantizes else new


def _options(b: Builder, op: CustomOp, composite: Composite) -> dict[str, Any]:
    """The attributes in a flexbuffer map, where a dtype is its number in the file format."""
    options = read_flexbuffer_map(op.custom_options)
    op_def = composite.op_def
    if options is None:
        if op_def is not None and op_def.attributes.keys() - implied_names(op_def):
            cause = f"the options of {op.code} are no flexbuffer map, so only its kernel knows them"
            raise UnsupportedError(cause, "Write their values into a Composite without attrs.")
        b.note("warning", f"the options of {op.code} are no flexbuffer map, and were ignored")
        options = {}
    if op_def is None:
        return options
    for name in implied_names(op_def):
        if op_def.attributes[name].kind != "int":  # the operands may have been quantized since
            options.pop(name, None)
    for name, value in options.items():
        if name in op_def.attributes and "type" in op_def.attributes[name].kind:
            options[name] = _dtypes(value)
    if not any(map(is_list, op_def.outputs)):
        for argument, result in zip(op_def.outputs, op.outputs, strict=False):
            if argument.type_attr and argument.type_attr not in implied_names(op_def):
                options.setdefault(argument.type_attr, _real_dtype(result))
    return options


def _real_dtype(value: Value) -> DType:
    return DType.FLOAT32 if value.type.quantization else value.dtype


def _dtypes(value: Any) -> Any:
    if isinstance(value, list):
        return [_dtypes(item) for item in value]
    return dtype_of(value) if isinstance(value, int) else value
