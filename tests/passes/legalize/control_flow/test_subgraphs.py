"""Loops and branches in the forms that their kernels get wrong."""

import numpy as np
import pytest

from tests.support import random_array
from tests.support.kernels import check_built

X, Y = np.float32([1, 2]), np.float32([3, 4])
WORDS = np.array([b"a", b"toucan"], object)


def _thrice(b, body, *initial):
    results = b.while_loop(
        lambda i, *_: i < 3, lambda i, *xs: [i + 1, *body(*xs)], [b.constant(0), *initial]
    )
    return results[1:]


@pytest.mark.parametrize("open_axes", [(), (0,)])
@pytest.mark.parametrize(
    "body",
    [
        lambda b, p, q: [q, p],
        lambda b, p, q: [p + q, p],
        lambda b, p, q: [p, p],
        lambda b, p, q: [p + q] * 2,
        lambda b, p, q: [b.constant(X), p + q],
        lambda b, p, q: [b.concat([p, q]), p],
    ],
)
def test_loop_results_that_are_not_new(body, open_axes):
    check_built(
        lambda b, x, y: _thrice(b, lambda p, q: body(b, p, q), x, y), X, Y, open_axes=open_axes
    )


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("open_axes", [(), (0,)])
def test_loop_variables_that_start_or_end_empty(rows, open_axes):
    def build(b, x):
        grown = _thrice(b, lambda p: [b.concat([p, b.constant(X[None])])], x)
        return [*grown, *_thrice(b, lambda p: [p[1:]], x)]

    check_built(build, random_array((rows, 2)), open_axes=open_axes)


def test_loop_condition_of_higher_rank():
    check_built(lambda b, x: b.while_loop(lambda i: i < 2, lambda i: [i + 1], [x]), np.int32([[0]]))


@pytest.mark.parametrize("condition", [False, True])
def test_branch_results_that_are_not_new(condition):
    def build(b, condition, x, y, words):
        return b.cond(
            condition,
            lambda: [*[x + y] * 2, x, x, b.constant(X), b.constant(WORDS[::-1])],
            lambda: [y, x, *[x * y] * 2, y, words],
        )

    check_built(build, np.array(condition), X, Y, WORDS)


def test_strings_pass_through_a_loop():
    def build(b, p, q):
        return _thrice(b, lambda p: [p], p) + _thrice(b, lambda p, q: [p, q[::-1]], p, q)

    check_built(build, WORDS, WORDS)
