"""What the converters call the things that messages name by a flag of `tucano convert`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tucano.cli.rewording import Mention

# A flag with its value comes before the flag alone.
WORDS = {
    "--allow-custom-ops": "`allow_custom_ops = True`",
    "--allow-flex-ops": "`OpsSet.SELECT_TF_OPS`",
    "--calibration": "`representative_dataset`",
    "--dump-ir": "`ir_dump_dir`",
    "--integer-only": "the integer `OpsSet`",
    "--io-type": "`inference_input_type` and `inference_output_type`",
    "--min-snr": "`min_snr`",
    "--min-snr none": "`min_snr = None`",
    "--per-tensor": "`_experimental_disable_per_channel`",
    "--per-tensor-dense": "`_experimental_disable_per_channel_quantization_for_dense_layers`",
    "--quantize": "`optimizations`",
    "--quantize dynamic": "`optimizations` alone",
    "--quantize float16": "`optimizations` with float16 in `supported_types`",
    "--quantize int16x8": "`optimizations` with the 16x8 `OpsSet`",
    "--quantize int8": "`optimizations` for int8",
    "--signature": "`signature_keys`",
    "--sparse": "`Optimize.EXPERIMENTAL_SPARSITY`",
    "--tag": "`tags`",
    "--target-runtime gpu": "`experimental_supported_backends = ['GPU']`",
}
V1_WORDS = WORDS | {
    "--default-range": "`default_ranges_stats`",
    "--input": "`input_arrays` or `input_shapes`",
    "--input-stats": "`quantized_input_stats`",
    "--output": "`output_arrays`",
    "--signature": "`signature_key`",
    "--tag": "`tag_set`",
}


def as_attribute(words: Mapping[str, str], mention: Mention) -> str:
    """What a converter has no attribute for takes `tucano.convert`."""
    flag, value, argument = mention
    if word := words.get(f"{flag} {value}"):
        return word
    if flag not in words:
        return f"tucano.convert's `{argument}`"
    return words[flag] if value is None else f"{words[flag]} ({value})"
