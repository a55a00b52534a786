"""Lowerings of branches, loops, tensor lists and tensor arrays."""

from tucano.tf.lower.flow import array_ops, control, list_ops

__all__ = ["array_ops", "control", "list_ops"]
