"""Post-training quantization, and quantization by the ranges of training."""

from tucano.passes.quantize.plan import Plan, Precision
from tucano.passes.quantize.quantizer import Quantizer
from tucano.passes.quantize.report import QuantizationReport
from tucano.passes.quantize.settings import Settings

__all__ = ["Plan", "Precision", "QuantizationReport", "Quantizer", "Settings"]
