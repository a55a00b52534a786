"""The axis orders of weights, in TensorFlow and in TFLite."""

from __future__ import annotations

from typing import NamedTuple


class WeightLayout(NamedTuple):
    """One letter for each axis: I is the input channel, O the output channel, H and W spatial.

    A depthwise filter moves no element: TensorFlow's HWIM is reshaped to 1HWO, where O = I * M.
    """

    tensorflow: str
    tflite: str

    @property
    def to_tflite(self) -> list[int]:
        return [self.tensorflow.index(axis) for axis in self.tflite]

    @property
    def to_tensorflow(self) -> list[int]:
        return [self.tflite.index(axis) for axis in self.tensorflow]

    @property
    def output_axis(self) -> int:
        """The axis of TFLite's weights that has an entry for each output channel."""
        return self.tflite.index("O")


DENSE = WeightLayout("IO", "OI")
CONV = WeightLayout("HWIO", "OHWI")
DEPTHWISE = WeightLayout("HWIM", "1HWO")
TRANSPOSED_CONV = WeightLayout("HWOI", "OHWI")
CONV_3D = WeightLayout("DHWIO", "DHWIO")
TRANSPOSED_CONV_3D = WeightLayout("DHWOI", "DHWOI")
