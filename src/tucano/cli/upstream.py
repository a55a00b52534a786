"""`tucano tflite_convert` and `tucano toco`: those commands' flags as arguments of `convert`."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tucano.cli import values
from tucano.errors import UnsupportedError, UsageError, suggestion

_SOURCES = "graph_def_file saved_model_dir keras_model_file input_file savedmodel_directory"
_WITH_VALUE = f"""
    {_SOURCES} output_file saved_model_tag_set savedmodel_tagset saved_model_signature_key
    input_format output_format input_arrays output_arrays input_shapes input_data_types batch_size
    inference_type inference_input_type mean_values std_values default_ranges_min
    default_ranges_max target_ops rnn_states dump_graphviz_dir conversion_summary_dir
""".split()
_SWITCHES = """
    post_training_quantize quantize_to_float16 allow_custom_ops enable_select_tf_ops
    drop_fake_quant variable_batch enable_v1_converter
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
    experimental_new_converter experimental_new_quantizer drop_control_dependency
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
_FORMATS = {"TFLITE": "tflite", "TENSORFLOW_GRAPHDEF": "graphdef", "GRAPHVIZ_DOT": "dot"}
_TYPES = {"FLOAT": "float32", "QUANTIZED_UINT8": "uint8", "QUANTIZED_INT8": "int8"}


def run_upstream_command(command: str, words: Sequence[str]) -> int:
    if not words or {"-h", "--help"}.intersection(words):
        flags = " ".join(f"--{name}" for name in (*_WITH_VALUE, *_SWITCHES))
        print(f"usage: tucano {command} --FLAG=VALUE ...\n\nTensorFlow's flags, such as: {flags}")
        return 0 if words else 1
    from tucano.cli.commands import convert

    try:
        arguments = _arguments(command, _Flags(words))
    except (ValueError, ArgumentTypeError) as error:
        raise UsageError(f"a flag has a wrong value: {error}", "See docs/migration.md.") from error
    return convert(**arguments)


class _Flags(dict[str, str]):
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


def _arguments(command: str, flags: _Flags) -> dict[str, Any]:
    sources = [flags[name] for name in _SOURCES.split() if name in flags]
    if len(sources) != 1 or "output_file" not in flags:
        remedy = f"Give --output_file and one of --{', --'.join(_SOURCES.split())}."
        raise UsageError("one source and an output file are needed", remedy)
    flags.choice("input_format", _FORMATS, "")  # the content tells the format
    tags = next(
        (name for name in ("saved_model_tag_set", "savedmodel_tagset") if name in flags), None
    )
    reading: dict[str, Any] = {
        "inputs": _inputs(flags),
        "outputs": flags.items_of("output_arrays"),
        "signatures": flags.items_of("saved_model_signature_key"),
        "tags": tags and flags.items_of(tags),
    }
    arguments = {
        "source": sources[0],
        "target": flags["output_file"],
        "to": flags.choice("output_format", _FORMATS, "tflite"),
        "allow_custom_ops": flags.is_on("allow_custom_ops"),
        "fake_quant": not flags.is_on("drop_fake_quant"),
        "dump_ir": flags.get("dump_graphviz_dir"),
    }
    if "conversion_summary_dir" in flags:
        arguments["report"] = Path(flags["conversion_summary_dir"], "report.html")
    arguments["allow_flex_ops"] = flags.is_on(
        "enable_select_tf_ops"
    ) or "SELECT_TF_OPS" in _op_sets(flags)
    states = _states(flags)
    reading["inputs"] |= {
        name: [int(flags.get("batch_size", 1)), size] for name, (_, size) in states.items()
    }
    reading["outputs"] += [y for y, _ in states.values() if y not in reading["outputs"]]
    arguments["feedback"] = {name: source for name, (source, _) in states.items()}
    arguments["outputs"] = flags.items_of("output_arrays")
    names = _complete_inputs(command, flags, sources[0], reading)
    return (
        reading | arguments | _quantization(flags, [name for name in names if name not in states])
    )


def _op_sets(flags: _Flags) -> set[str]:
    sets = set(flags.items_of("target_ops"))
    if others := sets - {"TFLITE_BUILTINS", "SELECT_TF_OPS", "TFLITE_BUILTINS_INT8"}:
        raise UnsupportedError(
            f"tucano has no counterpart of --target_ops={others.pop()}",
            "Use `tucano convert --quantize`.",
        )
    return sets


def _inputs(flags: _Flags) -> dict[str, list[int] | None]:
    names = flags.items_of("input_arrays")
    if "input_shapes" not in flags:
        return dict.fromkeys(names)
    shapes = [values.shape(text) for text in flags["input_shapes"].split(":")]
    if len(shapes) != len(names):
        raise UsageError(
            "--input_shapes needs one shape for each of --input_arrays",
            "Separate shapes with colons.",
        )
    return dict(zip(names, shapes, strict=True))


def _states(flags: _Flags) -> dict[str, tuple[str, int]]:
    """For each state array, the array that feeds it back and its size."""
    states = {}
    for body in re.findall(r"\{(.*?)\}", flags.get("rnn_states", "")):
        fields = dict(map(str.strip, field.split(":", 1)) for field in body.split(","))
        if not {"state_array", "back_edge_source_array", "size"} <= fields.keys():
            raise UsageError(
                "an entry of --rnn_states needs state_array, back_edge_source_array and size"
            )
        states[fields["state_array"]] = fields["back_edge_source_array"], int(fields["size"])
    return states


def _complete_inputs(
    command: str, flags: _Flags, source: str, reading: dict[str, Any]
) -> list[str]:
    """Fix an open batch as TensorFlow 1 did, and check the stated dtypes. Returns the names."""
    old = command == "toco" or flags.is_on("enable_v1_converter") or "graph_def_file" in flags
    if not (old or flags.keys() & {"mean_values", "input_data_types", "input_types"}):
        return list(reading["inputs"])
    from tucano.api.inspection import interface

    info = interface(Path(source), **reading)
    inputs = info.signatures[0].inputs
    if old and not flags.is_on("variable_batch") and info.format != "tflite":
        batch = int(flags.get("batch_size", 1))
        reading["inputs"] = {
            x.name: [batch, *x.shape[1:]] if x.shape and x.shape[0] == -1 else x.shape
            for x in inputs
        }
    for tensor, stated in zip(inputs, flags.items_of("input_data_types"), strict=False):
        dtype = _TYPES.get(stated.upper(), stated.lower())
        if dtype != tensor.dtype and not stated.upper().startswith("QUANTIZED"):
            cause = f"--input_data_types says {stated}, but {tensor.name!r} is {tensor.dtype}"
            raise UsageError(cause, "Leave the flag out: the graph has the types.")
    return [tensor.name for tensor in inputs]


def _quantization(flags: _Flags, inputs: list[str]) -> dict[str, Any]:
    types = _TYPES | {"INT8": "int8", "UINT8": "uint8"}
    integer = "int8" if _op_sets(flags) == {"TFLITE_BUILTINS_INT8"} else "float32"
    scheme = flags.choice("inference_type", types, integer)
    stated = next(
        (
            types[t]
            for t in flags.items_of("input_types")
            if t.startswith("QUANTIZED") and t in types
        ),
        scheme,
    )
    input_type = flags.choice("inference_input_type", types, stated)
    arguments: dict[str, Any] = {}
    if input_type != "float32" or ("mean_values" in flags and scheme != "float32"):
        means, deviations = (
            values.numbers(flags.get(n, d)) for n, d in (("mean_values", "0"), ("std_values", "1"))
        )
        if len(means) != len(deviations) or len(means) not in (1, len(inputs)):
            raise UsageError("the means and standard deviations must be one for each input")
        pairs = list(zip(means, deviations, strict=True)) * len(inputs)
        arguments["input_stats"] = dict(zip(inputs, pairs, strict=False))
    if scheme != "float32":
        ends = [flags.get(f"default_ranges_{end}") for end in ("min", "max")]
        if any(ends):
            arguments["default_range"] = values.pair(",".join(end or "" for end in ends))
        return arguments | {
            "quantize": scheme,
            "io_type": (input_type, scheme),
            "integer_only": True,
        }
    if input_type != "float32":
        arguments["io_type"] = input_type, "float32"
    if flags.is_on("quantize_to_float16") and not flags.is_on("post_training_quantize"):
        raise UsageError("--quantize_to_float16 needs --post_training_quantize")
    if flags.is_on("post_training_quantize"):
        arguments["quantize"] = "float16" if flags.is_on("quantize_to_float16") else "dynamic"
    return arguments
