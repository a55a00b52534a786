"""Which operators an engine runs, which it leaves, and into how many parts that cuts a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tucano.ir import Model, Op
from tucano.targets.gpu import GPU
from tucano.targets.litert import LiteRT
from tucano.targets.micro import Micro
from tucano.targets.partition import operators
from tucano.targets.releases import builtin_name
from tucano.targets.target import Target
from tucano.targets.vela import VELA
from tucano.targets.xnnpack import XNNPACK

_EXAMPLES = 3


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """The operators of one kind that are left for one reason. `nodes` names the first few."""

    op: str
    reason: str
    count: int
    nodes: list[str]

    def __str__(self) -> str:
        first = f", first at {self.nodes[0]!r}" if self.count > 1 else f", at {self.nodes[0]!r}"
        return f"{self.op}: {self.reason}" + ("" if self.nodes[0] == self.op else first)


@dataclass(frozen=True, kw_only=True)
class Placement:
    """What one engine takes of a model's operators, over all of its graphs."""

    engine: str
    operators: int
    taken: int
    # The stretches that it runs without handing back. Each graph has its own.
    parts: int
    left: list[LeftOut]

    def __str__(self) -> str:
        if not self.taken:
            return f"{self.engine} takes none of the operators"
        share = "all" if self.taken == self.operators else f"{self.taken:,} of the"
        parts = "one part" if self.parts == 1 else f"{self.parts:,} parts"
        return f"{self.engine} takes {share} {self.operators:,} operators, in {parts}"


class Partitioning(NamedTuple):
    """The operators that an engine is offered, its parts, and why it leaves each of the others."""

    operators: list[Op]
    parts: list[list[Op]]
    left: dict[Op, str]


def partitioned(model: Model, engine: Target) -> Partitioning:
    """Partition the model for an engine, as the runtime would."""
    obstacles = engine.obstacles(model)
    left = dict(obstacles)
    offered: list[Op] = []
    parts: list[list[Op]] = []
    graphs = model.entries()
    for graph in graphs:
        if obstacles:
            rest = (op for op in operators(graph) if op not in obstacles)
            left |= {op: engine.refusal(op) or "it takes nothing of this model" for op in rest}
        else:
            left |= engine.left_out(graph)
        offered += operators(graph)
        parts += engine.parts(graph, left)
        # A delegate that takes a composite has no use for its definition.
        callers = (op for op in graph if op in left or isinstance(engine, LiteRT))
        for inner in (inner for op in callers for inner in op.subgraphs):
            if inner not in graphs:
                graphs.append(inner)
    return Partitioning(offered, parts, left)


def place(model: Model, engine: Target) -> Placement:
    """The counts of `partitioned`."""
    offered, parts, left = partitioned(model, engine)
    return Placement(
        engine=engine.name,
        operators=len(offered),
        taken=len(offered) - len(left),
        parts=len(parts),
        left=[
            LeftOut(op=name, reason=why, count=len(ops), nodes=[x.label for x in ops[:_EXAMPLES]])
            for (name, why), ops in reasons(left).items()
        ],
    )


def engines_for(model: Model, target: Target | None) -> list[Target]:
    """XNNPACK, the GPU, Micro, the target's own accelerator, and on integers Ethos-U."""
    own = target.accelerator if isinstance(target, LiteRT) else None
    is_on_integers = any(y.type.quantization for op in model.ops() for y in op.outputs)
    npu = VELA if is_on_integers else None
    return list(dict.fromkeys(filter(None, [XNNPACK, GPU, Micro(), npu, own])))


def place_everywhere(model: Model, target: Target | None) -> list[Placement]:
    """For each of `engines_for`."""
    return [place(model, engine) for engine in engines_for(model, target)]


def reasons(left: Mapping[Op, str]) -> dict[tuple[str, str], list[Op]]:
    """The operators that are left, by their kind and the reason."""
    groups: dict[tuple[str, str], list[Op]] = {}
    for op, reason in left.items():
        name = builtin_name(op) or op.name
        groups.setdefault((name, reason.removeprefix(f"{name} ")), []).append(op)
    return groups
