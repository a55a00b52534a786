"""The names by which the layers of `optimized/` are known."""

QUANTIZING = "QuantizeWrapper", "QuantizeWrapperV2"
CLUSTERING = "ClusterWeights", "ClusterWeightsRNN", "ClusterWeightsMHA"
PRUNING = "PruneLowMagnitude"
# The classes of tensorflow-model-optimization that hold a layer.
WRAPPERS = *QUANTIZING, *CLUSTERING, PRUNING, "QuantizeAnnotate"
TFMOT_LAYERS = *WRAPPERS, "QuantizeLayer"
# A key in the configuration of a layer that Keras 3 has quantized. A value is "int4/128".
MODE = "quantization_mode"
