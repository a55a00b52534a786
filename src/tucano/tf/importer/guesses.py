"""The outputs that a graph without signatures was most likely made for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from tucano.errors import TucanoError
from tucano.tf.graph import Node, Port
from tucano.tf.importer.leftovers import PIPELINE_ENDS
from tucano.tf.library import Library
from tucano.tf.lower.basics import PLACEHOLDERS

_LOSSES = ("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits", "CTCLoss")
_HOUSEKEEPING = re.compile(
    r"(Resource)?(Sparse)?Apply|Save|Restore|MergeV2Checkpoints|ShardedFile|Assert$|PrintV2$"
    r"|\w*Summary|IsVariableInitialized|VarIsInitializedOp"
)
_SCOPES_ASIDE = re.compile(r"(?:^|/)(?:gradients(?:_\d+)?/|gradient_tape/|AssertGuard)")
# What libraries leave dangling, or what is run only for its effect.
_NO_RESULT = re.compile(
    r"(Ref)?(Switch|Exit|Enter)$|Assign|Scatter(Nd)?(Update|Add|Sub)$|Placeholder|Const$|Var"
    r"|TensorArray(Size)?V\d|ReadVariableOp"
)
_ABOUT_SHAPE = ("Shape", "ShapeN", "Rank", "Size")


def likely_outputs(
    nodes: Mapping[str, Node], library: Library, fed: Collection[str] = ()
) -> list[Port]:
    """The results that nothing uses, leaving aside training, saving and checking."""
    users: dict[str, list[str]] = defaultdict(list)
    for node in nodes.values():
        for name, _ in node.inputs:
            users[name].append(node.name)
    awaited = {name for node in nodes.values() for name in node.controls}

    def sources(name: str) -> list[str]:
        return [source for source, _ in nodes[name].inputs] if name in nodes else []

    def is_input(node: Node) -> bool:
        return node.op in PLACEHOLDERS or node.op.startswith(PIPELINE_ENDS)

    housekeeping = {op for op in {n.op for n in nodes.values()} if _HOUSEKEEPING.match(op)}
    seeds = [
        name
        for name, node in nodes.items()
        if node.op in housekeeping
        or (("gradient" in name or "Guard" in name) and _SCOPES_ASIDE.search(name))
    ]
    # A loss counts as training only where something is trained: else it may be what is wanted.
    losses = [n for n in nodes.values() if n.op in _LOSSES and len(n.inputs) > 1]
    if any("Apply" in op for op in housekeeping):
        features = _closure([loss.inputs[0][0] for loss in losses], sources)
        labels = _closure([loss.inputs[1][0] for loss in losses], sources) - features
        seeds += [n.name for n in losses] + [n for n in labels if n in nodes and is_input(nodes[n])]
    aside = _closure(seeds, users.__getitem__)
    inputs = list(fed) or [name for name, node in nodes.items() if is_input(node)]
    inputs = [name for name in inputs if name not in aside]
    live = (_closure(inputs, users.__getitem__) if inputs else nodes.keys()) - aside - set(fed)

    def is_result(node: Node) -> bool:
        pivot = node.op == "Identity" and any(
            name in nodes and nodes[name].op.endswith(("Switch", "Exit", "While"))
            and node.name.rpartition("/")[0] == name.rpartition("/")[0] != ""
            for name, _ in node.inputs
        )  # fmt: skip
        return not (pivot or _NO_RESULT.match(node.op))

    ends = [
        node
        for name, node in nodes.items()
        if name in live and live.isdisjoint(users.get(name, ())) and is_result(node)
    ]
    unused = [node for node in ends if not users.get(node.name) and node.name not in awaited]
    # With nothing left over, what the loss or a summary takes is the prediction.
    checks = {name for name in aside if nodes[name].op == "Assert" or "AssertGuard" in name}
    used = [n for n in ends if n.op not in _ABOUT_SHAPE and not checks.issuperset(users[n.name])]
    chosen = [n for n in unused if n.op not in _ABOUT_SHAPE or "/" not in n.name] or used or ends
    # Freezing keeps a hinted cell's final state alive for the hint's sake alone.
    chosen = [n for n in chosen if "_tflite_function_aggregate" not in n.attributes] or chosen
    return [(node.name, index) for node in chosen for index in range(_result_count(node, library))]


def _closure(names: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(names)
    pending = list(found)
    while pending:
        for name in neighbours(pending.pop()):
            if name not in found:
                found.add(name)
                pending.append(name)
    return found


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
