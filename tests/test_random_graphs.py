"""Random TensorFlow graphs, converted and run: the net for rewrites that go wrong together."""

import os

import numpy as np
import pytest
import tensorflow as tf

from tests.support.arrays import assert_close
from tests.support.compiled import HAS_GPU, check_compiled
from tests.support.control_flow import control_flow
from tests.support.lite import interpreter, invoke, to_tflite
from tests.support.random_graphs import BATCH, RandomGraph, random_inputs
from tests.support.random_programs import RandomProgram, TensorFlow
from tests.support.sources import imported, session, v1
from tests.support.stages import prepare_tflite

GRAPHS = 10 * int(os.environ.get("TUCANO_EXAMPLES", "6"))
FLAGS = np.array([[1, 0, 1, 0], [0, 0, 0, 0], [0, 1, 1, 1], [1, 0, 1, 0]], bool)


def check_random_graph(seed, make):
    """Four calls on one interpreter, each with other values and, if it is open, another batch."""
    x, y = random_inputs(seed)
    is_open = seed % 3 == 1
    sizes = [BATCH, 1, 3, BATCH] if is_open else [len(x)] * 4
    calls = [
        [x[:size] * np.float32(1 - 0.4 * i), y[:size], flags]
        for i, (size, flags) in enumerate(zip(sizes, FLAGS, strict=True))
    ]
    with control_flow(1 + seed % 2), session() as opened:
        shape = [None if is_open else len(x), *x.shape[1:]]
        xs = [v1.placeholder(tf.float32, shape, name) for name in "xy"]
        feeds = [*xs, flags := v1.placeholder(tf.bool, [4], "flags")]
        results = [*make(flags).build(xs, 3 + seed % 10), xs[0] + xs[1]]
        results = [tf.identity(result, f"out{i}") for i, result in enumerate(results)]
        opened.run(v1.global_variables_initializer())
        expected = [opened.run(results, dict(zip(feeds, call, strict=True))) for call in calls]
        model = imported(
            opened,
            inputs=dict.fromkeys(feed.op.name for feed in feeds),
            outputs=[result.op.name for result in results],
        )
    prepare_tflite(model)
    data = to_tflite(model)
    for xnnpack in (False, True):
        lite = interpreter(data, xnnpack)
        for call, wanted in zip(calls, expected, strict=True):
            assert_close(invoke(lite, call), wanted, 1e-4)
    if is_open:
        return
    check_compiled(data, calls, expected, gpu=False)
    # The accelerator refuses a model with a tensor whose size the data decides.
    if HAS_GPU and all(y.type.static_shape is not None for op in model.ops() for y in op.outputs):
        check_compiled(data, calls, expected, gpu=True)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_feed_forward_graph(seed):
    check_random_graph(seed, lambda _: RandomGraph(TensorFlow(), seed))


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_graph_with_control_flow_and_state(seed):
    check_random_graph(seed, lambda flags: RandomProgram(seed, flags))
