"""TensorFlow.js models: the shards of weights, and the JSON of a graph."""
