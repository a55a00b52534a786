"""Runs in the peers' environment: python -m benchmarks.trained.peers PEER SCHEME MODEL DATA OUT"""

import sys
from pathlib import Path

import numpy as np


def samples(path):
    data = dict(np.load(path))
    count = len(next(iter(data.values())))
    return [{name: rows[i : i + 1] for name, rows in data.items()} for i in range(count)]


def tensorflow(scheme, source, data):
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_saved_model(source)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if scheme != "dynamic":
        converter.representative_dataset = lambda: iter(samples(data))
    if scheme == "integer-only":
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    return converter.convert()


def litert_quantizer(scheme, source, data):
    """Its recipes as they come, but with float inputs and outputs, and its clipping for int4."""
    from litert_quantizer import quantizer, recipe

    if scheme == "int8":
        tool = quantizer.Quantizer(source, recipe.static_wi8_ai8())
        for end in recipe.TFLOperationName.INPUT, recipe.TFLOperationName.OUTPUT:
            tool.update_quantization_recipe(".*", end, None, recipe.AlgorithmName.NO_QUANTIZE)
        ranges = tool.calibrate({"serving_default": samples(data)}, num_threads=1)
        return tool.quantize(ranges).quantized_model
    if scheme == "int4":
        steps = recipe.dynamic_wi4b32_afp32(algorithm_key=recipe.AlgorithmName.OCTAV)
    else:
        steps = recipe.dynamic_wi8_afp32()
    return quantizer.Quantizer(source, steps).quantize().quantized_model


if __name__ == "__main__":
    peer, *arguments, target = sys.argv[1:]
    convert = {"TensorFlow": tensorflow, "litert-quantizer": litert_quantizer}[peer]
    Path(target).write_bytes(convert(*arguments))
