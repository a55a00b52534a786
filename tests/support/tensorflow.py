"""TensorFlow as the oracle."""

import numpy as np
import tensorflow as tf

from tests.support.arrays import assert_close
from tests.support.lite import interpreter, invoke, to_tflite
from tests.support.models import evaluate
from tests.support.stages import prepare_tflite
from tucano.formats.tensorflow.loading import load_graph_def
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.importer import import_program


def trace(function, *inputs, open_axes=()):
    """Build `function` in a graph. Returns the GraphDef, ImportOptions and TensorFlow's results.

    `open_axes` lists the axes left open in every input, or maps an input's position to its own.
    """
    inputs = [np.asarray(array) for array in inputs]
    with tf.Graph().as_default() as graph:
        feeds = []
        for i, array in enumerate(inputs):
            axes = open_axes.get(i, ()) if isinstance(open_axes, dict) else open_axes
            shape = [None if a in axes else size for a, size in enumerate(array.shape)]
            feeds.append(tf.compat.v1.placeholder(tf.as_dtype(array.dtype), shape, f"in{i}"))
        results = tf.nest.flatten(function(*feeds))
        results = [tf.identity(result, f"out{i}") for i, result in enumerate(results)]
        config = tf.compat.v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.compat.v1.Session(config=config) as session:
            expected = session.run(results, dict(zip(feeds, inputs, strict=True)))
    options = ImportOptions(
        inputs=dict.fromkeys(feed.op.name for feed in feeds),
        outputs=[result.op.name for result in results],
    )
    return graph.as_graph_def(), options, expected


def import_graph_def(graph_def, options):
    return import_program(load_graph_def(graph_def.SerializeToString()), options)


def check_lowering(function, *inputs, open_axes=(), tolerance=1e-5, relative=False):
    """Hold the imported IR, run with NumPy, to TensorFlow. Returns the model."""
    graph_def, options, expected = trace(function, *inputs, open_axes=open_axes)
    model = import_graph_def(graph_def, options)
    assert_close(evaluate(model, inputs), expected, tolerance, relative=relative)
    return model


def check_against_tensorflow(function, *inputs, open_axes=(), tolerance=1e-5, relative=False):
    """Hold the conversion to TensorFlow, twice, with and without XNNPACK. Returns its bytes."""
    graph_def, options, expected = trace(function, *inputs, open_axes=open_axes)
    model = import_graph_def(graph_def, options)
    prepare_tflite(model)
    data = to_tflite(model)
    for xnnpack in (False, True):
        lite = interpreter(data, xnnpack)
        for _ in range(2):
            assert_close(invoke(lite, inputs), expected, tolerance, relative=relative)
    return data
