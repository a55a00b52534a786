"""The options of custom operators, which are FlexBuffers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tflite.options import dtype_code
from tucano.ir import DType, Op
from tucano.ops import TfOp
from tucano.ops.foreign import FLEX_PREFIX

# The stock op of debug models, which gives a quantized tensor less its float reference.
NUMERIC_VERIFY = "NumericVerify"
# What the stock kernels make of a missing key, where that is not zero.
_ASSUMED = {"detections_per_class": 100}
_READ_AS_INTEGERS = ("upper_frequency_limit", "lower_frequency_limit")
_KINDS: dict[str, Any] = {"int": int, "float": float, "bool": bool}


def encode_custom(op: Op) -> tuple[str, bytes]:
    """The custom code and the options of a TensorFlow node or of a stock custom operator."""
    if not isinstance(op, TfOp):
        fields = {name: _KINDS[op.fields[name][0]](v) for name, v in op.attributes.items()}
        return op.name, flexbuffer_map(fields)
    if op.encoding == "flex":
        from tucano.formats.tflite.flex import encode_flex

        return FLEX_PREFIX + op.op, encode_flex(op)
    if op.encoding == "custom":
        return op.op, flexbuffer_map(op.attrs)
    raise UnsupportedError(f"{op.op} is not a TensorFlow Lite operator", op.reason)


def flexbuffer_map(attributes: Mapping[str, Any]) -> bytes:
    """Tensors, shapes and functions have no agreed form, so they are left out."""
    plain = {name: _plain(value) for name, value in sorted(attributes.items())}
    return bytes(flexbuffers.Dumps({k: value for k, value in plain.items() if value is not None}))


def read_flexbuffer_map(data: bytes) -> dict[str, Any] | None:
    """No bytes are an empty map. None if the bytes hold anything else."""
    try:
        stored = flexbuffers.Loads(data) if data else {}
    except Exception:  # the parser has no error of its own
        return None
    return stored if isinstance(stored, dict) else None


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        items = [_plain(item) for item in value]
        return None if None in items else items
    if isinstance(value, DType):
        return dtype_code(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return float(np.float32(value))
    if isinstance(value, str):
        data = value.encode(errors="surrogateescape")
        return value if data.decode(errors="replace") == value else data
    return value if isinstance(value, int | bytes) else None


def decode_stock_custom(cls: type[Op], options: bytes) -> dict[str, Any]:
    """The attributes of a stock custom operator, as its kernel reads them."""
    attributes = {}
    try:
        stored = flexbuffers.GetRoot(options).AsMap
        for name in cls.attribute_names:
            try:
                number = stored[name].AsFloat
            except KeyError:
                number = _ASSUMED.get(name, 0)
            kind = _KINDS[cls.fields[name][0]]
            attributes[name] = kind(int(number) if name in _READ_AS_INTEGERS else number)
    except Exception as error:  # the library lets through whatever damaged bytes cause
        raise InvalidModelError(f"the options of {cls.custom} are damaged") from error
    return attributes
