"""Finds the network in a graph that also trains it: what lies between the data and the loss."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from tucano.formats.tensorflow.graph import Node, Port, reachable
from tucano.frontends.tensorflow.fallback import PIPELINE_ENDS
from tucano.frontends.tensorflow.lower.basics import PLACEHOLDERS
from tucano.ir import DType

ABOUT_SHAPE = ("Shape", "ShapeN", "Rank", "Size")
_UPDATES = re.compile(r"(Resource)?(Sparse)?Apply|(Resource)?Scatter|Assign")
_LOSSES = ("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits", "CTCLoss")
_REDUCTIONS = ("Sum", "Mean", "L2Loss", "Max", "EuclideanNorm")
# No gradient passes these, so what they give is compared with the labels only for a metric.
_DISCRETE = (*ABOUT_SHAPE, "ArgMax", "ArgMin", "Round", "Sign", "TopKV2", "Greater", "GreaterEqual")
# What keeps a logarithm's operand from zero, or takes a probability's complement.
_GUARDS = ("Add", "AddV2", "Sub", "Maximum", "Minimum", "ClipByValue")
_SQUASHING = ("Softmax", "Sigmoid")


def trained_variables(
    nodes: Mapping[str, Node], users: Mapping[str, Sequence[str]], training: Iterable[str]
) -> set[str]:
    """Those that the gradients and optimizer's steps in `training` go on to update."""
    steps = [nodes[name] for name in reachable(training, lambda name: users.get(name, ()))]
    updated = {step.inputs[0][0] for step in steps if step.inputs and _UPDATES.match(step.op)}

    def outside(name: str) -> list[str]:
        passes = name in nodes and nodes[name].op.endswith(("Switch", "Enter"))
        return [source for source, _ in nodes[name].inputs[:1]] if passes else []

    return reachable(updated, outside) & nodes.keys()


class TrainingGraph:
    """The nodes that are not `auxiliary`, which gradients, updates, savers and summaries are."""

    def __init__(
        self,
        nodes: Mapping[str, Node],
        users: Mapping[str, Sequence[str]],
        auxiliary: Collection[str],
        fed: Collection[str],
    ) -> None:
        self._nodes = {name: node for name, node in nodes.items() if name not in auxiliary}
        self._users = users
        self._fed = fed
        self._feeds = {
            name
            for name, node in self._nodes.items()
            if name in fed or node.op in PLACEHOLDERS or node.op.startswith(PIPELINE_ENDS)
        }

    def _forward_users(self, name: str) -> list[str]:
        return [user for user in self._users.get(name, ()) if user in self._nodes]

    def _downstream(self, names: Iterable[str], without: Collection[str] = ()) -> set[str]:
        """With the nodes themselves. It does not enter the ops `without`."""

        def users(name: str) -> list[str]:
            return [
                user for user in self._forward_users(name) if self._nodes[user].op not in without
            ]

        return reachable(names, users)

    def _sources(self, name: str) -> list[str]:
        inputs = () if name in self._feeds else self._nodes[name].inputs
        return [source for source, _ in inputs if source in self._nodes]

    def _layers(self, variables: Collection[str]) -> set[str]:
        """Where data meets weights. A penalty on the weights is reduced before it meets any."""
        data = self._downstream(name for name in self._feeds if not self._is_setting(name))

        def on_weights_alone(name: str) -> list[str]:
            users = [u for u in self._forward_users(name) if u not in data]
            return [u for u in users if self._nodes[u].op not in (*_REDUCTIONS, *ABOUT_SHAPE)]

        weights = reachable(variables, on_weights_alone)
        return {name for name in data if not weights.isdisjoint(self._sources(name))}

    def _is_setting(self, name: str) -> bool:
        """A rate, or a switch between training and inference."""
        attributes = self._nodes[name].attributes
        return attributes.get("shape", None) == () or attributes.get("dtype") is DType.BOOL

    def _using_labels(self, layers: Collection[str]) -> set[str]:
        """The nodes that depend on data that no layer takes."""

        def feeding(names: set[str]) -> set[Port]:
            ports = (port for name in names - self._feeds for port in self._nodes[name].inputs)
            return {port for port in ports if port[0] in self._feeds}

        labels = feeding(set(self._nodes)) - feeding(reachable(layers, self._sources))
        labels = {p for p in labels if p[0] not in self._fed and not self._is_setting(p[0])}
        return self._downstream(
            name
            for name, node in self._nodes.items()
            if node.op in _LOSSES or not labels.isdisjoint(node.inputs)
        )

    def predictions(self, variables: Collection[str], unused: Iterable[str]) -> list[str]:
        """The last nodes of the network: what the loss scores, or results `unused` behind that."""
        nodes, layers = self._nodes, self._layers(variables)
        inner = reachable(layers, self._sources)
        in_loss = self._using_labels(layers)
        network = self._downstream(layers, ABOUT_SHAPE) - in_loss
        if self._fed:
            network &= self._downstream(self._fed)

        def guards(name: str) -> list[str]:
            free = [x for x in self._sources(name) if x in network and x not in inner]
            return [x for x in free if nodes[x].op in _GUARDS and len(self._forward_users(x)) == 1]

        # A loss also computes on the prediction alone: in its own scope, or a logarithm.
        network_scopes = {scope for name in inner for scope in _scopes(name)}
        meeting = [name for name in in_loss if not network.isdisjoint(self._sources(name))]
        scopes = {
            next((s for s in _scopes(name) if s not in network_scopes), "") for name in meeting
        }
        preparing = {name for name in network if not scopes.isdisjoint(_scopes(name))}
        logarithms = [name for name in network - inner if nodes[name].op == "Log"]
        preparing |= reachable(logarithms, guards)
        if not meeting:  # the data is its own label, and the loss is what reduces the result
            preparing |= {name for name in network - inner if nodes[name].op in _REDUCTIONS}
        in_loss |= self._downstream(preparing)
        network -= in_loss

        smooth = network & self._downstream(layers, _DISCRETE)
        scored = {x for name in in_loss for x in self._sources(name) if x in smooth and meeting}
        kept = network & reachable(scored | network.intersection(unused), self._sources)
        kept |= {
            name
            for name in network
            if nodes[name].op in _SQUASHING and scored.intersection(self._sources(name))
        }
        return [n for n in nodes if n in kept and kept.isdisjoint(self._users.get(n, ()))]


def _scopes(name: str) -> list[str]:
    """From the outermost to the name itself, which an op shares with its helpers."""
    parts = name.split("/")
    return ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
