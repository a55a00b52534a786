"""Convert between TensorFlow and TensorFlow Lite, without TensorFlow."""
