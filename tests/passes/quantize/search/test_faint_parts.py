"""Outputs whose large parts hide the loss of their small ones."""

import numpy as np
import pytest

import tucano
from tests.passes.quantize.search.test_widening import ROW, convert, thorough, widened
from tests.passes.quantize.test_schemes import samples
from tests.support import run_tflite
from tests.support.networks import dense, named
from tucano import ops


def price_and_rate(b, x):
    return dense(b, b.relu(dense(b, x, 32, "first", 7)), 2) * np.float32([5e4, 0.1]) + np.float32(
        [2e5, 0.5]
    )


def latitude_and_longitude(b, x):
    return dense(b, b.relu(dense(b, x, 32, "first", 7)), 2) * 0.05 + np.float32([48.1, 11.5])


def boxes_and_scores(b, x):
    boxes = b.reshape(b.sigmoid(dense(b, x, 40, "boxes")) * 640, [1, 4, 10])
    scores = b.reshape(b.sigmoid(dense(b, x, 10, "scores", 5)), [1, 1, 10])
    return b.transpose(named(b, "join", ops.Concatenation([boxes, scores], 1)), [0, 2, 1])


@pytest.mark.parametrize(
    "function",
    [price_and_rate, boxes_and_scores, pytest.param(latitude_and_longitude, marks=thorough)],
)
def test_a_faint_part_survives(function):
    source, result = convert(function)
    assert result.quantization.widening.signal_to_noise["out0"] < 10
    unseen = samples(ROW, 10, seed=500)
    want, got = (
        np.array([run_tflite(model, [x])[0][..., -1] for x in unseen])
        for model in (source, result.data)
    )
    assert (want - got).std() < 0.15 * want.std()
    assert not result.warnings


def test_an_integer_output_that_erases_a_part_is_refused():
    with pytest.raises(tucano.UnsupportedError, match="give them outputs of their own"):
        convert(boxes_and_scores, io_type="int8", widen=False)


def test_columns_are_steady_without_fault_where_the_whole_model_is():
    _, result = convert(lambda b, x: dense(b, x * 1e-3 + 1, 4))
    assert not widened(result) and not result.warnings


@thorough
def test_parts_that_are_joined_behind_a_sort_are_joined_in_float():
    def function(b, x):
        scores, best = b.add_all(ops.TopK(b.sigmoid(dense(b, x, 10, "scores", 5)), b.constant(3)))
        boxes = b.gather(b.reshape(b.sigmoid(dense(b, x, 40, "boxes")) * 640, [10, 4]), best)
        return named(b, "join", ops.Concatenation([boxes, b.reshape(scores, [1, 3, 1])], 2))

    source, result = convert(function)
    (x,) = samples(ROW, 1, seed=500)
    want, got = (run_tflite(model, [x])[0][..., -1] for model in (source, result.data))
    np.testing.assert_allclose(got, want, atol=0.03)
