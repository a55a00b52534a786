"""Stands in for `tf.compat.v1`, as far as its converter goes."""

from tucano.compat.v1 import lite

__all__ = ["lite"]
