"""Chooses which ops to widen: those that remove the most noise for their cost."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tucano.ir import Array, Op
from tucano.passes.quantize.operands import float_operands, float_results, holds_parameters, stored
from tucano.passes.quantize.plan import Plan, Precision
from tucano.passes.quantize.search.costs import constant_elements
from tucano.passes.quantize.search.effects import Effect, only_moves
from tucano.passes.quantize.search.ladder import input_noise_left, weight_noise_left

Changes: TypeAlias = Mapping[Op, Precision]
Lookup: TypeAlias = Callable[[Op], Precision]

# Of the model's cost. Each widened op counts as this much more, so that few are.
COST_OF_AN_OP = 0.002
_DEAR = 0.005
# A step that removes a smaller share of the noise is not worth a look.
_LEAST_GAIN = 1e-4


class Move(NamedTuple):
    """Ops that are widened together, and the share of the noise that this removes for its cost."""

    changes: Changes
    worth: float
    cost: float = 0.0


def readers(op: Op) -> tuple[list[Op], list[Op]]:
    """The ops that only move its results, and those that compute with them in the end."""
    movers: list[Op] = []
    users: dict[Op, None] = {}
    values = float_results(op)
    for value in values:
        for user in dict.fromkeys(value.users):
            if only_moves(user):
                movers.append(user)
                values += float_results(user)
            elif not (user.gives_shape or (value.graph and user is value.graph.end)):
                users[user] = None
    return movers, list(users)


def neighbours(op: Op) -> list[Op]:
    sources = [x.producer for x in float_operands(op) if x.producer and not stored(x)]
    users = [user for x in float_results(op) for user in x.users if user.outputs]
    return [*sources, *users]


def _source(op: Op) -> Iterator[Op]:
    """The ops whose results it computes with."""
    for value in float_operands(op):
        while value.producer is not None and only_moves(value.producer):
            (value,) = float_operands(value.producer)
        if value.producer is not None:
            yield value.producer


class Chooser:
    """Predicts from one ranking what is left of each op's noise as ops are widened.

    `rungs` gives an op's wider precisions, and `price` the cost of some ops, as a share of the
    model's. A tensor stays rounded until both its op and the ops that read it are widened.
    """

    def __init__(
        self,
        plan: Plan,
        effects: Mapping[Op, Effect],
        excesses: Array,
        rungs: Callable[[Op, Precision], list[Precision]],
        price: Callable[[Changes, Lookup], float],
    ) -> None:
        self._plan, self._effects, self._rungs, self._price = plan, effects, rungs, price
        self._allowed = 1 / np.maximum(excesses, 1e-9)
        weights = np.maximum(1 - self._allowed, 0)
        self._weight = {op: float(e.shares @ weights / weights.sum()) for op, e in effects.items()}
        self._readers = {op: readers(op) for op in effects}
        self._chosen: dict[Op, Precision] = {}

    def _lookup(self, changes: Changes) -> Lookup:
        known = ChainMap(dict(changes), self._chosen)
        return lambda op: known.get(op) or self._plan[op]

    def moves(self) -> list[Move]:
        """Best first, until the noise is predicted to be low enough, or nothing helps."""
        best = {op: self._best_move(op) for op in self._effects if self._weight[op] > _LEAST_GAIN}
        moves: list[Move] = []
        start = self._left()
        while not moves or (self._left() > self._allowed).any():
            move = max(filter(None, best.values()), key=lambda x: x.worth, default=None)
            if move is None or self._is_premature(move, moves, start):
                break
            move = move._replace(changes=self._tidied(move.changes))
            self._chosen |= move.changes
            moves.append(move)
            near = {x for op in move.changes for x in (op, *_source(op), *readers(op)[1])}
            near |= {x for op in near for x in _source(op)}
            best |= {op: self._best_move(op) for op in best if op in near or best[op] is move}
        return moves

    def _is_premature(self, move: Move, before: Sequence[Move], start: Array) -> bool:
        """Ahead of a dear move, a measurement should tell what the cheap ones have achieved."""
        is_dear = move.cost > max(_DEAR, sum(each.cost for each in before))
        is_halved = self._left() <= np.maximum(start / 2, self._allowed)
        return bool(before) and is_dear and bool(is_halved.all())

    def _left(self) -> Array:
        now = self._lookup({})
        parts = [effect.shares * self._left_of(op, now) for op, effect in self._effects.items()]
        return np.asarray(np.sum(parts, 0))

    def _left_of(self, op: Op, precision_of: Lookup) -> float:
        """The share of the op's noise that these precisions leave."""
        before, after, rounding = self._plan[op], precision_of(op), self._effects[op].rounding
        users = [input_noise_left(x, precision_of(x)) for x in self._readers[op][1]]
        stays = after.is_integer and after.activations is before.activations
        left_of_rounding = 1.0 if stays else sum(users) / max(len(users), 1)
        inputs = input_noise_left(op, after) / max(input_noise_left(op, before), 1e-9)
        weights = self._share_of_weights(op, before)
        own = weights * weight_noise_left(before, after) + (1 - weights) * min(inputs, 1)
        return rounding * left_of_rounding + (1 - rounding) * (1 if after == before else own)

    def _share_of_weights(self, op: Op, precision: Precision) -> float:
        """Of the error besides its result's rounding. The rest is from its input or a table."""
        if precision.is_integer and not holds_parameters(op):
            return 0.0
        if precision.weights.bits != 8 or not input_noise_left(op, precision):
            return 1.0
        is_fed = all(self._plan[x].activations is precision.activations for x in _source(op))
        return 1.0 if precision.is_integer and is_fed and any(_source(op)) else 0.5

    def _best_move(self, op: Op) -> Move | None:
        moves = filter(None, map(self._weighed, self._options(op)))
        return max(moves, key=lambda move: move.worth, default=None)

    def _options(self, op: Op) -> Iterator[Changes]:
        now = self._lookup({})
        movers, users = self._readers[op]
        for rung in [None, *self._rungs(op, now(op))]:
            own = {op: rung} if rung else {}
            if own:
                yield own
            if (rung or now(op)).activations.bits == 8 or not self._effects[op].rounding:
                continue
            ladders = {x: rungs for x in (*movers, *users) if (rungs := self._rungs(x, now(x)))}
            first = {x: rungs[0] for x, rungs in ladders.items() if now(x).activations.bits == 8}
            exact = {
                x: next((rung for rung in rungs if input_noise_left(x, rung) < 0.01), rungs[0])
                for x, rungs in ladders.items()
                if input_noise_left(x, now(x)) > (0.01 if (rung or now(op)).is_integer else 0)
            }
            yield from (own | others for others in (first, exact) if others)

    def _weighed(self, changes: Changes) -> Move | None:
        before, after = self._lookup({}), self._lookup(changes)
        touched = dict.fromkeys(x for op in changes for x in (op, *_source(op)))
        gain = sum(
            self._weight[op] * (self._left_of(op, before) - self._left_of(op, after))
            for op in touched
            if op in self._effects
        )
        if gain < _LEAST_GAIN:
            return None
        cost = max(self._price(changes, after) - self._price(changes, before), 0)
        count = max(sum(not only_moves(op) for op in changes), 1)
        return Move(changes, gain / (cost + COST_OF_AN_OP * count), cost)

    def _tidied(self, changes: Changes) -> Changes:
        """With the ops beside them that would cost more in conversions than they do when wider."""
        changes = dict(changes)
        pending = [x for op in changes for x in neighbours(op)]
        for op in pending:
            now = self._lookup(changes)
            rungs = self._rungs(op, now(op))
            if op in changes or not rungs or not now(op).is_integer or constant_elements(op) > 1:
                continue
            group = {
                x: rungs[0] for x in [op, *readers(op)[0]] if rungs[0] in self._rungs(x, now(x))
            }
            wider = self._lookup(changes | group)
            saving = self._price(group, now) - self._price(group, wider)
            if saving > (0 if only_moves(op) else COST_OF_AN_OP) or _is_enclosed(group, wider):
                changes |= group
                pending += [x for each in group for x in neighbours(each)]
        return changes


def _is_enclosed(group: Changes, precision_of: Lookup) -> bool:
    """Whether everything around these ops is as wide as they would be."""
    types = {precision_of(x).activations for op in group for x in (op, *neighbours(op))}
    return len(types) == 1
