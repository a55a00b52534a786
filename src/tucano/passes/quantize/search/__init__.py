"""Measures a quantized model against its goal, and widens the ops that keep it from that."""
