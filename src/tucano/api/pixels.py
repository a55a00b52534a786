"""Makes an integer input's encoding agree with the mean and std of the metadata.

The task libraries normalize only for a float input. To a uint8 input they feed pixels as they are,
so its scale and zero point have to be the normalization.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tucano.backends.tflite.metadata import Normalization, is_image, normalizations
from tucano.errors import UsageError
from tucano.ir import Array, DType, Model, Note

_BRIGHTEST = 255
# In steps. Published models round the mean and std 127.5 to 128, which moves a pixel by one.
_ROUNDING = 1.25
# Samples this many times the encoding's range away from it are in other units.
_FAR = 4
_KEEP_FLOAT = "keep the input in float with --io-type float32"


class Pixels:
    """The normalizations that a model's result will state, from the flags or its own metadata."""

    def __init__(
        self, model: Model, mean: Sequence[float] | None, std: Sequence[float] | None
    ) -> None:
        self._model = model
        self._stated = normalizations(model, mean, std)
        self._keys = model.signatures[0].input_keys
        self._floats = {i for i in self._stated if model.main.inputs[i].dtype.is_float}
        self._has_flags = mean is not None or std is not None
        self._pinned: list[int] = []

    def input_stats(
        self, dtype: DType, given: Mapping[str, tuple[float, float]]
    ) -> dict[str, tuple[float, float]]:
        """Those `given`, and the encodings of the other inputs that are about to become `dtype`."""
        stats = dict(given)
        named = {name.removesuffix(":0"): pair for name, pair in given.items()}
        for i in sorted(self._floats):
            key, (means, stds) = self._keys[i], self._stated[i]
            uniform = len(set(means)) == len(set(stds)) == 1
            fits = uniform and 0 <= means[0] <= _BRIGHTEST and stds[0] > 0
            if dtype is DType.UINT8 and not uniform:
                cause = f"the uint8 input {key!r} cannot have a mean and std for each channel"
                raise UsageError(cause, f"Give one --input-mean and --input-std, or {_KEEP_FLOAT}.")
            if dtype is DType.UINT8 and not fits:
                cause = f"no uint8 encoding of {key!r} has {_text(self._stated[i])}"
                raise UsageError(cause, f"Give them for pixels of 0 to 255, or {_KEEP_FLOAT}.")
            # An app has to quantize for int8 itself, so any encoding is right if this one is not.
            is_int8_image = dtype is DType.INT8 and is_image(self._model.main.inputs[i])
            wanted = dtype is DType.UINT8 or (is_int8_image and fits and stds[0] >= 1)
            if (own := named.get(key.removesuffix(":0"))) is None and wanted:
                stats[key] = means[0] + dtype.limits[0], stds[0]
                self._pinned.append(i)
            elif own and own[1] > 0 and dtype is DType.UINT8:
                self._check_encoding(i, 1 / own[1], math.floor(own[0] + 0.5))
        return stats

    def check_sample(self, sample: Sequence[Array] | None) -> None:
        """Hold a sample that calibrated the model to the normalizations."""
        for i in self._pinned:
            if sample is not None and not _holds_pixels(sample[i], self._stated[i]):
                cause = (
                    f"the samples of {self._keys[i]!r} run from {sample[i].min():g} to"
                    f" {sample[i].max():g}, and so are not pixels normalized with"
                    f" {_text(self._stated[i])}"
                )
                remedy = "Give --input-mean and --input-std for pixels of 0 to 255, as calibrated."
                raise UsageError(cause, remedy) from None

    def check_result(self) -> None:
        """Hold the finished model to them."""
        for i in self._stated:
            dtype, _, quantization = self._model.main.inputs[i].type
            if quantization is not None and dtype is DType.UINT8:
                self._check_encoding(i, quantization.scale.item(0), quantization.zero_point.item(0))

    def _check_encoding(self, position: int, scale: float, zero: int) -> None:
        key, stated = self._keys[position], self._stated[position]
        ends = np.array([[0], [_BRIGHTEST]])
        with np.errstate(all="ignore"):
            meant = (ends - np.array(stated.means)) / np.array(stated.stds)
        if (np.abs((ends - zero) * scale - meant) <= _ROUNDING * scale).all():
            return
        std = 1 / scale if scale else np.inf
        cause = (
            f"apps feed raw pixels to the uint8 input {key!r}, which reads them with mean {zero}"
            f" and std {std:.6g}, and not with {_text(stated)}"
        )
        if not (self._has_flags or position in self._floats):
            self._model.notes.append(Note("warning", cause))
            return
        other = "leave --input-stats out" if self._floats else "quantize the float model again"
        raise UsageError(cause, f"Give --input-mean {zero} --input-std {std:.6g}, or {other}.")


def _holds_pixels(sample: Array, stated: Normalization) -> bool:
    """False only for samples in other units, which the encoding would saturate or flatten."""
    pixels = sample.astype(np.float64) * stated.stds[0] + stated.means[0]
    if not pixels.size:
        return True
    is_flattened = np.ptp(pixels) < 2 and len(np.unique(pixels)) > 3
    return not is_flattened and np.abs(pixels).max() <= (1 + _FAR) * _BRIGHTEST


def _text(stated: Normalization) -> str:
    means, stds = (",".join(f"{number:g}" for number in numbers) for numbers in stated)
    return f"mean {means} and std {stds}"
