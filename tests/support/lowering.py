"""Holds a lowering to TensorFlow, both as imported and as converted."""

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

from tests.support.arrays import assert_close
from tests.support.lite import interpreter, invoke, to_tflite
from tests.support.models import evaluate
from tests.support.stages import prepare_tflite
from tests.support.tensorflow import import_graph_def, trace

raw = tf.raw_ops

# No open axis, an open batch, or every axis open.
open_axes = st.sampled_from([(), (0,), range(8)])


def shapes(least_rank=1, most_rank=4, least=1, most=4):
    return st.lists(st.integers(least, most), min_size=least_rank, max_size=most_rank)


def check(function, *inputs, reference=None, open_axes=(), tolerance=1e-5, relative=False):
    """Run `function` with NumPy and in LiteRT, with and without XNNPACK. Returns the model.

    `reference` computes the same, for a variant that TensorFlow has no CPU kernel for.
    """
    graph_def, options, expected = trace(reference or function, *inputs, open_axes=open_axes)
    if reference:
        graph_def = _with_body(graph_def, function, len(inputs))
    model = import_graph_def(graph_def, options)
    assert_close(evaluate(model, inputs), expected, tolerance, relative=relative)
    prepare_tflite(model)
    data = to_tflite(model)
    for xnnpack in (False, True):
        actual = invoke(interpreter(data, xnnpack), inputs)
        assert_close(actual, expected, tolerance, relative=relative)
    return model


def _with_body(graph_def, function, input_count):
    """A graph of `function` on the placeholders of another."""
    with tf.Graph().as_default() as graph:
        feeds = [
            raw.Placeholder(dtype=n.attr["dtype"].type, shape=n.attr["shape"].shape, name=n.name)
            for n in graph_def.node[:input_count]
        ]
        for i, result in enumerate(tf.nest.flatten(function(*feeds))):
            tf.identity(result, f"out{i}")
    return graph.as_graph_def()


def check_operands(function, *inputs, operands, **options):
    """`check`, with `operands` after the inputs: once as constants, and once fed at run time."""
    operands = [a if hasattr(a, "dtype") else np.asarray(a, np.int32) for a in operands]
    count, axes = len(inputs), options.pop("open_axes", ())
    return check(
        lambda *xs: [function(*xs[:count], *operands), function(*xs)],
        *inputs,
        *operands,
        open_axes=dict.fromkeys(range(count), axes),
        **options,
    )
