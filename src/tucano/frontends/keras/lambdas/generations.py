"""Tells TensorFlow 1 from 2, where a function's result depends on which it was written for.

After `import tensorflow.compat.v1 as tf`, Keras saves the very same file as after
`import tensorflow as tf`. So unless the call itself tells, the user has to.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tucano.errors import UnsupportedError
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.promotion import tensor
from tucano.ir import Value

SAY_WHICH = (
    "Give --lambda-tf 2 if the model's code has `import tensorflow as tf` on TensorFlow 2. Give "
    "--lambda-tf 1 if it imports tensorflow.compat.v1, or ran on TensorFlow 1."
)
V1, V2 = "tensorflow.compat.v1", "tensorflow.compat.v2"
_METHODS_OF_BOTH = ("bilinear", "nearest", "bicubic", "area")
_LONGEST_SIDE = 1 << 16


def generation(c: Call, root: str, function: str, told: int | None = None) -> int:
    """1 or 2, of a function of the module `root`. `told` is what its arguments show, if any."""
    if root in (V1, V2):
        return 1 if root == V1 else 2
    if root == "tensorflow" and not c.tracer.may_be_on_v1:
        return 2
    if found := told or c.tracer.options.lambda_tf:
        return found
    raise _undecided(function)


def require_elementwise_equality(c: Call, symbol: str) -> None:
    """Under TensorFlow 1's behaviour, `==` tells whether two tensors are one object."""
    if not c.tracer.may_behave_as_v1:
        return
    if c.tracer.options.lambda_tf is None:
        raise _undecided(symbol)
    if c.tracer.options.lambda_tf == 1:
        raise UnsupportedError(f"in TensorFlow 1, {symbol} compares no elements")


def _undecided(what: str) -> UnsupportedError:
    cause = f"TensorFlow 1 and 2 differ in this {what}, and the file does not say which it means"
    return UnsupportedError(cause, SAY_WHICH)


def of_resize(images: Any, arguments: Mapping[str, Any]) -> int | None:
    """The one that takes these arguments, or either if both pick the same pixels."""
    method = arguments.get("method", "bilinear")
    if "align_corners" in arguments or isinstance(method, int):
        return 1
    if "antialias" in arguments or not isinstance(method, str) or method not in _METHODS_OF_BOTH:
        return 2
    size = arguments.get("size")
    if method != "nearest" or not (isinstance(images, Value) and isinstance(size, list)):
        return None
    sides = images.shape[-3:-1]
    return 2 if len(sides) == len(size) == 2 and all(map(_has_same_nearest, sides, size)) else None


def _has_same_nearest(had: Any, wanted: Any) -> bool:
    """From the pixels' corners as from their centres, in the float32 of the kernels."""
    if not all(isinstance(side, int) and 0 < side < _LONGEST_SIDE for side in (had, wanted)):
        return False
    places, scale = np.arange(wanted, dtype=np.float32), np.float32(had) / np.float32(wanted)
    return np.array_equal(np.floor(places * scale), np.floor((places + np.float32(0.5)) * scale))


def picks_rows(c: Call, root: str, condition: Any, x: Any, y: Any) -> bool:
    """Of a `tf.where`. TensorFlow 1 does with a vector, and broadcasts nothing."""
    are_alike = isinstance(x, Value) and isinstance(y, Value) and x.rank == y.rank > 1
    is_vector = are_alike and tensor(c.b, condition).rank == 1
    return is_vector and generation(c, root, "tf.where") == 1
