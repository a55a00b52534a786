"""Models with embedding tables and dense layers, and a measure of their quantized forms."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.support.arrays import least_decibels
from tests.support.lite import interpreter, invoke
from tucano import ops


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def token_ids(count, seed=0, words=500):
    return list(np.random.default_rng(seed).integers(0, words, (count, 1, 8), np.int32))


def layer(b, x, weights, name="dense", activation=ops.Activation.NONE):
    b.origins = (name,)
    weights = b.constant(weights.astype(np.float32)) if isinstance(weights, np.ndarray) else weights
    return b.add(ops.FullyConnected(x, weights, None, activation, keep_num_dims=x.rank != 2))


def language_model(b, ids, *, tied=True):
    rows = normal(500, 128) * np.geomspace(0.05, 0.2, 500, dtype=np.float32)[:, None]
    table = b.constant(rows, name="table")
    b.origins = ("lookup",)
    x = b.add(ops.Tanh(b.gather(table, ids)))
    return layer(b, x, table if tied else normal(40, 128, seed=1), "head")


def decibels(source, result, inputs):
    """The least ratio of signal to noise of both sets of kernels."""

    def results(data, xnnpack):
        lite = interpreter(data, xnnpack)
        return np.concatenate([y.ravel() for x in inputs for y in invoke(lite, [x])], dtype=float)

    wanted = results(source, False)
    return least_decibels(wanted, results(result, False), results(result, True), floor=1e-30)


def stored_types(data, fewest=1024):
    """The names of the types of the large buffers, sorted. Scales of blocks do not count."""
    model = schema.ModelT.InitFromPackedBuf(data)
    names = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
    types = {
        tensor.buffer: names[tensor.type]
        for graph in model.subgraphs
        for tensor in graph.tensors
        if model.buffers[tensor.buffer].data is not None
        and np.prod(tensor.shape) >= fewest
        and not tensor.name.startswith(b"scales")
    }
    return sorted(types.values())
