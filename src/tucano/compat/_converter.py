"""What both TFLiteConverters share: their attributes as arguments of `tucano.convert`."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any, ClassVar, Self

from tucano.api.conversion import convert
from tucano.api.inspection import interface
from tucano.api.sources import model_file
from tucano.compat._options import KnownAttributes, TargetSpec, dtype_name, names
from tucano.errors import UnsupportedError

_SIXTEEN_BY_EIGHT = "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"

_WORKING = {
    "optimizations": set(),
    "representative_dataset": None,
    "inference_input_type": "float32",
    "inference_output_type": "float32",
    "allow_custom_ops": False,
    "ir_dump_dir": None,
    "saved_model_dir": None,
    "_experimental_disable_per_channel": False,
    "_experimental_default_to_single_batch_in_tensor_list_ops": False,
}
# They choose between TensorFlow's implementations, or only affect its logs and metadata.
_WITHOUT_BEARING = {
    "exclude_conversion_metadata": False,
    "experimental_new_converter": True,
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
    "_experimental_disable_per_channel_quantization_for_dense_layers": _OLD_RUNTIME,
    "_experimental_full_integer_quantization_bias_type": _UNSET,
    "_experimental_use_buffer_offset": "Leave it unset: a file above 2 GB gets that form.",
}


class Converter(KnownAttributes):
    _DEFAULTS: ClassVar[dict[str, Any]] = _WORKING | _WITHOUT_BEARING | dict.fromkeys(_REFUSED)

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
        self._refuse_what_has_no_counterpart()
        with model_file(self._source) as path:
            conversion = convert(path, **self._arguments(path))
        for warning in conversion.warnings:
            warnings.warn(warning, stacklevel=2)
        assert conversion.data is not None
        return conversion.data

    def _refuse_what_has_no_counterpart(self) -> None:
        spec = self.target_spec
        asked = {name: remedy for name, remedy in _REFUSED.items() if getattr(self, name)}
        asked |= dict.fromkeys(names(self.optimizations) & {"EXPERIMENTAL_SPARSITY"}, _UNSET)
        asked |= dict.fromkeys(names(spec.supported_ops) & {"EXPERIMENTAL_STABLEHLO_OPS"}, _UNSET)
        others = {dtype_name(t) for t in spec.supported_types} - {"float32", "float16", "int8"}
        asked |= {f"supported_types with {name}": _UNSET for name in others}
        for name in vars(spec).keys() - {"supported_ops", "supported_types"}:
            if name in spec._DEFAULTS and getattr(spec, name):
                asked[name] = _UNSET
        for name, remedy in asked.items():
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
        sides = self._io_types()
        if arguments["quantize"] in ("int8", "int16x8", "uint8"):
            dataset = self.representative_dataset
            arguments["calibration"] = getattr(dataset, "input_gen", dataset)
            arguments["io_type"] = sides
            asked = ops & {"TFLITE_BUILTINS_INT8", _SIXTEEN_BY_EIGHT}
            arguments["integer_only"] = bool(asked) and "TFLITE_BUILTINS" not in ops
        elif sides != ("float32", "float32"):
            arguments["io_type"] = sides
        return arguments | {"per_channel": not self._experimental_disable_per_channel}

    def _fixes_batch(self) -> bool:
        return bool(self._experimental_default_to_single_batch_in_tensor_list_ops)

    def _io_types(self) -> tuple[str, str]:
        return dtype_name(self.inference_input_type), dtype_name(self.inference_output_type)

    def _scheme(self, path: Path, ops: set[str]) -> str | None:
        types = {dtype_name(dtype) for dtype in self.target_spec.supported_types}
        integer = "int16x8" if _SIXTEEN_BY_EIGHT in ops else "int8"
        required = "int8" in types or bool(ops & {"TFLITE_BUILTINS_INT8", _SIXTEEN_BY_EIGHT})
        if not (self.optimizations or (required and "TFLITE_BUILTINS" not in ops)):
            return None
        if "float16" in types and not required:
            return "float16"
        if self.representative_dataset is not None or required:
            return integer
        nodes = interface(path, **self._reading).operators
        trained = any(name.startswith(("FakeQuant", "QuantizeAndDequantize")) for name in nodes)
        return integer if trained else "dynamic"
