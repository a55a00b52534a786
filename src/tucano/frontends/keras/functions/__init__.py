"""Arithmetic on tensors between layers: `keras.ops` in Keras 3, TensorFlow's in Keras 2."""
