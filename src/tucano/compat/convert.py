"""Stands in for `tensorflow.lite.python.convert`, as far as the debugger's guide uses it."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.compat._converter import CalibratedModel, Converter
from tucano.errors import UsageError

__all__ = ["mlir_quantize"]


def mlir_quantize(
    input_data_str: bytes,
    disable_per_channel: bool = False,
    fully_quantize: bool = False,
    *,
    enable_numeric_verify: bool = False,
    enable_whole_model_verify: bool = False,
    denylisted_ops: Sequence[str] | None = None,
    denylisted_nodes: Sequence[str] | None = None,
) -> bytes:
    """Quantize what a converter with `_experimental_calibrate_only` has returned."""
    if not isinstance(input_data_str, CalibratedModel):
        remedy = "Pass the very object that convert() returns with _experimental_calibrate_only."
        raise UsageError("these bytes come without the converter and its samples", remedy)
    converter = input_data_str.converter._for_integers()
    converter._experimental_disable_per_channel |= disable_per_channel
    denied = [*(denylisted_ops or ()), *(denylisted_nodes or ())]
    io_type = "int8" if fully_quantize else "float32"
    scope = "model" if enable_whole_model_verify else "layer"
    numeric_verify = scope if enable_numeric_verify else None
    return quantize_selectively(converter, denied, io_type, numeric_verify)


def quantize_selectively(
    converter: Converter, denied: Sequence[str], io_type: str, numeric_verify: str | None
) -> bytes:
    """`denied` are the kinds of op and the nodes that stay in float, and no others are widened.

    The model is written however poor it is: finding out why is what this is for.
    """
    no_goal = {"min_snr": None, "metric": None, "min_metric": None}
    changes = {"keep_float": denied, "io_type": io_type, "numeric_verify": numeric_verify}
    data = converter._convert(**no_goal, **changes).data
    assert data is not None
    return data
