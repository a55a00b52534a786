"""Sends each op whose kernel lacks its type to the file for that kind of type."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DerivedTensor, DType, Model, Op, TensorType, Value
from tucano.ops import Builder
from tucano.passes.legalize.cures import cures
from tucano.rewrite import rule
from tucano.targets.kernel_faults import Kernels
from tucano.targets.kernels import lacking_dtype


def dtypes_in(model: Model) -> set[DType]:
    found: set[DType] = set()
    for graph in model.graphs():
        for op in (*graph, graph.end):
            found.update([x.type.dtype for x in op.inputs if x is not None])
        found.update(x.dtype for x in graph.inputs)
    return found


def use_storage_types(model: Model) -> None:
    """TensorFlow's quantized types are plain integers, with their ranges in other tensors."""

    def plain(item: object) -> object:
        if isinstance(item, TensorType):
            return item.with_dtype(_storage(item.dtype), item.quantization)
        if isinstance(item, tuple):
            return tuple(map(plain, item))
        return _storage(item) if isinstance(item, DType) else item

    for graph in model.graphs():
        values = list(graph.inputs)
        for op in (*graph, graph.end):
            values += [*op.operands, *op.outputs]
            for name, attribute in op.attributes.items():
                setattr(op, name, plain(attribute))
        for value in values:
            if value.dtype.kind == "q":
                value.type = value.type.with_dtype(_storage(value.dtype))
                if (data := value.constant) is not None:
                    value.constant = DerivedTensor(value.dtype, data.shape, lambda a: a, [data])


def _storage(dtype: DType) -> DType:
    return DType.of(dtype.numpy) if dtype.kind == "q" else dtype


@rule
def replace_cast(b: Builder, op: ops.Cast) -> Value | None:
    if op.x.dtype is op.out_data_type:
        return op.x
    if lacking_dtype(op) is None:
        return None
    from tucano.passes.legalize.dtypes.integers import cast_uint64

    return cast_uint64(b, op)


@cures(Kernels.data_type, Kernels.gathered_strings)
def replace_lacking_type(b: Builder, op: Op) -> Value | list[Value] | None:
    if type(op) is ops.Cast:
        return None
    dtype = op.data.dtype
    if dtype is DType.STRING:
        from tucano.passes.legalize.dtypes.strings import move_strings

        return move_strings(b, op)
    if dtype.kind in "biu":
        from tucano.passes.legalize.dtypes.integers import compute_exactly

        return compute_exactly(b, op)
    return None
