"""Applies rules on a worklist until none fires."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence

from tucano.errors import TucanoError
from tucano.ir import Formula, Graph, Model, Note, Op, Return, Value, constant, verify_in_tests
from tucano.ir.folding import fold
from tucano.ir.graph import is_dead
from tucano.ops import Builder
from tucano.rewrite.rule import Rule, Skip

# Rules that fire more often than this for each op of a graph undo each other.
_FIRINGS_PER_OP = 200
_MOST_ORIGINS = 16
# A value with more users than this is no rule's "only use", so losing one changes nothing.
_FEW_USERS = 4


def apply_rules(
    model: Model,
    rules: Sequence[Rule],
    graphs: Iterable[Graph] | None = None,
    *,
    folding: bool = True,
) -> bool:
    """Rewrite the model's graphs, or only these, inner ones first. Returns whether a rule fired.

    For each op, earlier rules go first. Dead ops are erased meanwhile, and with `folding`
    constant ones are folded.
    """
    table = _RuleTable(rules)
    changed, done = False, set()
    pending = list(model.graphs() if graphs is None else graphs)
    while pending:
        graph = pending.pop()
        if graph not in done:
            done.add(graph)
            run = _Run(graph, table, model.notes, folding)
            changed |= run.finish()
            pending += run.new_subgraphs
    verify_in_tests(model)
    return changed


def _formula_of(added: list[Op], erased: list[Op]) -> Formula | None:
    """The mark of the ops that replace others. Several are a formula, if they were in none."""
    first = erased[0].formula
    if first and all(op.formula is first for op in erased):
        return first
    if len(added) != 1:
        return Formula()
    # An op that has taken in its neighbours is still the step that it was.
    return next((op.formula for op in erased if type(op) is type(added[0])), None)


class _RuleTable(dict[type[Op], list[Rule]]):
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules

    def __missing__(self, kind: type[Op]) -> list[Rule]:
        self[kind] = [rule for rule in self.rules if issubclass(kind, rule.roots)]
        return self[kind]


class _Run:
    def __init__(self, graph: Graph, table: _RuleTable, notes: list[Note], folding: bool) -> None:
        graph.remove_dead_ops()
        self.graph = graph
        self.table = table
        self.folding = folding
        self.builder = Builder(graph, notes)
        self.queue = deque(graph)
        self.queued = set(self.queue)
        self.skipped: dict[Op, Note] = {}
        self.new_subgraphs: list[Graph] = []

    def finish(self) -> bool:
        fired, limit = 0, _FIRINGS_PER_OP * (len(self.queue) + 10)
        with self.builder:
            while self.queue:
                op = self.queue.popleft()
                self.queued.discard(op)
                if op.graph is None:
                    continue
                try:
                    title = self._visit(op)
                except TucanoError as error:
                    raise error.at(node=op.label) from None
                except Exception as error:
                    error.add_note(f"at node {op.label!r}")
                    raise
                if title is not None:
                    fired += 1
                if fired > limit:
                    raise RuntimeError(f"the rule {title!r} does not end, at node {op.label!r}")
        self.builder.notes += [note for op, note in self.skipped.items() if op.graph is not None]
        return fired > 0

    def _visit(self, op: Op) -> str | None:
        """Replace the op if anything can, and say what did."""
        mark = op.previous
        tensors = fold(op, [value.type for value in op.outputs]) if self.folding else None
        if tensors is not None:
            self._replace(op, [constant(tensor, name=op.label) for tensor in tensors], mark)
            return "fold constants"
        if not (rules := self.table[type(op)]):
            return None
        b, quantized = self.builder, op.is_quantized
        b.move_before(op)
        b.stand_in_for(op)
        for rule in rules:
            if quantized and not rule.quantized:
                continue
            outcome = rule.function(b, op)
            if isinstance(outcome, Skip):
                self.skipped[op] = Note("skipped", f"{rule.title}: {outcome.reason}", op.label)
            elif outcome is not None:
                self._replace(op, [outcome] if isinstance(outcome, Value) else outcome, mark)
                b.notes.append(Note("rewritten", rule.title, op.label))
                return rule.title
            while op.previous is not mark:  # what a rule built before it gave up
                self.graph.erase(op.previous)
        return None

    def _replace(self, op: Op, results: Sequence[Value], mark: Op) -> None:
        added = []
        while (mark := mark.next) is not op:
            added.append(mark)
        users = [user for value in op.outputs for user, _ in value.uses]
        for old, new in zip(op.outputs, results, strict=True):
            if not old.uses:
                continue
            if new.dtype is not old.dtype:
                raise RuntimeError(f"{op.name} of {old.type} was replaced by {new.type}")
            if new.producer in added[-len(results) :]:
                new.name = new.name or old.name
                new.type = new.type.with_shape(old.type.refined(new.type).shape)
            old.replace_uses(new)

        self.graph.erase(op)
        erased, loosened = self._erase_dead([op], added)
        origins = tuple(dict.fromkeys(name for gone in erased[::-1] for name in gone.origins))
        formula = _formula_of(added, erased)
        for new_op in added:
            new_op.origins, new_op.formula = origins[-_MOST_ORIGINS:], formula
            self.new_subgraphs += [inner for graph in new_op.subgraphs for inner in graph.walk()]
        # Front first, so that a chain of rewrites runs down the graph in one sweep.
        for next_op in reversed([*loosened, *added, *users]):
            if next_op not in self.queued and next_op.graph is self.graph:
                self.queued.add(next_op)
                if type(next_op) is not Return:
                    self.queue.appendleft(next_op)

    def _erase_dead(self, erased: list[Op], added: list[Op]) -> tuple[list[Op], list[Op]]:
        """Erase what only `erased` used. Returns all that, and the ops that lost a rival user."""
        for op in reversed(added):
            if op.graph is not None and is_dead(op):
                self.graph.erase(op)
                erased.append(op)
        loosened = []
        for op in erased:
            for value in op.inputs:
                if value is None or value.constant is not None:
                    continue
                producer = value.producer
                if producer is not None and producer.graph is not None and is_dead(producer):
                    self.graph.erase(producer)
                    erased.append(producer)
                elif len(value.uses) <= _FEW_USERS:
                    loosened += [user for user, _ in value.uses]
                    if producer is not None and not value.uses:
                        loosened.append(producer)
        return erased, loosened
