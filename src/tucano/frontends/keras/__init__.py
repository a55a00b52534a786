"""Reads Keras models: `.keras` and `.h5` files without Keras, and live objects by tracing them."""
