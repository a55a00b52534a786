"""The ops of graphs that TensorFlow 1 rewrote to eight bits, whose ranges are tensors."""
