"""TensorFlow's ops and the Composites, called as in `tf.raw_ops`, with no need of TensorFlow.

`raw_ops.Conv2D(input=x, filter=w, strides=[1, 1, 1, 1], padding="SAME")` is an op, and
`raw_ops.float32` a dtype.
"""

from __future__ import annotations

from typing import Any as _Any

from tucano.composite import definition as _definition
from tucano.composite import dtypes as _dtypes
from tucano.formats.tensorflow import op_defs as _op_defs
from tucano.frontends.tensorflow.composites import callables as _callables


def __getattr__(name: str) -> _Any:
    if name in _dtypes.DTYPES:
        return _dtypes.DataType(_dtypes.DTYPES[name])
    if not _op_defs.find_op_def(name) and not _definition.find_composite(name):
        raise AttributeError(f"there is no op or Composite called {name!r}", name=name)
    return _callables.RawOp(name)


def __dir__() -> list[str]:
    return [*_op_defs.op_names(), *_definition.composite_names(), *_dtypes.DTYPES]
