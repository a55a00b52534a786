"""What an op of a finished model costs in bytes and in time, and the precision that it runs in."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable

from tucano import ops
from tucano.formats.tflite.storage import SparseTensor, stored_bytes, stored_chunks
from tucano.ir import DType, Model, Op, Tensor, Value
from tucano.ir.tensor import MappedTensor
from tucano.ops.work import elements, multiply_adds
from tucano.targets.speeds import Speeds

_BY_ACTIVATIONS = {DType.INT8: "int8", DType.UINT8: "uint8", DType.INT16: "int16x8"}


class Storage:
    """Tells which constants are one buffer in the file, however many ops and graphs read them."""

    def __init__(self, model: Model, *, is_as_stored: bool) -> None:
        values = [x for op in model.ops() for x in op.operands]
        values += [x for graph in model.graphs() for x in graph.outputs]
        sizes = {x.constant: _byte_count(x.constant) for x in values if x.constant is not None}
        alike = Counter(sizes.values())

        def key(tensor: Tensor) -> Hashable:
            if is_as_stored and isinstance(tensor, MappedTensor):
                return tensor.path, tensor.offset
            # The writer stores equal data once.
            return (sizes[tensor], _digest(tensor)) if alike[sizes[tensor]] > 1 else tensor

        self._buffers = {tensor: (key(tensor), size) for tensor, size in sizes.items()}

    def buffers(self, values: Iterable[Value]) -> dict[Hashable, int]:
        """The bytes of each buffer that these values have."""
        sizes = {}
        for value in values:
            if value.constant is not None:
                key, size = self._buffers[value.constant]
                sizes[key] = size + _block_bytes(value)
        return sizes


def _block_bytes(value: Value) -> int:
    """The scales of blocks, and any zero points in int32, are constants of their own."""
    quantization = value.type.quantization
    if quantization is None or not quantization.block_size:
        return 0
    zeros = quantization.zero_point
    return quantization.stored_scale.nbytes + (4 * zeros.size if zeros.any() else 0)


def _byte_count(tensor: Tensor) -> int:
    return len(stored_bytes(tensor)) if tensor.dtype is DType.STRING else tensor.nbytes


def _digest(tensor: Tensor) -> bytes:
    if tensor.dtype is DType.STRING:
        return hashlib.sha256(stored_bytes(tensor)).digest()
    digest = hashlib.sha256()
    for chunk in stored_chunks(tensor.values if isinstance(tensor, SparseTensor) else tensor):
        digest.update(chunk.data)
    return digest.digest()


def stored_form(value: Value) -> Value | None:
    """The constant that a value is, or that it is expanded from as the model loads."""
    while isinstance(value.producer, ops.Dequantize | ops.Densify):
        value = value.producer.x
    return value if value.constant is not None else None


def is_expansion(op: Op) -> bool:
    """Whether it only expands stored weights, whose bytes then count for their reader."""
    return any(map(stored_form, op.outputs))


def _weights(op: Op) -> Value | None:
    """Its largest constant operand that stands for real numbers."""
    forms = ((x, stored_form(x)) for x in op.operands)
    real = [x for x, form in forms if form and (form.dtype.is_float or form.type.quantization)]
    return max((x for x in real if x.dtype.bits <= 32), key=elements, default=None)


def _activations(op: Op) -> DType:
    computed = [x for x in (*op.operands, *op.outputs) if not stored_form(x)] or op.outputs
    real = (x for x in computed if x.dtype.is_float or x.type.quantization)
    return next((x.dtype for x in (*real, *computed)), DType.FLOAT32)


def precision(op: Op) -> str:
    """The scheme of `--quantize` that it runs in, or else the type that it computes with."""
    if isinstance(op, ops.Quantize | ops.Dequantize):
        return "conversion"
    dtype, weights = _activations(op), _weights(op)
    if dtype is not DType.FLOAT32:
        is_quantized = any(x.type.quantization for x in (*op.operands, *op.outputs))
        return _BY_ACTIVATIONS.get(dtype, str(dtype)) if is_quantized else str(dtype)
    if weights is None or (form := stored_form(weights)) is None or form.dtype is DType.FLOAT32:
        return "float"
    if form.dtype.is_float or form.dtype.bits < 8:
        return str(form.dtype)
    return "dynamic" if form is weights else "weight-only"


def nanoseconds(op: Op, speeds: Speeds) -> float:
    """An estimate for one run of the op, from the speeds that quantization chooses by."""
    if is_expansion(op):
        return 0.0
    if isinstance(op, ops.View | ops.StateTensor) or op.subgraphs:
        return speeds.call
    values = op.outputs if isinstance(op, ops.Mover) else (*op.operands, *op.outputs)
    touched = max((elements(x) for x in values if not stored_form(x)), default=0)
    if isinstance(op, ops.Quantize | ops.Dequantize):
        return speeds.call + touched * speeds.conversion
    dtype, weights = _activations(op), _weights(op)
    time = speeds.call + touched * speeds.element(type(op), dtype)
    if multiply_adds(op):
        is_hybrid = dtype.is_float and weights is not None and weights.dtype.is_integer
        time += speeds.products(op, DType.INT8 if is_hybrid else dtype)
        time += elements(weights) * weights.dtype.bits / 8 * speeds.byte if weights else 0
    return time
