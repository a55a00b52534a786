"""The flags that choose a scheme and the inputs' encoding."""

from __future__ import annotations

from typing import Any

from tucano.cli import values
from tucano.cli.upstream.flags import TYPES, Flags
from tucano.errors import UsageError

_INFERENCE_TYPES = TYPES | {"INT8": "int8", "UINT8": "uint8"}


def quantization_arguments(flags: Flags, inputs: list[str], *, toco: bool) -> dict[str, Any]:
    """Arguments of `convert`, for a model with these inputs."""
    implied = "int8" if flags.op_sets == {"TFLITE_BUILTINS_INT8"} else "float32"
    scheme = flags.choice("inference_type", _INFERENCE_TYPES, implied)
    stated = [TYPES[t] for t in flags.items_of("input_types") if TYPES.get(t) in ("uint8", "int8")]
    default_input_type = stated[0] if stated else scheme
    input_type = flags.choice("inference_input_type", _INFERENCE_TYPES, default_input_type)
    arguments = _weights_only(flags) if scheme == "float32" else _integers(flags, scheme)
    if (input_type, scheme) != ("float32", "float32"):
        arguments["io_type"] = input_type, scheme
    if input_type != "float32" or ("mean_values" in flags and scheme != "float32"):
        arguments["input_stats"] = _input_stats(flags, inputs, has_defaults=toco)
    return arguments


def _weights_only(flags: Flags) -> dict[str, Any]:
    halved = flags.is_on("quantize_to_float16")
    if flags.is_on("post_training_quantize"):
        return {"quantize": "float16" if halved else "dynamic"}
    if halved:
        raise UsageError("--quantize_to_float16 needs --post_training_quantize")
    return {}


def _integers(flags: Flags, scheme: str) -> dict[str, Any]:
    if _weights_only(flags):
        cause = f"--post_training_quantize makes a float model, not one in {scheme}"
        raise UsageError(cause, "Leave it or --inference_type out.")
    ends = [flags[name] for name in ("default_ranges_min", "default_ranges_max") if name in flags]
    if len(ends) == 1:
        raise UsageError("--default_ranges_min and --default_ranges_max go together")
    default = values.pair(",".join(ends)) if ends else None
    return {"quantize": scheme, "integer_only": True, "default_range": default}


def _input_stats(
    flags: Flags, inputs: list[str], *, has_defaults: bool
) -> dict[str, tuple[float, float]]:
    if not (has_defaults or flags.keys() >= {"mean_values", "std_values"}):
        raise UsageError("integer inputs need a scale", "Give --mean_values and --std_dev_values.")
    means = values.numbers(flags.get("mean_values", "0"))
    deviations = values.numbers(flags.get("std_values", "1"))
    if len(means) != len(deviations) or len(means) not in (1, len(inputs)):
        raise UsageError("the means and standard deviations must be one for each input")
    pairs = list(zip(means, deviations, strict=True))
    if len(pairs) == 1:
        return dict.fromkeys(inputs, pairs[0])
    return dict(zip(inputs, pairs, strict=True))
