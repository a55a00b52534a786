"""Stores pruned weights without their zeros, behind a DENSIFY.

No layer reads sparse weights itself: XNNPACK would leave it, and the GPU computes it wrongly.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tucano import ops
from tucano.formats.tflite.sparsity import sparse_form
from tucano.ir import DerivedTensor, DType, Graph, Model, Note, Op, Value, constant
from tucano.ops import Builder
from tucano.ops.versions import is_hybrid
from tucano.passes.legalize.fallbacks.weights import as_convolution, recoded
from tucano.passes.legalize.legalizer import fold_fake_quant
from tucano.rewrite import apply_rules
from tucano.targets.litert import LiteRT
from tucano.targets.xnnpack import XNNPACK

# The dense weights are in memory too, which a smaller saving in the file would not be worth.
_LARGEST_SHARE = 0.8
# What the operators and tensors that it adds take of the file.
_OVERHEAD_BYTES = 400
_EXPANDED_TYPES = DType.FLOAT32, DType.FLOAT16, DType.INT8


def store_sparsely(model: Model, target: LiteRT) -> None:
    """Change each layer and lookup whose weights get smaller, and tell the user what that saved."""
    apply_rules(model, [fold_fake_quant])
    store, readers = _Store(target), dict[Value, list[Op]]()
    for op in model.ops():
        if (stored := _stored_weights(op)) is not None:
            readers.setdefault(stored, []).append(op)
    planned = dict[Op, DType | None]()
    for stored, users in readers.items():
        planned |= dict.fromkeys(users, store.common_type(stored, users))
    for op in list(model.ops()):
        if dtype := planned.get(op):
            store.visit(op, dtype)
    for graph in model.graphs():
        graph.remove_dead_ops()
    model.notes += store.notes()


def keep_densify_on_cpu(model: Model) -> None:
    """Give each DENSIFY ahead of a DEQUANTIZE a reader that no delegate takes.

    Else, where XNNPACK does not get the layer, it drops the DENSIFY and keeps the DEQUANTIZE.
    """
    for op in list(model.ops()):
        users = op.output.users if isinstance(op, ops.Densify) else []
        expansions = [user for user in users if isinstance(user, ops.Dequantize)]
        if op.graph and expansions and not any(isinstance(user, ops.Rank) for user in users):
            reader = ops.Rank(op.output)
            reader.origins = op.origins
            op.graph.insert(reader, [reader.infer()], op.next)
            for layer in expansions[0].output.users:
                _expand_bias(layer)


def _expand_bias(layer: Op) -> None:
    """This saves an op for the one that was added, at two bytes for each channel."""
    bias = layer.bias if isinstance(layer, ops.Affine) else None
    expansion = bias.producer if bias and bias.has_one_use else None
    if bias and isinstance(expansion, ops.Dequantize) and expansion.x.constant and expansion.graph:
        bias.replace_uses(recoded(expansion.x, bias.dtype, None))
        expansion.graph.erase(expansion)


def _weights_position(op: Op) -> int | None:
    """None unless every engine takes this op with weights that are computed."""
    match op:
        case ops.Conv2D() if not op.is_grouped:
            return 1
        case ops.DepthwiseConv2D() if op.depth_multiplier == 1:
            return 1
        case ops.FullyConnected() if not op.is_shuffled:
            return 1
        case ops.BatchMatMul():
            return 1
        case ops.Gather() | ops.EmbeddingLookup():
            return op.operand_names.index("x")
    return None


def _weights(op: Op) -> Value | None:
    return None if (position := _weights_position(op)) is None else op.operands[position]


def _stored_weights(op: Op) -> Value | None:
    """The dense constant that the op has its weights from, unless that is in blocks."""
    weights = _weights(op)
    stored = (
        weights.producer.x if weights and isinstance(weights.producer, ops.Dequantize) else weights
    )
    if stored is None or stored.constant is None or stored.is_sparse:
        return None
    quantization = stored.type.quantization
    return None if quantization and quantization.block_size else stored


def _whole_bytes(dtype: DType) -> DType:
    return DType.INT8 if dtype.bits < 8 else dtype


def _is_hybrid_layer(op: Op, weights: Value) -> bool:
    """XNNPACK fails on one whose weights are no constant, or computes it wrongly."""
    return isinstance(op, ops.Affine | ops.BatchMatMul) and is_hybrid(op.data, weights)


def _needs_floats(op: Op) -> bool:
    """Whether a DEQUANTIZE has to follow the DENSIFY, unless floats are stored."""
    weights = _weights(op)
    assert weights is not None
    return isinstance(weights.producer, ops.Dequantize) or _is_hybrid_layer(op, weights)


class _Store:
    def __init__(self, target: LiteRT) -> None:
        self._target = target
        self._forms: dict[tuple[Value, DType, bool], Value | None] = {}
        self._expanded: dict[tuple[Graph, Value, bool], Value] = {}
        # The bytes that each sparse constant had before.
        self._dense_bytes: dict[Value, int] = {}
        self._hybrids: list[Op] = []

    def common_type(self, stored: Value, readers: Sequence[Op]) -> DType | None:
        """The type to store for these ops. None if another would keep the dense weights."""
        expansions = [op for op in stored.users if isinstance(op, ops.Dequantize)]
        users = {*stored.users, *(user for op in expansions for user in op.output.users)}
        if users - {*readers, *expansions}:
            return None
        dtype = _whole_bytes(stored.dtype)
        expanding = [op for op in readers if _needs_floats(op)]
        return (
            dtype
            if all(self._dequantizes(op, stored, dtype) for op in expanding)
            else DType.FLOAT32
        )

    def visit(self, op: Op, dtype: DType) -> None:
        position, stored = _weights_position(op), _stored_weights(op)
        assert position is not None and stored is not None and op.graph is not None
        was_hybrid, needs_floats = _is_hybrid_layer(op, op.operands[position]), _needs_floats(op)
        if not needs_floats:
            dtype = _whole_bytes(stored.dtype)
        # It fails on such a dense layer of int8 too, but not on a convolution.
        convolves = isinstance(op, ops.FullyConnected) and op.x.dtype is DType.INT8
        if not (sparse := self._form(stored, dtype, convolves)):
            return
        b = Builder(op.graph)
        b.move_before(op)
        b.stand_in_for(op)
        key = op.graph, sparse, needs_floats and dtype is not DType.FLOAT32
        if key not in self._expanded:
            dense = b.add(ops.Densify(sparse))
            self._expanded[key] = b.add(ops.Dequantize(dense)) if key[2] else dense
        if isinstance(op, ops.FullyConnected) and convolves:
            op.output.replace_uses(as_convolution(b, op, self._expanded[key])[1])
            op.graph.erase(op)
        else:
            op.set_input(position, self._expanded[key])
        if was_hybrid:
            self._hybrids.append(op)

    def _dequantizes(self, op: Op, stored: Value, dtype: DType) -> bool:
        """Whether a DEQUANTIZE can follow the DENSIFY. If not, the floats are stored."""
        target, graph = self._target, Graph()
        if not isinstance(op, ops.Affine | ops.BatchMatMul) or not self._densifies(dtype):
            return False
        type = stored.type.with_dtype(dtype, stored.type.quantization)
        expansion = ops.Dequantize(graph.add_input(type))
        graph.insert(expansion, [expansion.infer()])
        # XNNPACK would expand such weights for a layer that it takes, but not for any other.
        is_left = XNNPACK in target.delegates and XNNPACK.refusal(op)
        return not (is_left or target.objection(expansion))

    def _densifies(self, dtype: DType) -> bool:
        graph = Graph()
        op = ops.Densify(constant([0], dtype))
        graph.insert(op, [op.infer()])
        return dtype in _EXPANDED_TYPES and not self._target.objection(op)

    def _form(self, stored: Value, dtype: DType, as_filters: bool) -> Value | None:
        """The constant in this type and without its zeros, if that is much smaller."""
        key = stored, dtype, as_filters
        if key not in self._forms:
            assert stored.constant is not None
            self._forms[key] = None
            most_bytes = _LARGEST_SHARE * stored.constant.nbytes - _OVERHEAD_BYTES
            if most_bytes > 0 and self._densifies(dtype):
                self._forms[key] = sparse = _sparse(stored, dtype, as_filters, most_bytes)
                self._dense_bytes |= {sparse: stored.constant.nbytes} if sparse else {}
        return self._forms[key]

    def notes(self) -> list[Note]:
        if not self._dense_bytes:
            return [Note("warning", "no weights have enough zeros to be smaller with --sparse")]
        count, before = len(self._dense_bytes), sum(self._dense_bytes.values())
        after = sum(value.constant.nbytes for value in self._dense_bytes if value.constant)
        message = f"sparse, {count} tensors: {after:,} bytes in the file, and {before:,} if dense"
        notes = [Note("notice", message)]
        if self._hybrids:
            message = (
                f"in float, {len(self._hybrids)} layers: no hybrid kernel takes sparse weights"
            )
            notes.append(Note("notice", message, self._hybrids[0].label))
        return notes


def _sparse(stored: Value, dtype: DType, as_filters: bool, most_bytes: float) -> Value | None:
    quantization = stored.type.quantization if dtype.is_integer else None
    tensor = (stored if dtype is stored.dtype else recoded(stored, dtype, quantization)).constant
    assert tensor is not None
    if as_filters:
        units, depth = tensor.shape
        tensor = DerivedTensor(dtype, (units, 1, 1, depth), np.asarray, [tensor])
    sparse = sparse_form(tensor, most_bytes)
    return constant(sparse, name=stored.name, quantization=quantization) if sparse else None
