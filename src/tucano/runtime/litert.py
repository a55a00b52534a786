"""Runs a .tflite in the LiteRT interpreter. Use it through `Remote`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec

import numpy as np

from tucano.errors import UsageError
from tucano.ir import Array

NAME = "the LiteRT interpreter"


def require(needy: str = "running a .tflite", instead: str = "") -> None:
    """Raise UsageError where LiteRT is missing, as it is on platforms that have no wheel of it."""
    if find_spec("ai_edge_litert") is None:
        cause = f"{needy} needs {NAME}, and the package ai-edge-litert is not installed"
        remedy = "Run `pip install ai-edge-litert`. Intel Macs and Windows on Arm have no wheel."
        raise UsageError(cause, f"{remedy} {instead}".strip())


def _threads() -> int:
    """Idle threads spin, so a shared machine's limit for numerical libraries holds here too."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(os.cpu_count() or 1, 4, int(limit) if limit.isdecimal() and int(limit) else 4)


class LiteSession:
    """One interpreter. With `keep_tensors`, inner tensors can be read after a call."""

    def __init__(self, path: str, xnnpack: bool = True, keep_tensors: bool = False) -> None:
        require()
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self._interpreter = Interpreter(
            model_path=path,
            num_threads=_threads() if xnnpack else 1,
            experimental_op_resolver_type=OpResolverType.BUILTIN if xnnpack else plain,
            experimental_preserve_all_tensors=keep_tensors,
        )
        self._inputs = self._interpreter.get_input_details()
        self._outputs = [detail["index"] for detail in self._interpreter.get_output_details()]
        self._allocated = False

    def run(
        self, key: str | None, inputs: Mapping[str, Array], outputs: list[str], borrow: bool = False
    ) -> list[Array]:
        """Call a signature. With no key, call the main graph: then only the order counts.

        Results that one may `borrow` are not copied, and must be dropped before the next call.
        """
        lite = self._interpreter
        if key is not None:
            results = lite.get_signature_runner(key)(**inputs)
            return [results[name] for name in outputs]
        for detail, array in zip(self._inputs, inputs.values(), strict=True):
            if tuple(detail["shape"]) != array.shape:
                lite.resize_tensor_input(detail["index"], array.shape)
                detail["shape"], self._allocated = array.shape, False
        if not self._allocated:
            lite.allocate_tensors()
            self._allocated = True
        for detail, array in zip(self._inputs, inputs.values(), strict=True):
            if array.size:
                lite.set_tensor(detail["index"], array)
        lite.invoke()
        return [self.tensor(index, borrow) for index in self._outputs]

    def rerun(self, changes: Mapping[int, Array], outputs: Sequence[int]) -> list[Array]:
        """Call the main graph again with some inputs changed, but no shape. Both go by position."""
        for position, array in changes.items():
            if array.size:
                self._interpreter.set_tensor(self._inputs[position]["index"], array)
        self._interpreter.invoke()
        return [self.tensor(self._outputs[position]) for position in outputs]

    def clear_cells(self) -> None:
        """Put the variable tensors of fused recurrent ops back to zero."""
        self._interpreter.reset_all_variables()

    def tensor(self, index: int, borrow: bool = False) -> Array:
        """What the main graph's tensor of this number holds. An inner one needs `keep_tensors`."""
        lite = self._interpreter
        try:
            return np.asarray(lite.tensor(index)() if borrow else lite.get_tensor(index))
        except ValueError:  # the interpreter refuses to hand out an empty tensor
            detail = lite._get_tensor_details(index, 0)
            if 0 not in detail["shape"]:
                raise
            return np.zeros(detail["shape"], detail["dtype"])

    def tensors(self, names: set[str]) -> dict[str, Array]:
        """What the main graph's tensors of these names hold, after a run with `keep_tensors`."""
        details = self._interpreter.get_tensor_details()
        found = {}
        for detail in details:
            if detail["name"] in names:
                with suppress(ValueError):  # a loop frees some of its results
                    found[detail["name"]] = self.tensor(detail["index"])
        return found
