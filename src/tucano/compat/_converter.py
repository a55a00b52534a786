"""What both TFLiteConverters share: their attributes as arguments of `tucano.convert`."""

from __future__ import annotations

import copy
import warnings
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

from tucano.api.conversion import Conversion, convert
from tucano.api.inspection import interface
from tucano.api.sources import model_file
from tucano.callers import reworded, rewording_errors
from tucano.compat._options import KnownAttributes, TargetSpec, dtype_name, names
from tucano.compat._wording import WORDS, as_attribute
from tucano.errors import UnsupportedError, UsageError

_SIXTEEN_BY_EIGHT = "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
_INTEGER_OPS = {"TFLITE_BUILTINS_INT8", _SIXTEEN_BY_EIGHT}
_TYPES = {"float32", "float16", "int8", "int4"}
_WORKING_SPEC = {"supported_ops", "supported_types", "experimental_supported_backends"}
_FLOAT_OPS = {"TFLITE_BUILTINS", "SELECT_TF_OPS"}
_SPARSITY = "EXPERIMENTAL_SPARSITY"
# Nodes of TensorFlow, the op that Keras layers become, and the layer that is trained with ranges.
_TRAINED_RANGES = "FakeQuant", "QuantizeAndDequantize", "FAKE_QUANT", "QuantizeWrapper"

# tucano's own: the arguments of `convert` with these names.
_GOAL = {"min_snr": "auto", "metric": None, "min_metric": None, "widen": True}
_WORKING: dict[str, Any] = {
    **_GOAL,
    "optimizations": set(),
    "representative_dataset": None,
    "inference_input_type": "float32",
    "inference_output_type": "float32",
    "allow_custom_ops": False,
    "_experimental_calibrate_only": False,
    "ir_dump_dir": None,
    "saved_model_dir": None,
    "experimental_new_converter": True,  # without it, v1 fixes the batch
    "_experimental_disable_per_channel": False,
    "_experimental_disable_per_channel_quantization_for_dense_layers": False,
    "_experimental_default_to_single_batch_in_tensor_list_ops": False,
}
# They choose between TensorFlow's implementations, or only affect its logs and metadata.
_WITHOUT_BEARING = {
    "exclude_conversion_metadata": False,
    "experimental_new_quantizer": True,
    "experimental_new_dynamic_range_quantizer": True,
    "experimental_enable_resource_variables": True,
    "experimental_lower_to_saved_model": True,
    "canonicalizing_inf_as_min_max_float": True,
    "model_origin_framework": "UNSET",
    "serialize_debug_metadata": False,
    "enable_debug": False,
    "_experimental_lower_tensor_list_ops": True,
} | dict.fromkeys(
    [
        "debug_dir",
        "ir_dump_pass_regex",
        "ir_dump_func_regex",
        "enable_timing",
        "print_ir_before",
        "print_ir_after",
        "print_ir_module_scope",
        "elide_elementsattrs_if_larger",
    ]
)
_OLD_RUNTIME = "For an older runtime, use tucano.convert(..., target_runtime=...)."
_UNSET = "Leave it unset."
# Each is refused, with this remedy, if it is set.
_REFUSED = {
    "unfold_batchmatmul": _OLD_RUNTIME,
    "legalize_custom_tensor_list_ops": "Leave it unset: tensor lists become builtins.",
    "experimental_use_stablehlo_quantizer": _UNSET,
    "experimental_stablehlo_quantizer_config": _UNSET,
    "_experimental_full_integer_quantization_bias_type": _UNSET,
    "_experimental_use_buffer_offset": "Leave it unset: a file above 2 GB gets that form.",
}


class Converter(KnownAttributes):
    """Holds a source and its reading options. Its attributes are those of `_DEFAULTS`."""

    _DEFAULTS: ClassVar[dict[str, Any]] = _WORKING | _WITHOUT_BEARING | dict.fromkeys(_REFUSED)
    _WORDS: ClassVar[dict[str, str]] = WORDS

    def __init__(self, source: object, **reading: Any) -> None:
        super().__init__()
        vars(self).update(target_spec=TargetSpec(), _source=source, _reading=reading)

    @classmethod
    def _of(cls, source: object, **reading: Any) -> Self:
        converter = cls.__new__(cls)
        Converter.__init__(converter, source, **reading)
        return converter

    def convert(self) -> bytes:
        """The .tflite file's bytes."""
        if self._experimental_calibrate_only:
            return CalibratedModel.of(self)
        conversion = self._convert()
        assert conversion.data is not None
        return conversion.data

    def _copy(self, **attributes: Any) -> Self:
        """One that later changes to this converter do not reach."""
        twin = copy.copy(self)
        vars(twin).update(target_spec=copy.deepcopy(self.target_spec), **attributes)
        twin._experimental_calibrate_only = False
        return twin

    def _for_integers(self) -> Self:
        if not self.optimizations or self.representative_dataset is None:
            cause = "the converter does not quantize activations"
            raise UsageError(cause, "Set its optimizations and its representative_dataset.")
        return self._copy()

    def _as_float(self) -> Self:
        ends = {"inference_input_type": "float32", "inference_output_type": "float32"}
        twin = self._copy(optimizations=set(), representative_dataset=None, **ends)
        twin.target_spec.supported_ops = names(self.target_spec.supported_ops) - _INTEGER_OPS
        twin.target_spec.supported_types = set()
        return twin

    def _convert(self, **changes: Any) -> Conversion:
        """`changes` are arguments of `tucano.convert`, which replace what the attributes give."""
        self._refuse_what_has_no_counterpart()
        wording = partial(as_attribute, self._WORDS)
        with rewording_errors(wording), model_file(self._source) as path:
            conversion = convert(path, **self._arguments(path) | changes)
        for warning in conversion.warnings:
            warnings.warn(reworded(warning, wording), stacklevel=3)
        return conversion

    def _refuse_what_has_no_counterpart(self) -> None:
        spec = self.target_spec
        asked = {name: remedy for name, remedy in _REFUSED.items() if getattr(self, name)}
        asked |= dict.fromkeys(names(spec.supported_ops) & {"EXPERIMENTAL_STABLEHLO_OPS"}, _UNSET)
        others = {dtype_name(t) for t in spec.supported_types} - _TYPES
        asked |= {f"supported_types with {name}": _UNSET for name in others}
        asked |= {f"the backend {name}": _UNSET for name in self._backends() - {"GPU"}}
        for name in TargetSpec._DEFAULTS.keys() - _WORKING_SPEC:
            if getattr(spec, name, None):  # the spec may be TensorFlow's own
                asked[name] = _UNSET
        if asked:
            name, remedy = next(iter(asked.items()))
            raise UnsupportedError(f"tucano has no counterpart of {name}", remedy)

    def _arguments(self, path: Path) -> dict[str, Any]:
        ops = names(self.target_spec.supported_ops)
        arguments = dict(self._reading)
        if self._fixes_batch():
            inputs = interface(path, **self._reading).signatures[0].inputs
            shapes = {x.name: [1, *x.shape[1:]] for x in inputs if x.shape and x.shape[0] == -1}
            arguments["inputs"] = {x.name: x.shape for x in inputs} | shapes
        arguments |= {"allow_custom_ops": bool(self.allow_custom_ops), "dump_ir": self.ir_dump_dir}
        arguments |= {"allow_flex_ops": "SELECT_TF_OPS" in ops, "quantize": self._scheme(path, ops)}
        arguments["target_runtime"] = "gpu" if self._backends() else None
        arguments["sparse"] = _SPARSITY in names(self.optimizations)
        if arguments["quantize"]:
            dataset = self.representative_dataset
            arguments["calibration"] = getattr(dataset, "input_gen", dataset)
            arguments |= {name: getattr(self, name) for name in _GOAL}
        sides = self._io_types()
        if arguments["quantize"] in ("int8", "int16x8", "uint8"):
            arguments["io_type"] = sides
            arguments["integer_only"] = bool(ops & _INTEGER_OPS) and not ops & _FLOAT_OPS
            if arguments["integer_only"]:  # the op set promises its types
                arguments["widen"] = False
        elif sides != ("float32", "float32"):
            self._check_float_model_ends()
            arguments["io_type"] = sides
        dense_per_tensor = self._experimental_disable_per_channel_quantization_for_dense_layers
        arguments["per_channel_dense"] = not dense_per_tensor
        return arguments | {"per_channel": not self._experimental_disable_per_channel}

    def _backends(self) -> set[str]:
        return names(getattr(self.target_spec, "experimental_supported_backends", None))

    def _check_float_model_ends(self) -> None:
        cause = "inference_input_type and inference_output_type need integer quantization"
        raise UsageError(cause, "Set optimizations and representative_dataset.")

    def _fixes_batch(self) -> bool:
        return bool(self._experimental_default_to_single_batch_in_tensor_list_ops)

    def _io_types(self) -> tuple[str, str]:
        return dtype_name(self.inference_input_type), dtype_name(self.inference_output_type)

    def _scheme(self, path: Path, ops: set[str]) -> str | None:
        types = {dtype_name(dtype) for dtype in self.target_spec.supported_types}
        required = "int8" in types or bool(ops & _INTEGER_OPS)
        calibrated = self.representative_dataset is not None
        if not names(self.optimizations) - {_SPARSITY}:
            if required or calibrated or types & {"float16", "int4"}:
                lack = "lacks DEFAULT" if self.optimizations else "is empty"
                warnings.warn(f"nothing is quantized, since `optimizations` {lack}", stacklevel=5)
            return None
        if "int4" in types:
            if ops & _INTEGER_OPS:
                cause = "int4 weights need float activations"
                raise UsageError(cause, "Set supported_ops to TFLITE_BUILTINS.")
            return "int4"
        if types and "int8" not in types and not required:  # the smallest type decides
            return "float16" if "float16" in types else None
        if calibrated or self._is_trained(path):
            return "int16x8" if _SIXTEEN_BY_EIGHT in ops else "int8"
        if required:
            raise UsageError("integer quantization needs ranges", "Set representative_dataset.")
        return "dynamic"

    def _is_trained(self, path: Path) -> bool:
        nodes = interface(path, **self._reading).operators
        return any(name.startswith(_TRAINED_RANGES) for name in nodes)


class CalibratedModel(bytes):
    """The float model, with the converter that `mlir_quantize` calibrates and quantizes by."""

    converter: Converter

    @classmethod
    def of(cls, converter: Converter) -> Self:
        calibrating = converter._for_integers()
        model = cls(calibrating._as_float().convert())
        model.converter = calibrating
        return model
