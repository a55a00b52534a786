"""Post-training quantization, and quantization by the ranges of training."""

from tucano.quantize.quality import QuantizationReport
from tucano.quantize.quantizer import Quantizer
from tucano.quantize.settings import Settings

__all__ = ["QuantizationReport", "Quantizer", "Settings"]
