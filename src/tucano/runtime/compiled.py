"""Runs a .tflite in LiteRT's CompiledModel, on the CPU. Use it through `Remote`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tucano.ir import Array, DType

NAME = "CompiledModel"
# What its Python buffers can be written and read as.
BUFFER_TYPES = frozenset(
    [DType.FLOAT32, DType.FLOAT16, DType.INT64, DType.INT32, DType.INT8, DType.UINT8, DType.BOOL]
)


def is_about_sizes(failure: str) -> bool:
    """Whether a call failed since a kernel sizes a tensor only when it runs."""
    return "Failed to set custom allocation" in failure or "Failed to allocate tensors" in failure


class CompiledSession:
    """One CompiledModel, whose inputs are resized to fit each call."""

    def __init__(self, path: str) -> None:
        from ai_edge_litert.compiled_model import CompiledModel

        self._model = CompiledModel.from_file(path)

    def output_shapes(
        self, key: str | None, inputs: Mapping[str, Array], outputs: Sequence[str]
    ) -> list[tuple[int, ...]]:
        """Those of the buffers that `run` would get. A larger output is written beyond its own."""
        index, _ = self._feed(key, inputs)
        return list(
            map(_shape, self._in_order(self._model.create_output_buffers(index), key, outputs))
        )

    def run(
        self, key: str | None, inputs: Mapping[str, Array], outputs: Sequence[str]
    ) -> list[Array]:
        """Call a signature. With no key, call the main graph: then only the order counts."""
        index, feeds = self._feed(key, inputs)
        buffers = self._model.create_output_buffers(index)
        self._model.run_by_index(index, feeds, buffers)
        return list(map(_read, self._in_order(buffers, key, outputs)))

    def _feed(self, key: str | None, inputs: Mapping[str, Array]) -> tuple[int, list[Any]]:
        """The signature's index, and its filled input buffers."""
        model = self._model
        index = 0 if key is None else model.get_signature_index(key)
        names = inputs if key is None else model.get_signature_by_index(index)["inputs"]
        arrays = [inputs[name] for name in names]
        feeds = model.create_input_buffers(index)
        if list(map(_shape, feeds)) != [array.shape for array in arrays]:
            for position, array in enumerate(arrays):
                model.resize_input_tensor(position, array.shape, index, strict=False)
            feeds = model.create_input_buffers(index)
        for buffer, array in zip(feeds, arrays, strict=True):
            buffer.write(array)
        return index, feeds

    def _in_order(self, buffers: list[Any], key: str | None, outputs: Sequence[str]) -> list[Any]:
        if key is None:
            return buffers
        names = self._model.get_signature_list()[key]["outputs"]
        if missing := set(outputs) - set(names):
            raise LookupError(f"it lists no output {min(missing)!r}, whose tensor has another name")
        return [buffers[names.index(name)] for name in outputs]


def _shape(buffer: Any) -> tuple[int, ...]:
    return tuple(buffer.get_tensor_details()["shape"])


def _read(buffer: Any) -> Array:
    shape, dtype = _shape(buffer), np.dtype(buffer.get_tensor_details()["dtype"])
    return np.reshape(buffer.read(math.prod(shape), dtype), shape)
