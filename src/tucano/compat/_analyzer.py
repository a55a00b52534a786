"""`lite.experimental.Analyzer`, which lists a .tflite as it is stored."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tucano.api.sources import model_file
from tucano.errors import UnsupportedError, UsageError, context, printable
from tucano.formats.tflite.model_reader import StoredModel, StoredSubgraph
from tucano.formats.tflite.tensor_reader import StoredTensor
from tucano.frontends.tflite.reader import read_tflite
from tucano.targets.gpu import GPU
from tucano.targets.placement import place


class Analyzer:
    """Has only `analyze`."""

    @staticmethod
    def analyze(
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        gpu_compatibility: bool = False,
        *,
        experimental_use_mlir: bool = False,
    ) -> None:
        """Print the operators, tensors and signatures, and if asked what the GPU leaves."""
        if not (model_path or model_content):
            raise UsageError("there is no model to analyze", "Pass model_path or model_content.")
        if experimental_use_mlir:
            raise UnsupportedError(
                "tucano has no counterpart of experimental_use_mlir", "Leave it out."
            )
        with model_file(model_path or model_content) as path, context(file=path):
            lines = [f"=== {model_path or 'TFLite ModelAnalyzer'} ===", *_structure(path)]
            lines += _on_gpu(path) if gpu_compatibility else []
        print("\n".join(map(printable, lines)))


def _structure(path: Path) -> Iterator[str]:
    model = StoredModel(path)
    for number, graph in enumerate(model.subgraphs):
        yield from ("", *_subgraph(number, graph))
    for number, signature in enumerate(model.signatures):
        yield from ("", f"Signature#{number} key: {signature.key!r}, Subgraph#{signature.subgraph}")
        for side, entries in ("input", signature.inputs), ("output", signature.outputs):
            yield from (f"  {side} {key!r}: T#{index}" for key, index in entries)
    yield from ("", f"Model size: {path.stat().st_size} bytes")


def _subgraph(number: int, graph: StoredSubgraph) -> Iterator[str]:
    yield f"Subgraph#{number} {graph.name}({_tensors(graph.inputs)}) -> [{_tensors(graph.outputs)}]"
    for index, op in enumerate(graph.operators):
        yield f"  Op#{index} {op.name}({_tensors(op.inputs)}) -> [{_tensors(op.outputs)}]"
    yield from ("", f"Tensors of Subgraph#{number}")
    for index, tensor in enumerate(graph.tensors):
        yield f"  T#{index}({tensor.name}) {_described(tensor)}"


def _tensors(indices: Iterable[int]) -> str:
    return ", ".join(f"T#{index}" for index in indices)


def _described(tensor: StoredTensor) -> str:
    kind = "shape_signature" if tensor.signature else "shape"
    text = f"{kind}:{list(tensor.signature or tensor.sizes)}, type:{tensor.dtype.name}"
    if (quantization := tensor.quantization) is not None and quantization.scale.size == 1:
        text += f", scale:{quantization.scale.item():.6g}"
        text += f", zero_point:{quantization.zero_point.item(0)}"
    return text if tensor.data is None else f"{text}, constant"


def _on_gpu(path: Path) -> list[str]:
    placement = place(read_tflite(path), GPU)
    warnings = [f"GPU COMPATIBILITY WARNING: {left.count} x {left}" for left in placement.left]
    verdict = "has compatibility issues" if warnings else "looks compatible"
    return ["", *warnings, f"Your model {verdict} with the GPU: {placement}."]
