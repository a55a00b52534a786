"""The TensorList ops."""

from __future__ import annotations

from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.flow.tensor_list import TensorList, as_size, declared_shape
from tucano.frontends.tensorflow.lower.registry import ValueOrHandle, as_value, lowers
from tucano.ir import DType, Value
from tucano.ops import Builder


def _list(b: Builder, x: ValueOrHandle, element_shape: Value | None = None) -> TensorList:
    if not isinstance(x, TensorList):
        raise UnsupportedError("the list does not come from ops that can be converted")
    return x if element_shape is None else x.declaring(declared_shape(b, element_shape))


@lowers("TensorListReserve")
def reserve(b: Builder, shape: Value, count: Value, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, declared_shape(b, shape), as_size(b, count))


@lowers("EmptyTensorList")
def empty(b: Builder, shape: Value, _limit: Value, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, declared_shape(b, shape))


@lowers("TensorListFromTensor")
def from_tensor(b: Builder, x: Value, shape: Value) -> TensorList:
    return TensorList(x.dtype, declared_shape(b, shape)).of_rows(b, x)


@lowers("TensorListSplit")
def split(b: Builder, x: Value, shape: Value, lengths: Value) -> TensorList:
    return TensorList(x.dtype, declared_shape(b, shape)).of_pieces(b, x, lengths)


@lowers("TensorListScatter", "TensorListScatterV2")
def scatter(
    b: Builder, x: Value, indices: Value, shape: Value, count: Value | None = None
) -> TensorList:
    blank = TensorList(x.dtype, declared_shape(b, shape))
    if count is not None:
        blank = blank.extended(b, as_size(b, count))
    return blank.scatter(b, indices, blank.of_rows(b, x), grow=True)


@lowers("TensorListScatterIntoExistingList", handles=True)
def scatter_into(
    b: Builder, handle: ValueOrHandle, x: ValueOrHandle, indices: ValueOrHandle
) -> TensorList:
    old = _list(b, handle)
    return old.scatter(b, as_value(b, indices), old.of_rows(b, as_value(b, x)), grow=True)


@lowers("TensorListLength", handles=True)
def length(b: Builder, handle: ValueOrHandle) -> Value:
    return b.scalar(_list(b, handle).length(b))


@lowers("TensorListElementShape", handles=True)
def element_shape(b: Builder, handle: ValueOrHandle, *, shape_type: DType) -> Value:
    if (declared := _list(b, handle).declared) is None:
        return b.constant(-1, shape_type)
    return b.cast(b.vector([-1 if size is None else size for size in declared]), shape_type)


@lowers("TensorListGetItem", handles=True)
def get_item(
    b: Builder, handle: ValueOrHandle, index: ValueOrHandle, shape: ValueOrHandle
) -> Value:
    return _list(b, handle, as_value(b, shape)).get(b, as_size(b, as_value(b, index)))


@lowers("TensorListGather", handles=True)
def gather(
    b: Builder, handle: ValueOrHandle, indices: ValueOrHandle, shape: ValueOrHandle
) -> Value:
    return _list(b, handle, as_value(b, shape)).take(b, as_value(b, indices)).stack(b)


@lowers("TensorListStack", handles=True)
def stack(b: Builder, handle: ValueOrHandle, shape: ValueOrHandle, *, num_elements: int) -> Value:
    items = _list(b, handle, as_value(b, shape))
    stacked = items.stack(b)
    if num_elements < 0 or isinstance(stacked.shape[0], int):
        return stacked
    return b.reshape(stacked, [num_elements, *b.dims(stacked)[1:]])


@lowers("TensorListConcat", handles=True)
def concat(
    b: Builder, handle: ValueOrHandle, *, element_shape: tuple[int, ...] | None
) -> tuple[Value, Value]:
    shape = None if element_shape is None else b.vector(element_shape)
    return _list(b, handle, shape).concatenate(b)


@lowers("TensorListConcatV2", handles=True)
def concat_with_lengths(
    b: Builder, handle: ValueOrHandle, shape: ValueOrHandle, leading: ValueOrHandle
) -> tuple[Value, Value]:
    if as_value(b, leading).type.shape != (0,):
        raise UnsupportedError("leading_dims, which only gradients have, cannot be converted")
    return _list(b, handle, as_value(b, shape)).concatenate(b)


@lowers("TensorListSetItem", handles=True)
def set_item(
    b: Builder,
    handle: ValueOrHandle,
    index: ValueOrHandle,
    item: ValueOrHandle,
    *,
    resize_if_index_out_of_bounds: bool,
) -> TensorList:
    items, at = _list(b, handle), as_size(b, as_value(b, index))
    if resize_if_index_out_of_bounds:
        items = items.extended(b, at + 1)
    return items.set(b, at, as_value(b, item))


@lowers("TensorListPushBack", handles=True)
def push_back(b: Builder, handle: ValueOrHandle, item: ValueOrHandle) -> TensorList:
    return _list(b, handle).push(b, as_value(b, item))


@lowers("TensorListPopBack", handles=True)
def pop_back(b: Builder, handle: ValueOrHandle, shape: ValueOrHandle) -> tuple[TensorList, Value]:
    items = _list(b, handle)
    last = items.length(b) - 1
    return items.resize(b, last), _list(b, handle, as_value(b, shape)).get(b, last)


@lowers("TensorListResize", handles=True)
def resize(b: Builder, handle: ValueOrHandle, size: ValueOrHandle) -> TensorList:
    return _list(b, handle).resize(b, as_size(b, as_value(b, size)))


@lowers("TensorListConcatLists", handles=True)
def concat_lists(b: Builder, first: ValueOrHandle, second: ValueOrHandle) -> TensorList:
    return _list(b, first).followed_by(b, _list(b, second))
