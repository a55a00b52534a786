"""Holds exports to the interpreter."""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.support.arrays import assert_close, random_array
from tests.support.lite import interpreter, invoke, to_tflite
from tests.support.models import build_model
from tucano import ops
from tucano.backends.tensorflow.write import write_graph_def, write_saved_model
from tucano.frontends.tflite.reader import read_tflite
from tucano.ir import DType, Quantization, TensorType


def export_graph_def(model, *, fake_quant=True, allow_custom_ops=False):
    """The GraphDef of a model or of a .tflite's bytes, with nothing optimized."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pb")
        flags = {"fake_quant": fake_quant, "allow_custom_ops": allow_custom_ops}
        write_graph_def(_as_model(model, folder), path, text=False, **flags)
        return tf.compat.v1.GraphDef.FromString(path.read_bytes())


def export_saved_model(model, path):
    with tempfile.TemporaryDirectory() as folder:
        write_saved_model(_as_model(model, folder), path, fake_quant=True, allow_custom_ops=False)
    return tf.saved_model.load(str(path))


def _as_model(model, folder):
    if not isinstance(model, bytes):
        return model
    (path := Path(folder, "model.tflite")).write_bytes(model)
    return read_tflite(path)


def session(graph_def):
    """A session of the graph as it is written, with its variables and tables set up."""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    result = tf.compat.v1.Session(graph=graph, config=config)
    if any(node.name == "init" for node in graph_def.node):
        result.run("init")
    return result


def run_graph_def(graph_def, calls, count):
    """The first `count` outputs of each call, with recurrent state carried along."""
    states = [node.name for node in graph_def.node if node.op == "PlaceholderWithDefault"]
    fetches = [f"out{i}:0" for i in range(count)], {f"{s}:0": f"next_{s}:0" for s in states}
    state = {}
    with session(graph_def) as runner:
        for inputs in calls:
            feeds = {f"in{i}:0": array for i, array in enumerate(inputs)}
            outputs, state = runner.run(fetches, feeds | state)
            yield outputs


def real_values(array, detail):
    scale, zero_point = detail["quantization"]
    return (array.astype(np.float32) - zero_point) * np.float32(scale) if scale else array


def check_export(function, *inputs, open_axes=(), calls=1, steps=1, tolerance=1e-5):
    """Floats agree within `tolerance`, and quantized results within `steps`. Returns the graph."""
    data = to_tflite(build_model(function, *inputs, open_axes=open_axes))
    lite, graph_def = interpreter(data), export_graph_def(data)
    details = lite.get_output_details()
    for actual in run_graph_def(graph_def, [inputs] * calls, len(details)):
        for got, want, detail in zip(actual, invoke(lite, inputs), details, strict=True):
            if scale := detail["quantization"][0]:
                assert got.shape == want.shape
                errors = np.abs(got - real_values(want, detail)) / scale
                assert errors.max() < steps + 0.01, detail["name"]
            else:
                assert_close([got], [want], tolerance)
    return graph_def


def quantized_type(scale, zero_point=0, dtype=DType.INT8):
    """A type whose shape is yet to be filled in."""
    return TensorType(dtype, None, Quantization(scale, zero_point))


def add_quantized(b, op, like):
    return b.add(op, like.with_shape(op.result_types()[0].shape))


def quantize(b, x, like):
    return add_quantized(b, ops.Quantize(x), like)


def quantized_weights(b, shape, scale, *, axis=0, dtype=DType.INT8, zero_point=0, seed=1):
    high = min(dtype.limits[1], 2000)
    data = random_array(shape, dtype.numpy, seed, -high, high + 1)
    return b.constant(data, dtype, quantization=Quantization(scale, zero_point, axis))
