"""The outputs that a graph without signatures was most likely made for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from tucano.errors import TucanoError
from tucano.formats.tensorflow.graph import Node, Port, reachable
from tucano.formats.tensorflow.library import Library
from tucano.frontends.tensorflow.fallback import PIPELINE_ENDS
from tucano.frontends.tensorflow.importer.training import (
    ABOUT_SHAPE,
    TrainingGraph,
    trained_variables,
)
from tucano.frontends.tensorflow.lower.basics import PLACEHOLDERS
from tucano.ir import DType

_HOUSEKEEPING = re.compile(
    r"(Resource)?(Sparse)?Apply|Save|Restore|MergeV2Checkpoints|ShardedFile|Assert$|PrintV2$"
    r"|\w*Summary|IsVariableInitialized|VarIsInitializedOp"
)
_AUXILIARY_SCOPES = re.compile(r"(?:^|/)(?:gradients(?:_\d+)?/|gradient_tape/|AssertGuard)")
# What libraries leave dangling, or what is run only for its effect.
_NO_RESULT = re.compile(
    r"(Ref)?(Switch|Exit|Enter)$|Assign|Scatter(Nd)?(Update|Add|Sub)$|Placeholder|Const$|Var"
    r"|TensorArray(Size)?V\d|ReadVariableOp"
)


def likely_outputs(
    nodes: Mapping[str, Node], library: Library, fed: Collection[str] = ()
) -> list[Port]:
    """The results that nothing uses, leaving aside training, saving and checking."""
    users: dict[str, list[str]] = defaultdict(list)
    for node in nodes.values():
        for name, _ in node.inputs:
            users[name].append(node.name)
    awaited = {name for node in nodes.values() for name in node.controls}

    def is_input(node: Node) -> bool:
        return node.op in PLACEHOLDERS or node.op.startswith(PIPELINE_ENDS)

    housekeeping = {op for op in {n.op for n in nodes.values()} if _HOUSEKEEPING.match(op)}
    seeds = [
        name
        for name, node in nodes.items()
        if node.op in housekeeping
        or (("gradient" in name or "Guard" in name) and _AUXILIARY_SCOPES.search(name))
    ]

    def consumers(name: str) -> list[str]:
        # A loop takes from its gradient the lists in which it records its steps.
        return [user for user in users[name] if not nodes[user].op.endswith("While")]

    auxiliary = reachable(seeds, consumers)

    def is_result(node: Node) -> bool:
        pivot = node.op == "Identity" and any(
            name in nodes and nodes[name].op.endswith(("Switch", "Exit", "While"))
            and node.name.rpartition("/")[0] == name.rpartition("/")[0] != ""
            for name, _ in node.inputs
        )  # fmt: skip
        is_internal = node.name.endswith("/pred_id") or node.attributes.get("T") is DType.VARIANT
        return not (pivot or is_internal or _NO_RESULT.match(node.op))

    def leaves_control_flow(node: Node) -> bool:
        producers = [nodes[name].op for name, _ in node.inputs if name in nodes]
        return node.op == "Identity" and any(op.endswith(("If", "While")) for op in producers)

    # A loss counts as training only where something is trained: else it may be what is wanted.
    if variables := trained_variables(nodes, users, [n for n in seeds if _trains(nodes[n])]):
        loose = [n for n in nodes if not users.get(n) and n not in awaited and is_result(nodes[n])]
        loose = [name for name in loose if not leaves_control_flow(nodes[name])]
        found = TrainingGraph(nodes, users, auxiliary, fed).predictions(variables, loose)
        return _ports([nodes[name] for name in found], library)

    inputs = list(fed) or [name for name, node in nodes.items() if is_input(node)]
    inputs = [name for name in inputs if name not in auxiliary]
    live = (reachable(inputs, users.__getitem__) if inputs else nodes.keys()) - auxiliary - set(fed)
    ends = [
        node
        for name, node in nodes.items()
        if name in live and live.isdisjoint(users.get(name, ())) and is_result(node)
    ]
    unused = [node for node in ends if not users.get(node.name) and node.name not in awaited]
    # With nothing left over, what the loss or a summary takes is the prediction.
    checks = {name for name in auxiliary if nodes[name].op == "Assert" or "AssertGuard" in name}
    used = [n for n in ends if n.op not in ABOUT_SHAPE and not checks.issuperset(users[n.name])]
    # Layers leave sizes behind that they turned out not to need.
    valued = reachable(
        inputs, lambda name: [u for u in users[name] if nodes[u].op not in ABOUT_SHAPE]
    )
    if not any(n.name in valued or "/" not in n.name for n in unused):
        used = [n for n in used if n.name in valued] or used
        unused = [] if any(n.name in valued for n in used) else unused
    chosen = [n for n in unused if n.op not in ABOUT_SHAPE or "/" not in n.name] or used or ends
    # Freezing keeps a hinted cell's final state alive for the hint's sake alone.
    chosen = [n for n in chosen if "_tflite_function_aggregate" not in n.attributes] or chosen
    return _ports(chosen, library)


def _trains(node: Node) -> bool:
    return "Apply" in node.op or "gradient" in node.name


def _ports(nodes: Iterable[Node], library: Library) -> list[Port]:
    return [(node.name, index) for node in nodes for index in range(_result_count(node, library))]


def _result_count(node: Node, library: Library) -> int:
    if node.op == "TFLite_Detection_PostProcess":
        return 4
    if node.op.startswith("FusedBatchNorm") or node.op.endswith("Merge"):
        return 1
    try:
        op_def = library.op_def(node.op)
        return op_def.result_count(node.attributes) if op_def else 1
    except TucanoError as error:
        raise error.at(node=node.name) from None
