"""What `inspect` and `convert` tell about a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tucano import ops
from tucano.ir import Model, Op, Value
from tucano.ir.dims import plain_dims
from tucano.ops.foreign import FLEX_PREFIX


@dataclass(frozen=True, kw_only=True)
class TensorInfo:
    """An input or an output. `shape` has -1 for an open size, and is None if the rank is open."""

    name: str
    dtype: str
    shape: list[int] | None
    scale: float | None = None
    zero_point: int | None = None

    def __str__(self) -> str:
        dims = "any rank" if self.shape is None else ",".join(map(str, self.shape))
        scale = f" scale {self.scale:.6g} zero point {self.zero_point}" if self.scale else ""
        return f"{self.name}: {self.dtype}[{dims}]{scale}"


@dataclass(frozen=True, kw_only=True)
class SignatureInfo:
    """`key` is None for a .tflite without signatures."""

    key: str | None
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    format: str
    bytes: int
    signatures: list[SignatureInfo]
    # How often each kind of operator or node occurs.
    operators: dict[str, int]
    # For a .tflite: the oldest release that runs it, and the op that rules out older ones.
    runtime: str | None = None
    runtime_needed_by: str | None = None
    # What else an app needs to run a .tflite, each with the kinds of op that need it.
    needs: dict[str, list[str]] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    # From `inspect` on a TensorFlow or Keras model: what would not convert, and a command to try.
    unsupported: list[str] = field(default_factory=list)
    command: str | None = None


def _tensor_info(name: str, value: Value) -> TensorInfo:
    _, shape, quantization = value.type
    return TensorInfo(
        name=name,
        dtype=str(value.dtype),
        shape=None if shape is None else plain_dims(shape),
        scale=quantization.scale.item(0) if quantization else None,
        zero_point=quantization.zero_point.item(0) if quantization else None,
    )


def size_on_disk(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def summarize(model: Model, format: str, path: Path, operators: Mapping[str, int]) -> ModelInfo:
    signatures = [
        SignatureInfo(
            key=key,
            inputs=list(map(_tensor_info, input_keys, graph.inputs)),
            outputs=list(map(_tensor_info, output_keys, graph.outputs)),
        )
        for key, graph, input_keys, output_keys in model.signatures
    ]
    runtime = needed_by = None
    needs = {}
    if format in ("tflite", "c_array"):
        from tucano.targets.requirements import required_runtime

        if not (model.bound_by or model.is_compressed):  # else no stock release runs it
            runtime, needed_by = required_runtime(model)
        needs = _needs(model)
    return ModelInfo(
        format=format,
        bytes=size_on_disk(path),
        signatures=signatures,
        operators=dict(sorted(operators.items(), key=lambda item: -item[1])),
        runtime=runtime,
        runtime_needed_by=needed_by,
        needs=needs,
    )


def _needs(model: Model) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {}
    for op in model.ops():
        if need := _need(op):
            found.setdefault(need[0], set()).add(need[1])
    return {need: sorted(names) for need, names in found.items()}


def _need(op: Op) -> tuple[str, str] | None:
    """What the op needs, and its name."""
    if isinstance(op, ops.Cell) and op.states:
        return "the Interpreter API", op.name  # CompiledModel refuses variable tensors
    if not isinstance(op, ops.TfOp | ops.CustomOp):
        return None

    if op.is_flex:
        return "the Flex delegate", op.name.removeprefix(FLEX_PREFIX)
    return "a custom kernel", op.name
