import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import op_counts, random_array
from tests.support.lowering import check, open_axes, raw

SIZES = {"a": 2, "b": 3, "c": 4, "d": 1, "e": 2}


def operand(subscripts, ellipsis=(), seed=0):
    before, dots, after = subscripts.partition("...")
    middle = list(ellipsis) if dots else []
    return random_array([*map(SIZES.get, before), *middle, *map(SIZES.get, after)], seed=seed)


@st.composite
def equations(draw):
    terms = draw(st.lists(st.text("abcde", max_size=4), min_size=1, max_size=2))
    labels = sorted(set("".join(terms)))
    output = "".join(draw(st.permutations(labels))[: draw(st.integers(0, 4))])
    output += output[:1] * draw(st.sampled_from([0, 0, 0, 1]))
    if draw(st.booleans()):
        cuts = [draw(st.integers(0, len(term))) for term in (*terms, output)]
        *terms, output = (
            f"{t[:cut]}...{t[cut:]}" for t, cut in zip((*terms, output), cuts, strict=True)
        )
    return terms, output


@given(equations(), st.sampled_from([[(2,), (2,)], [(3, 1), (2,)], [(), (2,)]]), open_axes)
def test_any_equation(equation, ellipses, axes):
    terms, output = equation
    arrays = [operand(term, ellipses[i], seed=i) for i, term in enumerate(terms)]

    def variants(*xs):
        choices = [xs, [xs[0], *arrays[1:]], [arrays[0], *xs[1:]]]
        return [raw.Einsum(inputs=c, equation=f"{','.join(terms)}->{output}") for c in choices]

    check(variants, *arrays, open_axes=axes)


@pytest.mark.parametrize("equation", ["aa->a", "aa->", "abab->ba", "aaa->aa", "ab->", "a->aa"])
def test_diagonals(equation):
    check(lambda x: raw.Einsum(inputs=[x], equation=equation), operand(equation.split("-")[0]))


@pytest.mark.parametrize(
    ("equation", "transposes"),
    [("abc,ace->abe", 0), ("abc,aec->abe", 0), ("acb,ace->aeb", 0), ("abc,ec->abe", 0),
     ("ab,c->abc", 0), ("bac,ace->abe", 1)],
)  # fmt: skip
def test_no_needless_transposes(equation, transposes):
    arrays = [operand(term) for term in equation.split("-")[0].split(",")]
    model = check(lambda *xs: tf.einsum(equation, *xs), *arrays)
    assert op_counts(model)["TRANSPOSE"] == transposes


@pytest.mark.parametrize("equation", ["abc,ce->abe", "abc,ecb->ae", "ab,ecb->ace"])
def test_a_constant_side_makes_a_dense_layer(equation):
    first, second = equation.split("-")[0].split(",")
    weights = operand(second)
    counts = op_counts(check(lambda x: tf.einsum(equation, x, weights), operand(first)))
    assert counts.keys() - {"RESHAPE"} == {"FULLY_CONNECTED"}


def test_integers():
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    check(lambda x: tf.einsum("ab,cb->ac", x, x), x)
