"""The order in which a v2 signature's author wrote its inputs and outputs."""

from __future__ import annotations

from collections.abc import Mapping

from tucano.formats.tensorflow.attributes import FunctionName
from tucano.formats.tensorflow.graph import Node, Port
from tucano.formats.tensorflow.program import Program, SignatureDef


def in_own_order(program: Program, signature: SignatureDef) -> SignatureDef:
    """TensorFlow sorts the keys, but in a wrapper: the call inside it has the original order."""
    callers = {name for name, _ in signature.outputs.values()}
    if not program.has_object_graph or len(callers) != 1 or max(map(len, signature)) < 2:
        return signature
    outer = program.nodes.get(callers.pop())
    if outer is None or not isinstance(function := outer.attributes.get("f"), FunctionName):
        return signature
    wrapper = program.library.body(function)
    calls = [node for node in wrapper.nodes.values() if node.op.endswith("PartitionedCall")]
    if len(calls) != 1 or "signature_wrapper" not in wrapper.name:
        return signature
    given = dict(zip(wrapper.inputs, outer.inputs, strict=False))
    inputs = {given.get(port): place for place, port in enumerate(calls[0].inputs)}
    outputs = [_behind_identity(wrapper.nodes, port)[1] for port in wrapper.outputs]
    places: dict[Port | None, int] = {(outer.name, i): place for i, place in enumerate(outputs)}
    return SignatureDef(_sorted(signature.inputs, inputs), _sorted(signature.outputs, places))


def _behind_identity(nodes: Mapping[str, Node], port: Port) -> Port:
    node = nodes.get(port[0])
    return node.inputs[0] if node and node.op == "Identity" and node.inputs else port


def _sorted(ports: dict[str, Port], places: Mapping[Port | None, int]) -> dict[str, Port]:
    """Where the call has the keys sorted as text, as for a dict, their natural order stays."""
    keys = sorted(ports, key=lambda key: places.get(ports[key], len(places)))
    return ports if keys == sorted(keys) else {key: ports[key] for key in keys}
