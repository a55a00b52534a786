"""Dynamic range on each recurrent builtin. Some of their hybrid kernels are wrong."""

import numpy as np
import pytest

import tucano
from tests.support import build_model, random_array, run_tflite
from tests.support.lite import to_tflite
from tests.support.runtimes import run_in_tensorflow_2_3
from tucano import ops
from tucano.ir import DType, TensorType

SIZE = 32
X = random_array((3, 3, SIZE), low=-1, high=1)
KINDS = ["rnn", "lstm", "both rnns", "both lstms"]


def layer(kind, time_major):
    rng = np.random.default_rng(0)

    def function(b, x):
        def weights(count, *shape):
            return [b.constant(rng.standard_normal(shape, np.float32) / 5) for _ in range(count)]

        def states(count):
            type = TensorType(DType.FLOAT32, (3, SIZE))
            return [b.add(ops.StateTensor(type, persistent=False)) for _ in range(count)]

        def rnn():
            return [*weights(2, SIZE, SIZE), *weights(1, SIZE), *states(1)]

        def lstm():
            return [*weights(8, SIZE, SIZE), *[None] * 3, *weights(4, SIZE), None, None]

        cls, operands = {
            "rnn": (ops.SequenceRnn, rnn),
            "lstm": (ops.SequenceLstm, lambda: [*lstm(), *states(2), *[None] * 4]),
            "both rnns": (ops.BidirectionalSequenceRnn, lambda: [*rnn(), *rnn()]),
            "both lstms": (
                ops.BidirectionalSequenceLstm,
                lambda: [*lstm(), *lstm(), *states(4), *[None] * 9],
            ),
        }[kind]
        return b.add_all(cls.create([x, *operands()], {"time_major": time_major}))

    return to_tflite(build_model(function, X))


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_hybrid_layer_stays_near_the_float_one(kind, time_major):
    source = layer(kind, time_major)
    result = tucano.convert(source, quantize="dynamic", fuse_recurrent=True)
    np.testing.assert_allclose(run_tflite(result.data, [X]), run_tflite(source, [X]), atol=0.04)
    if kind == "both rnns" and time_major:
        assert "stays in float" in result.notices[0]
    else:
        assert len(result.data) < len(source) / 2


def test_the_bidirectional_kernels_of_an_old_release():
    source = layer("both rnns", True)
    loops = tucano.convert(source, target_runtime="2.3")
    assert loops.result.operators["WHILE"] == 2  # its kernel has no time-major order
    (found,) = run_in_tensorflow_2_3([(loops.data, [X])])
    np.testing.assert_allclose(found, run_tflite(source, [X]), atol=1e-5)
    source = layer("both lstms", False)
    result = tucano.convert(source, quantize="dynamic", target_runtime="2.3").data
    (found,) = run_in_tensorflow_2_3([(result, [X])])
    np.testing.assert_allclose(found, run_tflite(source, [X]), atol=0.04)
