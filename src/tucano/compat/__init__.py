"""`lite` stands in for `tf.lite`, and `v1.lite` for `tf.compat.v1.lite`."""

from tucano.compat import lite, v1

__all__ = ["lite", "v1"]
