"""What serving systems and graph optimizers leave behind: batching, devices and data formats."""

from __future__ import annotations

from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.registry import Flowing, Function, lowers
from tucano.ir import Value
from tucano.ops import Builder


@lowers("BatchFunction", handles=True)
def batched_call(
    b: Builder, arguments: list[Flowing], captured: list[Flowing], *, f: Function
) -> list[Flowing]:
    return f(b, [*arguments, *captured])


@lowers("DeviceIndex")
def device_index(b: Builder, *, device_names: list[str]) -> Value:
    return b.constant([*device_names, "CPU"].index("CPU"))


@lowers("DataFormatDimMap")
def map_axis(b: Builder, axis: Value, *, src_format: str, dst_format: str) -> Value:
    places = b.constant([dst_format.index(name) for name in src_format], axis.dtype)
    return b.gather(places, axis % len(src_format))


@lowers("DataFormatVecPermute")
def permute_sizes(b: Builder, sizes: Value, *, src_format: str, dst_format: str) -> Value:
    if sizes.shape[0] != len(src_format):
        raise UnsupportedError("the vector does not have one entry for each axis")
    return b.gather(sizes, b.vector([src_format.index(name) for name in dst_format]))
