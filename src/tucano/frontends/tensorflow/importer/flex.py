"""Lowers the TensorFlow ops of a model that came from elsewhere, such as a .tflite's Flex ops."""

from __future__ import annotations

from tucano.errors import UnsupportedError
from tucano.formats.tensorflow.graph import Node
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.lower.registry import ValueOrHandle
from tucano.frontends.tensorflow.tracer import Tracer, name_node
from tucano.ir import Model, Value
from tucano.ops import Builder, TfOp


def lower_tf_ops(model: Model, options: ImportOptions | None = None) -> bool:
    """Replace each `TfOp` that has a lowering and each custom op that has a Composite.

    Say whether there were any.
    """
    options = options or ImportOptions()
    tracer = Tracer.without_graph(options)
    changed = False
    if options.composites:
        from tucano.frontends.tensorflow.composites.custom_ops import expand_custom_ops

        changed = expand_custom_ops(model, options)
    for graph in model.graphs():
        tf_ops = [op for op in graph if isinstance(op, TfOp) and op.encoding != "custom"]
        with Builder(graph, model.notes) as b:
            for op in tf_ops:
                b.move_before(op)
                b.stand_in_for(op)
                if (results := _lowered(b, tracer, op)) is not None:
                    for old, new in zip(op.outputs, results, strict=False):
                        new.type = new.type.refined(old.type)
                        new.name = new.name or old.name
                        old.replace_uses(new)
                    graph.erase(op)
                    changed = True
        if tf_ops:
            graph.remove_dead_ops()
    return changed


def _lowered(b: Builder, tracer: Tracer, op: TfOp) -> list[Value] | None:
    op_def = tracer.library.op_def(op.op)
    if op_def is None or op_def.function_attributes or op.is_quantized:
        return None
    # A list or a resource would have to be replaced in every op that it passes through.
    if any(value.dtype.kind in "?RV" for value in (*op.operands, *op.outputs)):
        return None
    node = Node(op.label, op.op, attributes=op.attrs)
    operands: list[ValueOrHandle] = [*op.operands]
    last = max((index for index, value in enumerate(op.outputs) if value.uses), default=0)
    try:
        results = tracer.try_lowering(b, node, operands, last)
    except UnsupportedError as refusal:
        op.reason = refusal.cause
        return None
    except Exception as error:
        name_node(error, node)
        raise
    if results is None or not all(isinstance(result, Value) for result in results):
        return None
    return None if tracer.is_better_kept(node, operands, results) else results
