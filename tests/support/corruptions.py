"""Seeded faults in a .tflite, of the kinds that a converter could make."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.support.files import packed, unpacked

Code, Type = schema.BuiltinOperator, schema.TensorType
_OTHER_OP = {
    Code.TANH: Code.LOGISTIC, Code.LOGISTIC: Code.TANH, Code.RELU: Code.ABS, Code.RELU6: Code.RELU,
    Code.MAXIMUM: Code.MINIMUM, Code.MINIMUM: Code.MAXIMUM, Code.MEAN: Code.REDUCE_MAX,
    Code.SUM: Code.MEAN, Code.MAX_POOL_2D: Code.AVERAGE_POOL_2D, Code.ARG_MAX: Code.ARG_MIN,
    Code.AVERAGE_POOL_2D: Code.MAX_POOL_2D, Code.ADD: Code.SUB, Code.MUL: Code.ADD,
}  # fmt: skip


def _pick(rng, items):
    items = list(items)
    return items[rng.integers(len(items))] if items else None


def _operators(model):
    return [op for graph in model.subgraphs for op in graph.operators or ()]


def _weights(model, rng, change):
    dtypes = {Type.FLOAT32: np.float32, Type.INT8: np.int8, Type.UINT8: np.uint8}
    tensors = (t for graph in model.subgraphs for t in graph.tensors if t.type in dtypes)
    tensor = _pick(rng, (t for t in tensors if model.buffers[t.buffer].data is not None))
    if tensor:
        buffer = model.buffers[tensor.buffer]
        values = np.frombuffer(bytes(buffer.data), dtypes[tensor.type])
        buffer.data = np.frombuffer(change(values).astype(values.dtype).tobytes(), np.uint8)
    return tensor


def shifted_weights(model, rng):
    return _weights(model, rng, lambda values: np.roll(values, 1))


def scaled_weights(model, rng):
    return _weights(model, rng, lambda values: values * 0.9)


def other_activation(model, rng):
    fusing = (op.builtinOptions for op in _operators(model))
    options = _pick(rng, (o for o in fusing if hasattr(o, "fusedActivationFunction")))
    if options:
        kind = schema.ActivationFunctionType
        other = {kind.RELU: kind.NONE}.get(options.fusedActivationFunction, kind.RELU)
        options.fusedActivationFunction = other
    return options


def other_op(model, rng):
    def code(op):
        entry = model.operatorCodes[op.opcodeIndex]
        return max(entry.builtinCode, entry.deprecatedBuiltinCode)

    if op := _pick(rng, (op for op in _operators(model) if code(op) in _OTHER_OP)):
        entry = schema.OperatorCodeT()
        entry.builtinCode = entry.deprecatedBuiltinCode = _OTHER_OP[code(op)]
        op.opcodeIndex = len(model.operatorCodes)
        model.operatorCodes.append(entry)
    return op


def wrong_zero_point(model, rng):
    tensors = (t for t in model.subgraphs[0].tensors if model.buffers[t.buffer].data is None)
    ranges = (t.quantization for t in tensors if t.type in (Type.INT8, Type.UINT8))
    if found := _pick(rng, (q for q in ranges if q and q.zeroPoint is not None)):
        found.zeroPoint = found.zeroPoint + (8 if found.zeroPoint[0] < 100 else -8)
    return found


def swapped_outputs(model, rng):
    """Two outputs of one type trade their names."""
    graph = model.subgraphs[0]
    if len(graph.outputs) < 2:
        return None
    first, second = rng.choice(graph.outputs, 2, replace=False).tolist()
    a, b = graph.tensors[first], graph.tensors[second]
    if a.type != b.type or list(a.shape) != list(b.shape):
        return None
    a.name, b.name = b.name, a.name
    for signature in model.signatureDefs or ():
        for entry in signature.outputs if signature.subgraphIndex == 0 else ():
            entry.tensorIndex = {first: second, second: first}.get(
                entry.tensorIndex, entry.tensorIndex
            )
    return a


CORRUPTIONS = [
    shifted_weights, scaled_weights, other_activation, other_op, wrong_zero_point, swapped_outputs,
]  # fmt: skip


def corrupted(data, corruption, seed):
    """None if the model has nothing of the kind to corrupt."""
    model = unpacked(data)
    return packed(model) if corruption(model, np.random.default_rng(seed)) else None
