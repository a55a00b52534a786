"""Stands in for `tf.compat.v1.lite`. docs/migration.md says what each attribute does here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Self, TypeAlias

from tucano.api.inspection import interface
from tucano.api.outputs import PathLike, summary_page
from tucano.api.sources import model_file
from tucano.compat import experimental, lite
from tucano.compat._converter import Converter
from tucano.compat._options import OpsSet, Optimize, RepresentativeDataset, TargetSpec, dtype_name
from tucano.compat._wording import V1_WORDS
from tucano.errors import UnsupportedError, UsageError

__all__ = [  # noqa: F822  (`__getattr__` has the rest)
    "Interpreter",
    "OpHint",
    "OpsSet",
    "Optimize",
    "RepresentativeDataset",
    "TFLiteConverter",
    "TargetSpec",
    "TocoConverter",
    "constants",
    "experimental",
    "toco_convert",
]

_Shapes: TypeAlias = Mapping[str, Sequence[int | None] | None] | None

constants = SimpleNamespace(
    TFLITE=2, GRAPHVIZ_DOT=3, FLOAT="float32", FLOAT16="float16", INT8="int8", INT16="int16",
    INT32="int32", INT64="int64", QUANTIZED_UINT8="uint8", STRING="string",
)  # fmt: skip


def _cut(
    inputs: Iterable[str] | None, outputs: Iterable[str] | None, shapes: _Shapes
) -> dict[str, Any]:
    return {
        "inputs": dict.fromkeys(inputs or ()) | dict(shapes or {}),
        "outputs": list(outputs or ()),
    }


class TFLiteConverter(Converter):
    """TensorFlow 1's converter, which cuts a graph by the names of tensors."""

    _DEFAULTS: ClassVar[dict[str, Any]] = Converter._DEFAULTS | {
        "inference_type": "float32",
        "inference_input_type": None,
        "inference_output_type": None,
        "quantized_input_stats": {},
        "default_ranges_stats": None,
        "output_format": constants.TFLITE,
        "drop_control_dependency": True,
        "reorder_across_fake_quant": False,
        "change_concat_input_ranges": False,
        "dump_graphviz_dir": None,
        "dump_graphviz_video": False,
        "conversion_summary_dir": None,
    }
    _WORDS: ClassVar[dict[str, str]] = V1_WORDS

    def __init__(
        self,
        graph_def: Any,
        input_tensors: Sequence[Any] | None,
        output_tensors: Sequence[Any] | None,
        input_arrays_with_shape: Sequence[tuple[str, Sequence[int]]] | None = None,
        output_arrays: Sequence[str] | None = None,
        experimental_debug_info_func: object = None,
    ) -> None:
        shapes = {
            x.name.removesuffix(":0"): None if x.shape.rank is None else x.shape.as_list()
            for x in input_tensors or ()
        }
        outputs = output_arrays or [y.name.removesuffix(":0") for y in output_tensors or ()]
        cut = _cut((), outputs, shapes | dict(input_arrays_with_shape or ()))
        super().__init__(graph_def.SerializeToString(), **cut)

    @classmethod
    def from_session(
        cls, sess: Any, input_tensors: Sequence[Any], output_tensors: Sequence[Any]
    ) -> Self:
        import tensorflow as tf

        from tucano.frontends.tensorflow.hints.stubs import find_all_hinted_output_nodes

        graph_def = sess.graph.as_graph_def()
        kept = [y.op.name for y in output_tensors]
        kept += find_all_hinted_output_nodes(graph_def=graph_def)
        kept += [x.op.name for x in input_tensors]
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(sess, graph_def, kept)
        return cls(frozen, input_tensors, output_tensors)

    @classmethod
    def from_frozen_graph(
        cls,
        graph_def_file: PathLike,
        input_arrays: Sequence[str],
        output_arrays: Sequence[str],
        input_shapes: _Shapes = None,
    ) -> Self:
        return cls._of(graph_def_file, **_cut(input_arrays, output_arrays, input_shapes))

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: PathLike,
        input_arrays: Sequence[str] | None = None,
        input_shapes: _Shapes = None,
        output_arrays: Sequence[str] | None = None,
        tag_set: Iterable[str] | None = None,
        signature_key: str | None = None,
    ) -> Self:
        cut = _cut(input_arrays, output_arrays, input_shapes)
        return cls._of(
            saved_model_dir, signatures=[signature_key or "serving_default"], tags=tag_set, **cut
        )

    @classmethod
    def from_keras_model_file(
        cls,
        model_file: PathLike,
        input_arrays: Sequence[str] | None = None,
        input_shapes: _Shapes = None,
        output_arrays: Sequence[str] | None = None,
        custom_objects: Mapping[str, Any] | None = None,
    ) -> Self:
        if custom_objects:
            remedy = "Load the model yourself, and use lite.TFLiteConverter.from_keras_model."
            raise UnsupportedError("tucano has no counterpart of custom_objects", remedy)
        return cls._of(model_file, **_cut(input_arrays, output_arrays, input_shapes))

    def get_input_arrays(self) -> list[str]:
        with model_file(self._source) as path:
            return [x.name for x in interface(path, **self._reading).signatures[0].inputs]

    @property
    def post_training_quantize(self) -> bool:
        return bool(self.optimizations)

    @post_training_quantize.setter
    def post_training_quantize(self, wanted: bool) -> None:
        self.optimizations = [Optimize.DEFAULT] if wanted else []

    @property
    def target_ops(self) -> Any:
        return self.target_spec.supported_ops

    @target_ops.setter
    def target_ops(self, ops: Any) -> None:
        self.target_spec.supported_ops = ops

    def _fixes_batch(self) -> bool:
        """TOCO knew no open sizes."""
        return not self.experimental_new_converter or super()._fixes_batch()

    def _check_float_model_ends(self) -> None:
        """Here a float model may take encoded inputs."""

    def _io_types(self) -> tuple[str, str]:
        return (
            dtype_name(self.inference_input_type or self.inference_type),
            dtype_name(self.inference_output_type or self.inference_type),
        )

    def _scheme(self, path: Path, ops: set[str]) -> str | None:
        chosen = dtype_name(self.inference_type)
        return super()._scheme(path, ops) if chosen == "float32" else chosen

    def _arguments(self, path: Path) -> dict[str, Any]:
        arguments = super()._arguments(path)
        takes_integers = self._io_types()[0] != "float32"
        if (
            takes_integers
            and not self.quantized_input_stats
            and arguments.get("calibration") is None
        ):
            remedy = "Set quantized_input_stats, or optimizations and representative_dataset."
            raise UsageError("integer inputs need a scale", remedy)
        # A float input of an integer model is quantized with them.
        if takes_integers or dtype_name(self.inference_type) != "float32":
            arguments["input_stats"] = self.quantized_input_stats
        if "integer_only" in arguments:
            arguments["default_range"] = self.default_ranges_stats
            arguments["integer_only"] |= dtype_name(self.inference_type) != "float32"
            arguments["widen"] = self.widen and not arguments["integer_only"]
        if self.output_format not in (constants.TFLITE, constants.GRAPHVIZ_DOT):
            raise UsageError(
                f"there is no output_format {self.output_format!r}", "Use TFLITE or GRAPHVIZ_DOT."
            )
        arguments["to"] = "dot" if self.output_format == constants.GRAPHVIZ_DOT else "tflite"
        if self.conversion_summary_dir:
            arguments["report"] = summary_page(self.conversion_summary_dir)
        return arguments | {"dump_ir": self.dump_graphviz_dir or arguments["dump_ir"]}


TocoConverter = TFLiteConverter


def toco_convert(
    input_data: Any, input_tensors: Sequence[Any], output_tensors: Sequence[Any], **attributes: Any
) -> bytes:
    """Convert a GraphDef in one call. The keywords are attributes of `TFLiteConverter`."""
    converter = TFLiteConverter(input_data, input_tensors, output_tensors)
    if isinstance(stats := attributes.get("quantized_input_stats"), list | tuple):
        names = converter.get_input_arrays()
        attributes["quantized_input_stats"] = dict(zip(names, stats, strict=True))
    for name, value in attributes.items():
        setattr(converter, name, value)
    return converter.convert()


def __getattr__(name: str) -> Any:
    return lite.__getattr__(name)
