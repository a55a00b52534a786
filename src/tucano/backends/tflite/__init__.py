"""A model as a .tflite."""
