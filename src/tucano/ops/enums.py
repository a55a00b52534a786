"""Enumerated attributes. Their numbers are those of the .tflite schema."""

from __future__ import annotations

import enum

import numpy as np

from tucano.ir import Array


class Activation(enum.IntEnum):
    """A clamp that is fused into an op, or the nonlinearity of a recurrent cell."""

    NONE = 0
    RELU = 1
    RELU_N1_TO_1 = 2
    RELU6 = 3
    TANH = 4
    SIGN_BIT = 5

    @property
    def bounds(self) -> tuple[int | None, int | None]:
        """The clamp that it stands for when fused. Kernels ignore a fused TANH or SIGN_BIT."""
        return {1: (0, None), 2: (-1, 1), 3: (0, 6)}.get(self.value, (None, None))

    def clamp(self, x: Array) -> Array:
        return x if self.bounds == (None, None) else np.asarray(np.clip(x, *self.bounds))

    def apply(self, x: Array) -> Array:
        """As the nonlinearity of a recurrent cell."""
        if self is Activation.TANH:
            return np.asarray(np.tanh(x))
        return np.signbit(x).astype(x.dtype) if self is Activation.SIGN_BIT else self.clamp(x)


class Padding(enum.IntEnum):
    """SAME pads so that only the stride shrinks an image. VALID does not pad."""

    SAME = 0
    VALID = 1


class MirrorMode(enum.IntEnum):
    """SYMMETRIC repeats the element at the edge, and REFLECT does not."""

    REFLECT = 0
    SYMMETRIC = 1


class LstmKernel(enum.IntEnum):
    """Which of two sets of operands an LSTM op has."""

    FULL = 0
    BASIC = 1


class WeightsFormat(enum.IntEnum):
    """The order in which a dense layer's weights are stored."""

    DEFAULT = 0
    SHUFFLED4x16INT8 = 1
