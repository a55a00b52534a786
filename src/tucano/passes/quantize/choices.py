"""What a search has chosen, under names that find the same ops in another conversion."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tucano.errors import UnsupportedError, UsageError, listing, printable, suggestion
from tucano.ir import Model, Note, Op
from tucano.passes.quantize.plan import Plan, Precision
from tucano.targets.litert import LiteRT


class Choices(NamedTuple):
    """The precisions of single ops, and how the ranges were chosen."""

    ops: Mapping[str, Precision] = {}
    method: str = ""
    # Whether the samples that were held out went into the ranges in the end. None leaves it open.
    refitted: bool | None = None
    # Another release may have made other ops of the same model.
    is_from_this_release: bool = True


def op_keys(model: Model) -> dict[str, Op]:
    """Each op by its kind and its node, with a number if the node has several of that kind."""
    seen, keys = Counter[str](), {}
    for op in model.ops():
        key = f"{op.name} {printable(op.label)}"
        seen[key] += 1
        keys[key if seen[key] == 1 else f"{key} #{seen[key]}"] = op
    return keys


def by_key(model: Model, plan: Plan, widened: Iterable[Op]) -> dict[str, Precision]:
    """Of the float model, with the plan as the search has left it."""
    chosen = set(widened)
    return {key: plan[op] for key, op in op_keys(model).items() if op in chosen}


def follow(choices: Choices, model: Model, plan: Plan, target: LiteRT) -> list[Op]:
    """Give the ops their precisions. Returns those that the choices name."""
    known = op_keys(model) if choices.ops else {}
    if missing := [key for key in choices.ops if key not in known]:
        if choices.is_from_this_release:
            cause = f"the plan has {missing[0]!r} under [ops], and the model has no such op"
            raise UsageError(cause, suggestion(missing[0], known))
        message = f"another release saved the plan, and this one makes no op {listing(missing)}"
        model.notes.append(Note("warning", message))
    found = {known[key]: precision for key, precision in choices.ops.items() if key in known}
    for op, precision in found.items():
        if reason := target.objection_to_precision(precision.activations, precision.weights):
            raise refusal(op, precision, reason)
        if precision.is_integer and not plan.asked(op).is_integer:
            cause = f"the plan gives {precision} to a {op.name} whose node has float activations"
            raise UsageError(cause, "Put the node under [names].", node=op.label)
        plan[op] = precision
    return list(found)


def refusal(op: Op, precision: Precision, reason: str) -> UnsupportedError:
    """For an op that cannot have the precision that a given plan leads to."""
    cause = f"by the plan this {op.name} is {precision}, but {reason}"
    return UnsupportedError(cause, "Give it another precision.", node=op.label)
