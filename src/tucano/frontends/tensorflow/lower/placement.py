"""What serving systems and graph optimizers leave behind: batching, devices and data formats."""

from __future__ import annotations

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.registry import Function, ValueOrHandle, lowers
from tucano.ir import Value
from tucano.ops import Builder


@lowers("BatchFunction", handles=True)
def batched_call(
    b: Builder, arguments: list[ValueOrHandle], captured: list[ValueOrHandle], *, f: Function
) -> list[ValueOrHandle]:
    return f(b, [*arguments, *captured])


@lowers("DeviceIndex")
def device_index(b: Builder, *, device_names: list[str]) -> Value:
    return b.constant([*device_names, "CPU"].index("CPU"))


def _positions(axes: str, layout: str) -> list[int]:
    if sorted(axes) != sorted(layout):
        raise InvalidModelError(f"the formats {axes!r} and {layout!r} have different axes")
    return [layout.index(name) for name in axes]


@lowers("DataFormatDimMap")
def map_axis(b: Builder, axis: Value, *, src_format: str, dst_format: str) -> Value:
    places = b.constant(_positions(src_format, dst_format), axis.dtype)
    return b.gather(places, axis % len(src_format))


@lowers("DataFormatVecPermute")
def permute_sizes(b: Builder, sizes: Value, *, src_format: str, dst_format: str) -> Value:
    if not sizes.rank or sizes.shape[0] != len(src_format):
        raise UnsupportedError("the vector does not have one entry for each axis")
    return b.gather(sizes, b.vector(_positions(dst_format, src_format)))
