"""The TensorArray ops of TensorFlow 1, in all their versions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.flow.tensor_list import (
    Declared,
    TensorArray,
    TensorList,
    as_size,
)
from tucano.frontends.tensorflow.lower.registry import F, ValueOrHandle, as_value, lowers
from tucano.ir import DType, Value
from tucano.ops import Builder

_Shape = tuple[int, ...] | None


def _lowers_versions(name: str) -> Callable[[F], F]:
    op = f"TensorArray{name}"
    return lowers(op, f"{op}V2", f"{op}V3", handles=True)


def _declared(shape: _Shape) -> Declared:
    return None if shape is None else tuple(None if size < 0 else size for size in shape)


def _array(handle: ValueOrHandle) -> TensorArray:
    if not isinstance(handle, TensorArray):
        raise UnsupportedError("the array does not come from ops that can be converted")
    return handle


def _contents(b: Builder, handle: ValueOrHandle, flow: ValueOrHandle) -> TensorList:
    array = _array(handle)
    if (latest := array.latest.get(b.graph)) is not None:
        return latest
    if isinstance(flow, TensorList) and flow.array is array:
        return flow
    if array.latest:
        raise UnsupportedError("the flow does not come from the last write to this array")
    return array.empty  # before version 3, a flow starts as any number


def _written(b: Builder, handle: ValueOrHandle, contents: TensorList) -> TensorList:
    _array(handle).latest[b.graph] = contents
    return contents


@_lowers_versions("")
def create(
    b: Builder,
    size: ValueOrHandle,
    *,
    op: str,
    dtype: DType,
    element_shape: _Shape,
    dynamic_size: bool,
) -> list[ValueOrHandle]:
    count = as_size(b, as_value(b, size))
    array = TensorArray(dtype, count, _declared(element_shape), dynamic_size)
    return [array, array.empty] if op.endswith("V3") else [array]


@_lowers_versions("Close")
def close(_b: Builder, _handle: ValueOrHandle) -> list[Any]:
    return []


@_lowers_versions("Size")
def size(b: Builder, handle: ValueOrHandle, flow: ValueOrHandle) -> Value:
    return b.scalar(_contents(b, handle, flow).length(b))


@_lowers_versions("Read")
def read(b: Builder, handle: ValueOrHandle, index: ValueOrHandle, flow: ValueOrHandle) -> Value:
    return _contents(b, handle, flow).get(b, as_size(b, as_value(b, index)))


@_lowers_versions("Gather")
def gather(
    b: Builder,
    handle: ValueOrHandle,
    indices: ValueOrHandle,
    flow: ValueOrHandle,
    *,
    element_shape: _Shape,
) -> Value:
    contents = _contents(b, handle, flow).declaring(_declared(element_shape))
    return contents.take(b, as_value(b, indices)).stack(b)


@lowers("TensorArrayPack", handles=True)
def pack(b: Builder, handle: ValueOrHandle, flow: ValueOrHandle, *, element_shape: _Shape) -> Value:
    return _contents(b, handle, flow).declaring(_declared(element_shape)).stack(b)


@_lowers_versions("Concat")
def concat(b: Builder, handle: ValueOrHandle, flow: ValueOrHandle) -> tuple[Value, Value]:
    return _contents(b, handle, flow).concatenate(b)


@_lowers_versions("Write")
def write(
    b: Builder,
    handle: ValueOrHandle,
    index: ValueOrHandle,
    item: ValueOrHandle,
    flow: ValueOrHandle,
) -> TensorList:
    contents, at = _contents(b, handle, flow), as_size(b, as_value(b, index))
    if _array(handle).grows:
        contents = contents.extended(b, at + 1)
    return _written(b, handle, contents.set(b, at, as_value(b, item)))


@_lowers_versions("Scatter")
def scatter(
    b: Builder, handle: ValueOrHandle, indices: ValueOrHandle, x: ValueOrHandle, flow: ValueOrHandle
) -> TensorList:
    contents = _contents(b, handle, flow)
    rows = contents.of_rows(b, as_value(b, x))
    return _written(
        b, handle, contents.scatter(b, as_value(b, indices), rows, _array(handle).grows)
    )


@lowers("TensorArrayUnpack", handles=True)
def unpack(b: Builder, handle: ValueOrHandle, x: ValueOrHandle, flow: ValueOrHandle) -> TensorList:
    rows = as_value(b, x)
    return scatter(b, handle, b.range(b.dim(rows, 0)), rows, flow)


@_lowers_versions("Split")
def split(
    b: Builder, handle: ValueOrHandle, x: ValueOrHandle, lengths: ValueOrHandle, flow: ValueOrHandle
) -> TensorList:
    pieces = _contents(b, handle, flow).of_pieces(b, as_value(b, x), as_value(b, lengths))
    return _written(b, handle, pieces)
