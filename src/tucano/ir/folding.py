"""Constant folding within a budget, and shape arithmetic on partly known integers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tucano.ir.dims import Symbol
from tucano.ir.dtypes import Array, DType
from tucano.ir.op import Effect, Op
from tucano.ir.tensor import ArrayTensor, DerivedTensor, SplatTensor, Tensor
from tucano.ir.types import TensorType
from tucano.ir.value import LONGEST_PARTIAL, Value

# A result may have this many elements, or half as many again as its operands hold.
_FREE_ELEMENTS = 1 << 14
_GROWTH = 1.5
# Larger results are computed only when they are written.
_EAGER_ELEMENTS = 1 << 12
# Recomputing a chain of lazy tensors must stay cheap.
_MOST_STEPS = 24


def fold(op: Op, types: Sequence[TensorType]) -> list[Tensor] | None:
    """The results of an op whose operands are all constant, if it is worth storing them."""
    sources = []
    for value in op.inputs:
        if value is not None:
            if value.constant is None or value.type.quantization:
                return None
            sources.append(value.constant)
    if not (op.folds and sources and types) or op.effect is not Effect.NONE:
        return None
    if any(type.quantization for type in types) or not _is_defined(op):
        return None

    shapes = [type.static_shape for type in types]
    if (splat := _fold_splat(op, sources, types[0])) is not None:
        return [splat]
    stored = sum(1 if isinstance(source, SplatTensor) else source.size for source in sources)
    budget = max(_FREE_ELEMENTS, stored * _GROWTH)
    size = sum(math.prod(shape) for shape in shapes if shape is not None)
    if size > budget or max(source.size for source in sources) > 16 * budget:
        return None

    # The op may be edited or erased later, so the computation keeps a copy of it.
    frozen = op.create(op.inputs, op.attributes)

    def compute(*arrays: Array) -> list[Array]:
        supply = iter(arrays)
        results = frozen.evaluate(*(None if v is None else next(supply) for v in frozen.inputs))
        return results if isinstance(results, list) else [results]

    if size > _EAGER_ELEMENTS and None not in shapes and _can_wait(op, sources):
        return [
            DerivedTensor(type.dtype, shape or (), lambda *a, i=i: compute(*a)[i], sources)
            for i, (type, shape) in enumerate(zip(types, shapes, strict=True))
        ]
    try:
        with np.errstate(all="ignore"):
            results = compute(*(source.numpy() for source in sources))
            # A copy, since a view would keep its whole source mapped.
            return [
                ArrayTensor(np.array(result, order="C"), type.dtype)
                for result, type in zip(results, types, strict=True)
            ]
    except (ArithmeticError, IndexError, ValueError, NotImplementedError):
        return None  # it may be in a branch that never runs; if not, the runtime reports it


def _is_defined(op: Op) -> bool:
    """Whether it means anything for its operands' types. If so, a TypeError is our own bug."""
    indices = (op.inputs[position] for position in op.index_positions)
    if not all(value and value.dtype.is_integer for value in indices):
        return False
    return op.data.dtype.kind not in op.undefined_on


def _can_wait(op: Op, sources: list[Tensor]) -> bool:
    """Whether it is safe and cheap to put the computation off."""
    # A region may be edited later, too.
    return (
        not (op.may_fail or op.graph_names)
        and sum(source.steps for source in sources) < _MOST_STEPS
    )


def _fold_splat(op: Op, sources: list[Tensor], type: TensorType) -> Tensor | None:
    if (shape := type.static_shape) is None or math.prod(shape) <= LONGEST_PARTIAL:
        return None
    if op.repeats_data:
        element = _element(op.data.constant)
        return None if element is None else SplatTensor(type.dtype, shape, element)
    if not op.elementwise:
        return None
    elements = [_element(source) for source in sources]
    if any(element is None for element in elements):
        return None
    try:
        with np.errstate(all="ignore"):
            return SplatTensor(type.dtype, shape, op.evaluate(*elements))
    except ArithmeticError:
        return None


def _element(tensor: Tensor | None) -> Array | None:
    if isinstance(tensor, SplatTensor):
        return tensor.element
    return tensor.numpy().reshape(()) if tensor is not None and tensor.size == 1 else None


def partial_result(op: Op, type: TensorType) -> Array | None:
    """The result of shape arithmetic, as an object array of ints and symbols."""
    if type.dtype not in (DType.INT32, DType.INT64) or type.quantization:
        return None
    if (shape := type.static_shape) is None or math.prod(shape) > LONGEST_PARTIAL:
        return None
    if op.gives_shape:
        dims = op.data.type.shape
        return None if dims is None else np.array(dims, object)
    if not _is_defined(op):
        return None
    symbolic = range(len(op.inputs))[op.symbolic_operands]  # type: ignore[index]
    arrays = [_known(v) if i in symbolic else v and v.array for i, v in enumerate(op.inputs)]
    if any(array is None for array in arrays):
        return None
    try:
        result = np.asarray(op.evaluate(*arrays), object).reshape(shape)
    except (ArithmeticError, IndexError, ValueError):
        return None
    low, high = type.dtype.limits
    if any(not isinstance(e, Symbol) and not low <= e <= high for e in result.flat):
        return None  # the real computation wraps around
    elements = [e if isinstance(e, Symbol) else int(e) for e in result.flat]
    return np.array(elements, object).reshape(shape)


def _known(value: Value | None) -> Array | None:
    if value is None or value.dtype not in (DType.INT32, DType.INT64):
        return None
    shape = value.type.static_shape
    if shape is None or math.prod(shape) > LONGEST_PARTIAL:
        return None
    return np.array(value.elements, object).reshape(shape)
