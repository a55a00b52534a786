"""Converts for a runtime that is older or smaller than today's: a release, or TFLite Micro."""

from __future__ import annotations

from collections import defaultdict
from functools import wraps

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import Model, Op
from tucano.passes.legalize.fallbacks import arithmetic, integers, layers, movement, precision
from tucano.passes.legalize.fallbacks.fallback import Fallback
from tucano.passes.legalize.fallbacks.static import fix_batch, make_static, open_shape_problem
from tucano.passes.legalize.target import Target
from tucano.passes.memory.arena import arena_estimate
from tucano.rewrite import Rule
from tucano.rewrite.rule import Outcome
from tucano.targets.micro import Micro, is_rescaling_relu6, resolver_lines
from tucano.targets.runtime import Runtime, release_runtime

__all__ = [
    "arena_estimate",
    "check",
    "fix_batch",
    "has_hybrid",
    "has_op",
    "has_per_channel",
    "has_version",
    "integer_problem",
    "prepare",
    "problem",
    "resolver_lines",
    "rules_for",
]

_PROBLEMS_LISTED = 10
# Those that keep the op come first, and the change to another type last.
_FALLBACKS = [
    *precision.WEIGHT_FALLBACKS,
    *layers.FALLBACKS,
    *movement.FALLBACKS,
    *arithmetic.FALLBACKS,
    *integers.FALLBACKS,
    *precision.TYPE_FALLBACKS,
]


def _runtime(target: Target) -> Runtime:
    if target.runtime is None:
        return Runtime()
    return Micro() if target.runtime == "micro" else release_runtime(target.runtime)


def problem(target: Target, op: Op) -> str | None:
    """Why the target cannot run an op of a graph, as it is typed now, although LiteRT can."""
    return _runtime(target).problem(op)


def integer_problem(target: Target, op: Op) -> str | None:
    """The same, except for what a fallback will cure on integers."""
    return None if target.runtime == "micro" and is_rescaling_relu6(op) else problem(target, op)


def has_op(target: Target, cls: type[Op]) -> bool:
    """Whether the target has the op at all."""
    return _runtime(target).has(cls)


def has_version(target: Target, builtin: str, version: int) -> bool:
    return _runtime(target).has_version(builtin, version)


def has_hybrid(target: Target, cls: type[Op]) -> bool:
    """Whether the op takes int8 weights with float activations."""
    return _runtime(target).has_hybrid(cls)


def has_per_channel(target: Target, cls: type[Op], hybrid: bool) -> bool:
    """Whether the op's int8 weights may have a scale for each output channel."""
    return _runtime(target).has_per_channel(cls, hybrid)


def prepare(model: Model, target: Target) -> bool:
    """Make the inputs and outputs fit the target. Returns whether anything changed."""
    return isinstance(_runtime(target), Micro) and make_static(model)


def rules_for(target: Target) -> list[Rule]:
    """Rules that replace what the target lacks, and leave all else alone."""
    runtime = _runtime(target)

    def bound(fallback: Fallback) -> Rule:
        @wraps(fallback.function)
        def apply(b: ops.Builder, op: Op) -> Outcome:
            # A type that no kernel takes is first changed by the general rules.
            if not runtime.problem(op) or (op.kernel and not op.kernel.runs(op.data.type)):
                return None
            return fallback.function(b, op, runtime)

        return Rule(apply, fallback.roots, fallback.quantized)

    return [bound(fallback) for fallback in _FALLBACKS]


def check(model: Model, target: Target) -> None:
    """Refuse, in one error, all that the target still cannot run."""
    runtime, nodes = _runtime(target), defaultdict(list)
    for op in model.ops():
        if cause := runtime.problem(op):
            nodes[cause].append(op.label)
    for cause, name in runtime.edge_problems(model):
        nodes[cause].append(name)
    remedy = "Choose a newer --target-runtime, or cut those nodes off with --input and --output."
    if isinstance(runtime, Micro):
        remedy = "Fix the shapes with --input, or cut those nodes off with --input and --output."
        if found := open_shape_problem(model):
            nodes[found[0]].append(found[1])
    if nodes:
        lines = [
            f"  {cause}, at {labels[0]!r}" + (f" and {len(labels) - 1} more" if labels[1:] else "")
            for cause, labels in nodes.items()
        ]
        if more := lines[_PROBLEMS_LISTED:]:
            lines[_PROBLEMS_LISTED:] = [f"  and {len(more)} other kinds"]
        raise UnsupportedError(
            "\n".join([f"{runtime.name} cannot run this model:", *lines]), remedy
        )
