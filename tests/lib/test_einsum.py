import numpy as np
import pytest

from tests.support import assert_close, build_model, evaluate, random_array
from tucano.errors import InvalidModelError
from tucano.lib.einsum import dot_general, einsum

X, Y, Z = (random_array(shape, seed=i) for i, shape in enumerate([(2, 3, 4), (4, 2, 5), (5, 3)]))


def check(function, inputs, expected):
    assert_close(evaluate(build_model(function, *inputs), inputs), [expected], 1e-5)


@pytest.mark.parametrize("equation", ["abc,cad,de", "abc, cad, db -> a", "...c,cad,de->e..."])
def test_three_operands(equation):
    check(lambda b, *xs: einsum(b, equation, xs), [X, Y, Z], np.einsum(equation, X, Y, Z))


def test_dot_general_puts_the_batch_first():
    def function(b, x, y):
        return dot_general(b, x, y, summed=[(-1, 0)], batch=[(0, 1)])

    check(function, [X, Y], np.einsum("abc,cad->abd", X, Y))


def test_the_operands_are_counted():
    with pytest.raises(InvalidModelError, match="does not fit 1 operands"):
        build_model(lambda b, x: einsum(b, "abc,cd", [x]), X)
