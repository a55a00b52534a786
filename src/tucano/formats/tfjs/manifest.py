"""The weights that a manifest lists. Those of a group lie end to end across its shards."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tucano.errors import InvalidModelError, UnsupportedError, UsageError, context
from tucano.files import require_inside
from tucano.formats.wire import COPY_AGAIN, check_shape, part_size
from tucano.ir import Array, ArrayTensor, DerivedTensor, DType, MappedTensor, Tensor

_DTYPES = {str(d): d for d in (DType.FLOAT32, DType.INT32, DType.BOOL, DType.COMPLEX64)}
_QUANTIZED = {str(d): d for d in (DType.UINT8, DType.UINT16, DType.FLOAT16)}
_MISFITS = AttributeError, LookupError, TypeError, ValueError, OverflowError


class Manifest:
    """`groups` is the JSON, from `file`. A `shard` replaces the only one that it names."""

    def __init__(self, groups: Any, file: Path, shard: Path | None = None) -> None:
        self.files: list[Path] = []
        # In order. A name may come again, in another graph of the model.
        self.weights: list[tuple[str, Tensor]] = []
        try:
            if shard and (count := sum(len(group["paths"]) for group in groups)) != 1:
                cause = (
                    f"the model names {count} shards of weights, so one file cannot replace them"
                )
                raise UsageError(cause, "Put them beside it, and leave --weights out.")
            for group in groups:
                paths = [shard or _shard_path(name, file) for name in group["paths"]]
                self.files += paths
                self.weights += _read_group(group["weights"], _Shards(paths))
        except _MISFITS as error:
            cause = f"the manifest of its weights is damaged ({type(error).__name__}: {error})"
            raise InvalidModelError(cause, COPY_AGAIN) from error


def _shard_path(name: str, file: Path) -> Path:
    path = file.parent / name
    require_inside(path, file)
    return path


class _Shards:
    """Hands out the bytes of some files in turn."""

    def __init__(self, paths: Sequence[Path]) -> None:
        what = "this shard of the weights"
        self.rest = [(path.absolute(), 0, part_size(path, what)) for path in paths][::-1]
        self._last = paths[-1] if paths else None

    def take(self, dtype: DType, shape: Sequence[int]) -> Tensor:
        wanted, spans = math.prod(shape) * dtype.numpy.itemsize, []
        while wanted:
            if not self.rest:
                cause = "the shards are shorter than the weights that the model lists"
                raise InvalidModelError(cause, COPY_AGAIN, file=self._last)
            path, start, end = self.rest.pop()
            spans.append((path, start, length := min(wanted, end - start)))
            wanted -= length
            if start + length < end:
                self.rest.append((path, start + length, end))
        if len(spans) == 1:
            return MappedTensor(dtype, shape, *spans[0][:2])
        parts = [MappedTensor(DType.UINT8, [length], path, start) for path, start, length in spans]

        def joined(*arrays: Array) -> Array:
            return np.frombuffer(b"".join(array.tobytes() for array in arrays), dtype.numpy)

        return DerivedTensor(dtype, shape, joined, parts)

    def require_spent(self) -> None:
        if any(start < end for _, start, end in self.rest):
            cause = "the shards are longer than the weights that the model lists"
            remedy = "Use the shards that were saved with it, and copy them as binary files."
            raise InvalidModelError(cause, remedy, file=self._last)


def _read_group(entries: Any, shards: _Shards) -> Iterator[tuple[str, Tensor]]:
    for entry in entries:
        with context(node=(name := str(entry["name"]))):
            yield name, _read(entry, shards)
    shards.require_spent()


def _read(entry: Mapping[str, Any], shards: _Shards) -> Tensor:
    shape, name = tuple(entry["shape"]), entry["dtype"]
    if not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError(f"{shape!r:.60} is no shape")
    check_shape(shape)
    if name == "string":
        strings = [_next_string(shards) for _ in range(math.prod(shape))]
        return ArrayTensor(np.array(strings, object).reshape(shape))
    if (dtype := _DTYPES.get(name)) is None:
        raise UnsupportedError(f"TensorFlow.js has no weights of type {name!r:.40}")
    if not (quantization := entry.get("quantization")):
        return shards.take(dtype, shape)
    if (stored := _QUANTIZED.get(quantization["dtype"])) is None:
        raise UnsupportedError(f"the quantization to {quantization['dtype']!r:.40} is unknown")
    codes = shards.take(stored, shape)
    if stored is DType.FLOAT16:
        return DerivedTensor(dtype, shape, np.asarray, [codes])
    scale, least = float(quantization["scale"]), float(quantization["min"])

    def decoded(codes: Array) -> Array:
        real: Array = codes.astype(np.float64) * scale + least
        return real if dtype.is_float else np.floor(real + 0.5)

    return DerivedTensor(dtype, shape, decoded, [codes])


def _next_string(shards: _Shards) -> bytes:
    length = int(shards.take(DType.UINT32, ()).numpy())
    return shards.take(DType.UINT8, [length]).numpy().tobytes()
