"""A .tflite, as the API sees it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tucano.frontends.options import ImportOptions
from tucano.frontends.source import Source, operator_counts
from tucano.frontends.tflite.reader import read_tflite
from tucano.ir import Model
from tucano.ops import CustomOp, MediaPipeOp
from tucano.rewrite.cut import cut_model
from tucano.targets.litert import LiteRT

if TYPE_CHECKING:
    from tucano.runtime.runners import Runner


class TFLiteSource(Source):
    """Its Flex ops, composites and custom ops are left as they are stored, but for MediaPipe's."""

    format = "tflite"
    written_for = LiteRT()

    def __init__(self, path: Path, options: ImportOptions) -> None:
        model = read_tflite(path)
        super().__init__(path, options, model, operator_counts(model))
        if model.is_compressed:
            from tucano.frontends.tflite.decompression import decode_weights

            decode_weights(model)
        keeps_custom_ops = isinstance(options.target, LiteRT) and options.target.custom_ops
        if not keeps_custom_ops and any(type(op) is CustomOp for op in model.ops()):
            from tucano.frontends.tflite.mediapipe import read_mediapipe_ops

            read_mediapipe_ops(model, spared={c.op_name for c in options.composites})
        cut_model(model, options.signatures, options.inputs, options.outputs, options.constants)

    def metadata(self) -> dict[str, Any]:
        from tucano.formats.tflite.metadata import describe_metadata

        return describe_metadata(self.model)

    def stored_model(self) -> Model:
        return read_tflite(self.path, with_plan=True)

    def open_runner(self) -> Runner:
        from tucano.runtime.runners import LiteRunner, Runner

        path, model, options = self.path, self.model, self.options
        if model.is_compressed:
            return Runner(path, model, "LiteRT does not read weights that are compressed for Micro")
        if any(isinstance(op, MediaPipeOp) for op in model.ops()):
            return Runner(path, model, "LiteRT has no kernels for MediaPipe's operators")
        if options.outputs or options.constants or options.composites or options.inputs:
            return Runner(path, model, "the model is cut or expanded")
        return LiteRunner(path, model, by_key=len(model.signatures) > 1 or bool(options.signatures))
