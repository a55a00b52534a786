"""What folding a scale or a shift into a layer would cost if the model were quantized later."""

from __future__ import annotations

import math

import numpy as np

from tucano.ir import Array, DType, Tensor
from tucano.passes.optimize.matching import MOST_ELEMENTS_READ, magnitude

# A fold may raise the power of a layer's rounding noise by this factor, or 4 dB. That admits
# pixels scaled to [-1, 1], at 1.9, and scales up to a factor of two apart, at 2.2.
MOST_NOISE_GAIN = 2.5
# The range of a tensor reaches this many deviations from its mean.
_DEVIATIONS = 3.0
# The deviation of a trained layer's results, logits too, is seldom above this.
_LARGEST_RESULT = 4.0
# Small numbers in float16 are multiples of 2**-24. Weights of this size keep 65 of the usual 74 dB.
SMALLEST_FLOAT16_WEIGHTS = 2.0**-15
# Only a factor beyond these can take weights of an ordinary size out of the range of float16.
_MILD_FACTORS = 2.0**-4, 2.0**8


def _power(array: Array) -> float:
    return float(np.mean(np.square(array)))


def _input_noise_gain(scale: Array, shift: Array, deviation: float = 1.0) -> float:
    """By what factor rounding `x` is noisier than rounding z = x * scale + shift.

    The channels of z are taken to have zero mean and this deviation, since that is what scales
    and shifts are for. All channels of `x` share the step that its widest one needs.
    """
    reach = (1 + np.abs(shift) / (_DEVIATIONS * deviation)) / scale
    return magnitude(reach) ** 2 * _power(scale)


def layer_noise_gain(scale: Array, shift: Array, deviation: float) -> float:
    """By what factor a quantized layer gets noisier if it takes `x` in place of z.

    A row of weights has one step, which grows with the largest scale, and each weight's error
    is multiplied by its channel of `x`, mean included. The other half of the noise is the input's.
    """
    if not scale.all():
        return math.inf  # what is multiplied by zero may have any size
    of_weights = magnitude(scale) ** 2 * _power(np.hypot(1, shift / deviation) / scale)
    return (of_weights + _input_noise_gain(scale, shift, deviation)) / 2


def input_deviation(weights: Array, channels: int) -> float:
    """One, unless the weights are so large that they must be meant for a smaller input."""
    row_norm = float(np.linalg.norm(weights.ravel("K"))) / math.sqrt(channels)
    return 1 / max(1, row_norm / _LARGEST_RESULT)


def leaves_float16(weights: Tensor, scale: Array, *, each_channel: bool) -> bool:
    """Whether the scale makes the weights overflow, or underflow as a whole or for one factor."""
    least = float(np.abs(scale).min(initial=math.inf, where=scale != 0))
    factor = least if each_channel else math.sqrt(_power(scale))
    is_mild = _MILD_FACTORS[0] <= factor and magnitude(scale) <= _MILD_FACTORS[1]
    if is_mild and weights.size > MOST_ELEMENTS_READ:
        return False
    before = np.abs(weights.numpy(), dtype=np.float32)
    after = before * np.abs(scale, dtype=np.float32)
    if after.max(initial=0) > DType.FLOAT16.largest >= before.max(initial=0):
        return True
    # The axes along which a single factor applies.
    shape = (1,) * (after.ndim - scale.ndim) + scale.shape
    axes = tuple(a for a, size in enumerate(shape) if size == 1 or not each_channel)
    old, new = (np.sqrt(np.square(x, dtype=np.float64).mean(axes)) for x in (before, after))
    return bool(((new > 0) & (new < np.minimum(old, SMALLEST_FLOAT16_WEIGHTS))).any())
