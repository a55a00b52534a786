"""Measurements beside TensorFlow's converter. docs/performance.md has the commands."""
