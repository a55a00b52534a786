"""Brings the nodes of called functions into the top-level graph, so that it can be cut there."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping

from tucano.errors import InvalidModelError, context
from tucano.formats.tensorflow.graph import Body, Node, Port, prune
from tucano.formats.tensorflow.library import Library
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.implements import stays_whole
from tucano.frontends.tensorflow.tracer import Tracer


def with_calls_inlined(
    nodes: Mapping[str, Node], library: Library, outputs: Collection[Port], options: ImportOptions
) -> dict[str, Node]:
    """Inline the calls that the outputs need, or all if there are none.

    A node keeps its name unless that is taken: it then has the name of its call in front.
    """
    tracer = Tracer(library, ImportOptions(), outlines_hints=False)
    needed = prune(Body("", nodes, [], list(outputs))).nodes if outputs else nodes
    flat, pending = dict(nodes), deque(needed.values())
    while pending:
        call = pending.popleft()
        with context(node=call.name):
            if (callee := tracer.callee(call)) is None or stays_whole(callee.body, options):
                continue
            body = callee.body
            if len(body.inputs) != len(call.inputs):
                raise InvalidModelError(f"{body.name!r} takes {len(body.inputs)} arguments")
            op_def = library.op_def(call.op)
            types = op_def.dtypes(op_def.outputs, call.attributes) if op_def else []
        names = {}
        for name, node in body.nodes.items():
            free = name
            while free in flat:
                free = f"{call.name}/{free}"
            names[name], flat[free] = free, node
        arguments = dict(zip(body.inputs, call.inputs, strict=True))
        end = Node(call.name, "IdentityN", body.outputs, body.controls, {"T": types})
        for name, node in [
            *((names[name], node) for name, node in body.nodes.items()),
            (call.name, end),
        ]:
            inputs = [arguments.get(port) or (names[port[0]], port[1]) for port in node.inputs]
            controls = [names[control] for control in node.controls if control in names]
            flat[name] = Node(name, node.op, inputs, [*controls, *call.controls], node.attributes)
            pending.append(flat[name])
    return flat
