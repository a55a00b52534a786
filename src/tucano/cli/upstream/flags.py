"""The flags of `tflite_convert` and `toco`: which there are, and how they are spelt."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.errors import UnsupportedError, UsageError, suggestion

SOURCES = "graph_def_file saved_model_dir keras_model_file input_file savedmodel_directory"
_WITH_VALUE = f"""
    {SOURCES} output_file saved_model_tag_set savedmodel_tagset saved_model_signature_key
    input_format output_format input_arrays output_arrays input_shapes input_data_types batch_size
    inference_type inference_input_type mean_values std_values default_ranges_min
    default_ranges_max target_ops rnn_states dump_graphviz_dir conversion_summary_dir
""".split()
_SWITCHES = """
    post_training_quantize quantize_to_float16 allow_custom_ops enable_select_tf_ops
    drop_fake_quant variable_batch enable_v1_converter experimental_new_converter
""".split()  # noqa: SIM905
_SPELLINGS = {
    "std_dev_values": "std_values",
    "quantize_weights": "post_training_quantize",
    "dump_graphviz": "dump_graphviz_dir",
    "input_type": "input_types",
    **{name: f"{name}s" for name in ("input_array", "output_array", "input_shape")},
    **{name: f"{name}s" for name in ("input_data_type", "mean_value", "std_value")},
}
# They steer the inside of TensorFlow's converters, or permit what tucano does anyway.
_SWITCHES_WITHOUT_BEARING = """
    experimental_new_quantizer drop_control_dependency
    reorder_across_fake_quant change_concat_input_ranges dump_graphviz_video
    allow_nonascii_arrays allow_nudging_weights_to_use_fast_gemm_kernel
""".split()  # noqa: SIM905
_VALUES_WITHOUT_BEARING = ["dedupe_array_min_size_bytes", "custom_opdefs"]
_LEAVE_OUT = "Leave the flag out."
# Each is refused unless it has this value. Switches have "true" or "false".
_REFUSED = {
    "force_select_tf_ops": ("false", "Use --enable_select_tf_ops: builtins always come first."),
    "unfold_batchmatmul": ("false", "Use `tucano convert --target-runtime` for an older runtime."),
    "allow_dynamic_tensors": ("true", "Use `tucano convert --target-runtime micro`."),
    "propagate_fake_quant_num_bits": ("false", "Use `tucano convert --quantize int16x8`."),
    "debug_disable_recurrent_cell_fusion": ("false", "Use `tucano convert --no-optimize`."),
    "split_tflite_lstm_inputs": ("true", _LEAVE_OUT),
    "allow_nonexistent_arrays": ("false", _LEAVE_OUT),
    "allow_bfloat16": ("false", _LEAVE_OUT),
    "accumulation_type": ("", _LEAVE_OUT),
    "experimental_select_user_tf_ops": ("", "Use --allow_custom_ops."),
    "default_int16_ranges_min": ("", "Use `tucano convert --quantize int16x8 --default-range`."),
    "default_int16_ranges_max": ("", "Use `tucano convert --quantize int16x8 --default-range`."),
    "model_checks": ("", "Check the output of `tucano inspect --json`."),
    "arrays_extra_info_file": ("", "Use `tucano convert --calibration`."),
    "model_flags_file": ("", "Give its contents as flags."),
}
_ALL_SWITCHES = {*_SWITCHES, *_SWITCHES_WITHOUT_BEARING, *(n for n, r in _REFUSED.items() if r[0])}
FLAGS = {
    *_ALL_SWITCHES,
    *_WITH_VALUE,
    *_VALUES_WITHOUT_BEARING,
    *_REFUSED,
    *_SPELLINGS,
    "input_types",
}

_TRUTH = {"true": "true", "1": "true", "yes": "true", "false": "false", "0": "false", "no": "false"}
TYPES = {"FLOAT": "float32", "QUANTIZED_UINT8": "uint8", "QUANTIZED_INT8": "int8"}
_OP_SETS = {"TFLITE_BUILTINS", "SELECT_TF_OPS", "TFLITE_BUILTINS_INT8"}


def usage(command: str) -> str:
    flags = " ".join(f"--{name}" for name in (*_WITH_VALUE, *_SWITCHES))
    return f"usage: tucano {command} --FLAG=VALUE ...\n\nTensorFlow's flags, such as: {flags}"


class Flags(dict[str, str]):
    """The values by name, in the current spelling. A switch is "true" or "false"."""

    def __init__(self, words: Sequence[str]) -> None:
        pending = list(words)
        while pending:
            word = pending.pop(0)
            name, equals, value = word.lstrip("-").partition("=")
            if name.startswith("no") and name[2:] in _ALL_SWITCHES:
                name, equals, value = name[2:], "=", "false"
            if not word.startswith("-") or name not in FLAGS:
                raise UsageError(f"there is no flag {word!r}", suggestion(name, sorted(FLAGS)))
            name = _SPELLINGS.get(name, name)
            if name in _ALL_SWITCHES:
                if not equals:
                    value = pending.pop(0) if pending and pending[0].lower() in _TRUTH else "true"
                value = self._choose(name, value.lower(), _TRUTH)
            elif not equals:
                if not pending:
                    raise UsageError(f"--{name} needs a value")
                value = pending.pop(0)
            if name in _REFUSED and value != _REFUSED[name][0]:
                raise UnsupportedError(f"tucano has no counterpart of {word}", _REFUSED[name][1])
            self[name] = value

    @staticmethod
    def _choose(name: str, value: str, choices: dict[str, str]) -> str:
        if value not in choices:
            raise UsageError(f"--{name} cannot be {value!r}", f"Use {', '.join(choices)}.")
        return choices[value]

    def choice(self, name: str, choices: dict[str, str], default: str) -> str:
        return self._choose(name, self[name].upper(), choices) if name in self else default

    def is_on(self, name: str) -> bool:
        return self.get(name) == "true"

    def items_of(self, name: str) -> list[str]:
        return [item.strip() for item in self.get(name, "").split(",") if item.strip()]

    @property
    def op_sets(self) -> set[str]:
        sets = set(self.items_of("target_ops"))
        if others := sets - _OP_SETS:
            cause = f"tucano has no counterpart of --target_ops={others.pop()}"
            raise UnsupportedError(cause, "Use `tucano convert --quantize`.")
        return sets
