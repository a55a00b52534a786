from __future__ import annotations

import pytest

from tests.support import build_model, check_rule, op_counts, random_array
from tucano import ops
from tucano.rewrite import Skip, apply_rules, rule

X = random_array((3,))


@rule
def cancel_negations(b, op: ops.Neg):
    return op.x.producer.x if isinstance(op.x.producer, ops.Neg) else None


@rule
def abs_of_negation(b, op: ops.Abs | ops.Square):
    if not isinstance(op.x.producer, ops.Neg):
        return None
    result = b.add(op.replaced(x=op.x.producer.x))
    return result if op.x.has_one_use else Skip("the negation has other users")


def test_a_long_chain_is_rewritten_without_recursion():
    def chain(b, x):
        for _ in range(5001):
            x = -x
        return x

    assert op_counts(check_rule([cancel_negations], chain, X)) == {"NEG": 1}


def test_rules_reach_subgraphs_and_carry_origins():
    def function(b, x):
        def branch():
            b.origins = ("first",)
            negated = -x
            b.origins = ("second",)
            return [b.abs(negated)]

        return b.cond(b.sum(x) < 100, branch, lambda: [x])

    model = check_rule([abs_of_negation], function, X)
    assert [op.origins for op in model.ops() if op.name == "ABS"] == [("first", "second")]


def test_a_skip_leaves_nothing_but_its_reason():
    model = check_rule([abs_of_negation], lambda b, x: [y := -x, b.square(y)], X, fires=False)
    assert op_counts(model) == {"NEG": 1, "SQUARE": 1}
    assert [note.message for note in model.notes] == [
        "abs of negation: the negation has other users"
    ]


def test_rules_that_never_end_are_detected():
    @rule
    def again(b, op: ops.Neg):
        return -op.x

    with pytest.raises(RuntimeError, match="'again' does not end"):
        apply_rules(build_model(lambda b, x: -x, X), [again])
