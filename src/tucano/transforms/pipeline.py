"""The order in which the passes and the rules run."""

from __future__ import annotations

from collections.abc import Callable

from tucano.ir import Model, Op
from tucano.rewrite import apply_rules
from tucano.transforms import clamps, identities
from tucano.transforms.goal import Goal


def optimize(
    model: Model,
    *,
    for_tensorflow: bool = False,
    allowed: Callable[[type[Op]], bool] = lambda kind: True,
) -> None:
    """Make the model leaner in place. `allowed` says which op classes may be created."""
    goal = Goal(model, for_tensorflow, allowed)
    apply_rules(model, [goal.guard(r, exact=True) for r in identities.RULES + clamps.RULES])
