import numpy as np
import pytest

from tests.support import assert_close, build_model, evaluate, op_counts, random_array
from tests.support.lite import run_tflite, to_tflite
from tests.support.stages import legalize_fully
from tucano.ir import DType

X = random_array((2, 6))


def legalized(function):
    model = build_model(function, X)
    expected = evaluate(model, [X])
    legalize_fully(model)
    for xnnpack in False, True:
        assert_close(run_tflite(to_tflite(model), [X], xnnpack), expected)
    return model


def test_arithmetic_on_a_reshape_does_not_overwrite_what_is_still_needed():
    def function(b, x):
        y = x * 2 + 1
        return (b.reshape(y, [3, 4]) + 1) * 6, b.tanh(y) * 2

    assert op_counts(legalized(function))["SLICE"] == 1


def test_no_copy_is_made_once_the_other_users_have_run():
    def function(b, x):
        y = x * 2 + 1
        return b.tanh(y) * 2, (b.reshape(y, [3, 4]) + 1) * 6

    assert "SLICE" not in op_counts(legalized(function))


def test_a_delegate_may_put_off_the_other_users():
    """The maximum waits for XNNPACK's tanh, and the sum does not."""

    def function(b, x):
        y = b.reshape(b.cast(x * 100, DType.INT32), [3, 4])
        late = b.cast(b.tanh(b.cast(y, DType.FLOAT32)) * 9, DType.INT32)
        return b.maximum(y, late), b.reverse(b.reshape(y, [12]) + 1000, 0)

    assert op_counts(legalized(function))["SLICE"] == 1


@pytest.mark.parametrize("seeds", np.arange(200).reshape(4, -1), ids=range(4))
def test_random_chains_of_reshapes_and_arithmetic(seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)

        def function(b, x, rng=rng):
            values = [x * 2]
            for _ in range(10):
                y = values[-rng.integers(1, min(len(values), 3) + 1)]
                shape = [(12,), (3, 4), (2, 6)][rng.integers(3)]
                values.append(b.reshape(y, shape) if rng.random() < 0.4 else y + len(values))
            return [b.sin(y) for y in dict.fromkeys(values) if not y.uses]

        legalized(function)
