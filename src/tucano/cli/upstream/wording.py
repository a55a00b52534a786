"""What `tflite_convert` and `toco` call the flags of `tucano convert` that messages name."""

from __future__ import annotations

from tucano.cli.rewording import Mention

_FLAGS = {
    "--allow-custom-ops": "--allow_custom_ops",
    "--allow-flex-ops": "--enable_select_tf_ops",
    "--default-range": "--default_ranges_min and --default_ranges_max",
    "--input": "--input_arrays or --input_shapes",
    "--input-stats": "--mean_values and --std_dev_values",
    "--output": "--output_arrays",
    "--signature": "--saved_model_signature_key",
    "--tag": "--saved_model_tag_set",
}
# These stand for a flag of ours only with just this value, or with none.
_WHOLE = {
    "--io-type": "--inference_input_type",
    "--quantize": "--inference_type or --post_training_quantize",
    "--quantize dynamic": "--post_training_quantize",
}


def as_upstream_flag(mention: Mention) -> str:
    """What they have no flag for takes `tucano convert`."""
    ours = " ".join(filter(None, [mention.flag, mention.value]))
    if ours in _WHOLE:
        return _WHOLE[ours]
    if mention.flag not in _FLAGS:
        return f"tucano convert's {ours}"
    return _FLAGS[mention.flag] + (f" ({mention.value})" if mention.value else "")
