"""Runs a .tflite in LiteRT's CompiledModel, on the CPU or the GPU. Use it through `Remote`."""

from __future__ import annotations

import math
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tucano.errors import TucanoError
from tucano.ir import Array, DType
from tucano.runtime import litert

NAME = "CompiledModel"
# What its Python buffers can be written and read as.
BUFFER_TYPES = frozenset(
    [DType.FLOAT32, DType.FLOAT16, DType.INT64, DType.INT32, DType.INT8, DType.UINT8, DType.BOOL]
)

# The accelerator's log is the only sign that it ran: CompiledModel falls back without an error.
_GPU_STARTED = re.compile(r"Initializing \w+-based API")
_GPU_REGISTERED = re.compile(r"RegisterAccelerator: .*name=GPU")
_NO_DEVICE = re.compile(r"No adapters found|Failed to .* environment")
_COMPLAINT = re.compile(r"^(?:ERROR:|E\d{4} [^]]*\]) *(?:\[.*?\] *)?(\S.*)", re.MULTILINE)


class NoGpuError(TucanoError):
    """The accelerator did not start, through no fault of the model's."""


def is_about_sizes(failure: str) -> bool:
    """Whether a call failed since a kernel sizes a tensor only when it runs."""
    return "Failed to set custom allocation" in failure or "Failed to allocate tensors" in failure


class CompiledSession:
    """One CompiledModel, whose inputs are resized to fit each call."""

    def __init__(self, path: str) -> None:
        litert.require()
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


class GpuSession(CompiledSession):
    """On the GPU accelerator, with the CPU for what that leaves."""

    def __init__(self, path: str, float32: bool) -> None:
        litert.require()
        from ai_edge_litert.compiled_model import CompiledModel
        from ai_edge_litert.hardware_accelerator import HardwareAccelerator
        from ai_edge_litert.options import GpuOptions, Options

        options = Options(
            hardware_accelerators=HardwareAccelerator.GPU | HardwareAccelerator.CPU,
            gpu_options=GpuOptions(enforce_f32=float32),
        )
        failure = None
        with tempfile.TemporaryFile("w+", errors="replace") as file:
            original = os.dup(2)
            os.dup2(file.fileno(), 2)
            try:
                self._model = CompiledModel.from_file(path, options=options)
            except RuntimeError as error:
                failure = error
            finally:
                os.dup2(original, 2)
                os.close(original)
            file.seek(0)
            log = file.read()
        if _NO_DEVICE.search(log) or not _GPU_REGISTERED.search(log):
            raise NoGpuError("no Vulkan driver was found; VK_ICD_FILENAMES can name one")
        if failure is not None:
            raise RuntimeError("; ".join(_COMPLAINT.findall(log)) or str(failure))
        if not _GPU_STARTED.search(log):
            raise NoGpuError("it takes none of the operators")


def _shape(buffer: Any) -> tuple[int, ...]:
    return tuple(buffer.get_tensor_details()["shape"])


def _read(buffer: Any) -> Array:
    shape, dtype = _shape(buffer), np.dtype(buffer.get_tensor_details()["dtype"])
    return np.reshape(buffer.read(math.prod(shape), dtype), shape)
