"""The flags that choose a part of the model, and its shapes and its state."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tucano.api.sources import import_options, read_source
from tucano.api.summary import TensorInfo, summarize_source
from tucano.cli import values
from tucano.cli.upstream.flags import TYPES, Flags
from tucano.errors import UsageError

_STATE_FIELDS = "state_array", "back_edge_source_array", "size"
# With any of these, the model's own inputs have to be known.
_ABOUT_INPUTS = {
    "mean_values", "std_values", "input_data_types", "input_types", "inference_type",
    "inference_input_type", "rnn_states", "target_ops",
}  # fmt: skip


def read_cut(flags: Flags, source: Path, *, toco: bool) -> tuple[dict[str, Any], list[str]]:
    """Arguments of `convert`, and the names of the inputs that are not state."""
    tags = [name for name in ("saved_model_tag_set", "savedmodel_tagset") if name in flags]
    outputs, states = flags.items_of("output_arrays"), _states(flags)
    batch = int(flags.get("batch_size", 1))
    if states and not (outputs and "input_arrays" in flags):
        raise UsageError("--rnn_states needs --input_arrays and --output_arrays")
    reading: dict[str, Any] = {
        "inputs": _inputs(flags) | {name: [batch, size] for name, (_, size) in states.items()},
        "outputs": list(dict.fromkeys([*outputs, *(y for y, _ in states.values())])),
        "signatures": flags.items_of("saved_model_signature_key"),
        "tags": flags.items_of(tags[0]) if tags else None,
    }
    names = list(reading["inputs"])
    # TOCO knew no open sizes, and it and the v1 converter only one signature.
    closed = toco or "batch_size" in flags or flags.get("experimental_new_converter") == "false"
    single = closed or flags.is_on("enable_v1_converter")
    if single or flags.keys() & _ABOUT_INPUTS:
        model = read_source(source, import_options(**reading))
        info = summarize_source(model)
        signature = next((s for s in info.signatures if s.key == "serving_default"), None)
        signature = signature or info.signatures[0]
        if single and len(info.signatures) > 1 and not reading["signatures"]:
            reading["signatures"] = [signature.key]
        if closed and not flags.is_on("variable_batch") and model.written_for is None:
            reading["inputs"] = {
                x.name: [batch, *x.shape[1:]] if x.shape and x.shape[0] == -1 else x.shape
                for x in signature.inputs
            }
        _check_types(signature.inputs, flags.items_of("input_data_types"))
        names = [x.name for x in signature.inputs]
    feedback = {name: y for name, (y, _) in states.items()}
    fed = [name for name in names if name not in states]
    return reading | {"outputs": outputs, "feedback": feedback}, fed


def _inputs(flags: Flags) -> dict[str, list[int] | None]:
    names = flags.items_of("input_arrays")
    if "input_shapes" not in flags:
        return dict.fromkeys(names)
    shapes = [values.shape(text) for text in flags["input_shapes"].split(":")]
    if len(shapes) != len(names):
        cause = "--input_shapes needs one shape for each of --input_arrays"
        raise UsageError(cause, "Separate shapes with colons.")
    return dict(zip(names, shapes, strict=True))


def _states(flags: Flags) -> dict[str, tuple[str, int]]:
    """For each state array, the array that feeds it back and its size."""
    if not (text := flags.get("rnn_states")):
        return {}
    states = {}
    # Text without braces counts as one empty entry, and so is refused.
    for body in re.findall(r"\{(.*?)\}", text) or [""]:
        fields = dict(re.findall(r"(\w+)\s*:\s*([^,\s]+)", body))
        if not fields.keys() >= set(_STATE_FIELDS):
            remedy = "Write each as {state_array:a,back_edge_source_array:b,size:n}, in quotes."
            raise UsageError("an entry of --rnn_states is not complete", remedy)
        name, source, size = (fields[field] for field in _STATE_FIELDS)
        states[name] = source, int(size)
    return states


def _check_types(inputs: Sequence[TensorInfo], stated_types: list[str]) -> None:
    for tensor, stated in zip(inputs, stated_types, strict=False):
        dtype = TYPES.get(stated.upper(), stated.lower())
        if dtype != tensor.dtype and not stated.upper().startswith("QUANTIZED"):
            cause = f"--input_data_types says {stated}, but {tensor.name!r} is {tensor.dtype}"
            raise UsageError(cause, "Leave the flag out: the graph has the types.")
