"""Layers that were quantized, pruned or clustered: by tensorflow-model-optimization, or Keras 3."""
