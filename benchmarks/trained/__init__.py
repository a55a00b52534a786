"""Quantization of really trained models, beside TensorFlow's converter and litert-quantizer."""
