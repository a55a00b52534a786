"""Outputs arrive in CompiledModel, which sizes their buffers from the file."""

import numpy as np
import pytest

from tests.support.arrays import random_array
from tests.support.compiled import check_compiled
from tests.support.lite import lite_ops, to_tflite
from tests.support.models import build_model, evaluate
from tests.support.stages import prepare_tflite
from tucano import ops
from tucano.ir import DType

X = random_array((2, 4))


def _loop(b, x, step, limit=3):
    return b.while_loop(lambda i, _: i < limit, lambda i, y: [i + 1, step(y)], [b.constant(0), x])[
        1
    ]


def _positive_rows(b, x):
    return b.gather(x, b.add(ops.Where(x[:, 0] > 0))[:, 0])


def _largest_rows(b, x):
    ids = b.constant([0, 1, 1, 0])
    return b.add(ops.UnsortedSegmentMax(b.sum(_positive_rows(b, x), 0), ids, b.constant(2)))


MODELS = {
    "an input": lambda b, x: [x, b.tanh(x)],
    "twice the same": lambda b, x: [b.tanh(x)] * 2,
    "a scalar": lambda b, x: b.reshape(b.sum(x, None, True), []),
    "a growing loop": lambda b, x: _loop(b, x, lambda y: b.concat([y, x])),
    "behind a growing loop": lambda b, x: b.tanh(_loop(b, x, lambda y: b.concat([y, y], 1))),
    "nested growth": lambda b, x: _loop(b, x, lambda y: _loop(b, y, lambda z: b.concat([z, x]))),
    "a loop with open sizes inside": lambda b, x: _loop(
        b, x, lambda y: y + b.sum(_positive_rows(b, y), 0)
    ),
    "branches that grow alike": lambda b, x: b.cond(
        b.sum(x) > 0, lambda: [_loop(b, x, lambda y: b.concat([y, x]))], lambda: [b.tile(x, [4, 1])]
    ),
    "a count": lambda b, x: b.add(ops.ShapeOf(_positive_rows(b, x), DType.INT64)),
    "segments of what was found": _largest_rows,
}


@pytest.mark.parametrize("optimizing", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_an_output_of_a_fixed_size_arrives(name, optimizing):
    model = build_model(MODELS[name], X)
    calls = [[np.abs(X)], [X]]
    expected = [evaluate(model, call) for call in calls]
    prepare_tflite(model, optimize=optimizing)
    assert [y.shape for y in model.main.outputs] == [array.shape for array in expected[0]]
    check_compiled(to_tflite(model), calls, expected, gpu=False)


def test_a_size_that_the_data_decides_stays_open():
    def model_of(b, x):
        return _loop(b, x, lambda y: b.concat([y, x]), limit=b.cast(x[0, 0], DType.INT32))

    model = build_model(model_of, X)
    prepare_tflite(model)
    assert model.main.outputs[0].type.static_shape is None


def test_a_plain_loop_needs_no_copy():
    model = build_model(lambda b, x: _loop(b, x, b.tanh), X)
    prepare_tflite(model)
    assert "RESHAPE" not in lite_ops(to_tflite(model))
