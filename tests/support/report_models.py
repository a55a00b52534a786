"""Models for the report's tests and its benchmark, as .tflite files."""

import json
import re

import numpy as np

from tests.support.arrays import random_array
from tests.support.lite import to_tflite
from tests.support.models import build_model
from tests.support.networks import conv, dense, named, spoiled, tflite_of
from tucano import ops

OPS_IN_BLOCK = 10
ROW = random_array((1, 16))


def facts_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page.read_text("utf-8"))[1])


def scoped_blocks(count):
    """Residual blocks in nested scopes. Each also reads the input `mask`, as attention does."""

    def function(b, x, mask):
        for i in range(count):
            scope = f"encoder/block{i}"
            query = dense(b, x, 16, f"{scope}/attention/query", seed=1)
            key = dense(b, x, 16, f"{scope}/attention/key", seed=2)
            y = named(b, f"{scope}/attention/scores", ops.Mul(query, key))
            y = named(b, f"{scope}/attention/masked", ops.Add(y, mask))
            y = named(b, f"{scope}/attention/softmax", ops.Softmax(y))
            x = named(b, f"{scope}/residual", ops.Add(x, y))
            y = dense(b, x, 32, f"{scope}/mlp/up", seed=3)
            y = dense(b, named(b, f"{scope}/mlp/tanh", ops.Tanh(y)), 16, f"{scope}/mlp/down")
            x = named(b, f"{scope}/sum", ops.Add(x, y))
        return x

    return tflite_of(function, ROW, ROW)


def loop():
    def function(b, x):
        def body(step, state):
            return [step + 1, named(b, "cell/tanh", ops.Tanh(dense(b, state, 16, "cell/dense")))]

        start = dense(b, x, 16, "embedding", seed=5)
        b.origins = ("recurrence",)
        return b.while_loop(lambda step, _: step < 3, body, [b.constant(np.int32(0)), start])[1]

    return tflite_of(function, ROW)


def shared_weights():
    """Two signatures that read one matrix of 16,384 bytes. Their keys are no tensor's name."""
    model, other = (
        build_model(lambda b, x: dense(b, x, 64), random_array((rows, 64))) for rows in (1, 5)
    )
    keys = {"input_keys": ["tokens"], "output_keys": ["output_0"]}
    model.signatures = [
        each.signatures[0]._replace(key=key, **keys)
        for key, each in (("decode", model), ("prefill", other))
    ]
    return to_tflite(model)


def image_layers():
    """Its largest tensor lies between two convolutions, where patches can do without it."""

    def function(b, x):
        y = conv(b, conv(b, x, 32, "wide"), 2, "narrow", seed=3)
        return dense(b, b.reshape(y, [1, -1]), 8)

    return tflite_of(function, random_array((1, 24, 24, 1)))


def weak_spot(prefix=""):
    return tflite_of(lambda b, x: spoiled(b, x, prefix=prefix), ROW)
