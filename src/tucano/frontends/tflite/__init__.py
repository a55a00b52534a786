"""A .tflite as a model of the IR."""
