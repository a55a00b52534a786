import numpy as np
import pytest

from tests.support.rules import case, check_case, untested
from tucano import ops
from tucano.passes.optimize import attention as r

X = (2, 3, 4)
KEPT = np.array([[True, False, True], [False] * 3, [True] * 3])
CAUSAL = np.triu(np.full((3, 3), -np.inf, np.float32), 1)


def attention(mask=None, filler=0, scores=lambda b, x: b.matmul(x, x, adj_y=True) * 0.5):
    def build(b, x, *others):
        logits = scores(b, x) if mask is None else scores(b, x) + mask(b, *others)
        shares = b.add(ops.Softmax(logits))
        return b.select(b.not_equal(shares, shares), filler, shares)

    return build


def chosen(masked):
    return attention(lambda b, kept: b.select(kept, b.constant(0.0), masked))


def filled(masked):
    def build(b, x, kept):
        shares = b.add(ops.Softmax(b.select(kept, b.matmul(x, x, adj_y=True) * 0.5, masked)))
        return b.select(b.equal(shares, shares), shares, 0)

    return build


def cosines(b, x):
    """A row of zeros gives NaN, which the test is there to catch."""
    return b.matmul(x / b.sqrt(b.sum(x * x, -1, True)), x, adj_y=True)


PLAIN = "BATCH_MATMUL MUL SOFTMAX"
ZEROED = f"{PLAIN} ADD SELECT_V2 CAST MUL"
RULE = r.drop_nan_test_of_softmax
CASES = [
    case(RULE, attention(), X, gives=PLAIN),
    case(RULE, attention(lambda b: CAUSAL), X, gives=f"{PLAIN} ADD"),
    case(RULE, chosen(-3e38), X, KEPT, gives=f"{PLAIN} ADD SELECT_V2"),
    case(RULE, chosen(-np.inf), X, KEPT, gives=f"{ZEROED} REDUCE_ANY"),
    case(
        RULE,
        attention(lambda b, mask: mask),
        X,
        np.where(KEPT, 1, -np.inf).astype(np.float32),
        gives=f"{ZEROED} REDUCE_MAX GREATER",
    ),
    case(RULE, filled(-np.inf), X, KEPT, gives=f"{PLAIN} SELECT_V2 CAST MUL REDUCE_ANY"),
    case(RULE, filled(-1e9), X, KEPT, gives=f"{PLAIN} SELECT_V2"),
    case(RULE, filled(np.inf), X, KEPT),
    case(RULE, attention(scores=cosines), X),
    case(RULE, attention(filler=1), X),
    case(RULE, attention(scores=lambda b, x: b.log(x)), X),
]


@pytest.mark.parametrize("row", CASES)
def test_rule(row):
    check_case(row)


def test_every_rule_is_seen_to_fire_and_to_hold_back():
    assert not untested(r, CASES)
