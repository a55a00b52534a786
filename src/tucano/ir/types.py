"""Tensor types and quantization parameters."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tucano.ir.dims import Dim, Shape, Symbol
from tucano.ir.dtypes import Array, DType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Quantization:
    """real = scale * (q - zero_point), for the whole tensor or for each index along `axis`.

    With a `block_size`, each run of that many elements along `axis` has its own parameters:
    `scale` then has the tensor's shape, with that axis divided by the block size.
    """

    __slots__ = ("axis", "block_size", "scale", "zero_point")

    def __init__(
        self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int = 0, block_size: int = 0
    ) -> None:
        self.scale: Array = np.atleast_1d(np.asarray(scale, np.float32))
        self.zero_point: Array = np.broadcast_to(np.asarray(zero_point, np.int64), self.scale.shape)
        self.axis = axis
        self.block_size = block_size

    @property
    def per_tensor(self) -> bool:
        """Whether one scale and one zero point serve all elements."""
        return self.scale.size == 1

    @property
    def stored_scale(self) -> Array:
        """The scales of blocks as a file has them: in float16, if that holds them."""
        with np.errstate(over="ignore"):
            half = self.scale.astype(np.float16)
        return half if (half == self.scale).all() else self.scale

    def _key(self) -> tuple[bytes, bytes, int, int]:
        axis = 0 if self.per_tensor else self.axis
        return self.scale.tobytes(), self.zero_point.tobytes(), axis, self.block_size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantization) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        if self.per_tensor:
            return f"{self.scale.item():.6g}*(q{-self.zero_point.item():+d})"
        blocks = f" in blocks of {self.block_size}" if self.block_size else ""
        return f"{self.scale.size} scales on axis {self.axis}{blocks}"

    def _spread(self, parameter: Array, rank: int) -> Array:
        if self.per_tensor:
            return parameter.reshape([1] * rank)  # NumPy 1 would narrow a scalar to fit
        if self.block_size:
            return parameter.repeat(self.block_size, self.axis)
        # Old files give a bias the axis of its weights.
        return parameter.reshape([-1] + [1] * max(rank - 1 - self.axis, 0))

    def dequantize(self, q: Array) -> Array:
        """The float32 values that these integers stand for."""
        steps = q
        if self.zero_point.any():
            zero_point = self._spread(self.zero_point, q.ndim)
            # Tensors may be huge, so they make no detour through int64 where floats are exact.
            is_exact = q.itemsize <= 2 and np.abs(self.zero_point).max() < 1 << 23
            steps = q - (zero_point.astype(np.float32) if is_exact else zero_point)
        return np.asarray(steps.astype(np.float32, copy=False) * self._spread(self.scale, q.ndim))

    def quantize(self, real: Array, dtype: DType) -> Array:
        """Round half away from zero, as the reference kernels do, and clamp."""
        steps = real / self._spread(self.scale, real.ndim).astype(np.float64)
        rounded = np.trunc(steps + np.copysign(0.5, steps))
        q = np.clip(rounded + self._spread(self.zero_point, real.ndim), *dtype.limits)
        return np.asarray(q).astype(dtype.numpy)


class TensorType(NamedTuple):
    """`shape` is None if even the rank is unknown."""

    dtype: DType
    shape: Shape | None
    quantization: Quantization | None = None

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The shape, if every dimension is known."""
        if self.shape is None or Symbol in map(type, self.shape):
            return None
        return self.shape  # type: ignore[return-value]

    def with_shape(self, shape: Iterable[Dim] | None) -> TensorType:
        """The same elements, quantized alike. None leaves the rank unknown."""
        return TensorType(self.dtype, None if shape is None else tuple(shape), self.quantization)

    def with_dtype(self, dtype: DType, quantization: Quantization | None = None) -> TensorType:
        """The same shape. The old quantization does not carry over."""
        return TensorType(dtype, self.shape, quantization)

    def refreshed(self) -> TensorType:
        """The same type, with open dimensions that are equal to no others."""
        return self.with_shape(
            self.shape and [Symbol() if isinstance(d, Symbol) else d for d in self.shape]
        )

    def refined(self, other: TensorType) -> TensorType:
        """This type, with the rank and the sizes that only `other` knows."""
        if self.shape is None or other.shape is None or len(self.shape) != len(other.shape):
            return self.with_shape(other.shape) if self.shape is None else self
        pairs = zip(self.shape, other.shape, strict=True)
        return self.with_shape(b if type(a) is Symbol and type(b) is int else a for a, b in pairs)

    def widened(self, other: TensorType) -> TensorType:
        """A type that covers both."""
        if self.shape is None or other.shape is None or len(self.shape) != len(other.shape):
            return self.with_shape(None)
        pairs = zip(self.shape, other.shape, strict=True)
        return self.with_shape(a if a == b else Symbol() for a, b in pairs)

    def __repr__(self) -> str:
        dims = "*" if self.shape is None else ",".join(map(str, self.shape))
        return f"{self.dtype}[{dims}]" + (f" {self.quantization}" if self.quantization else "")
