"""Finds the op class of a file's operator, and the attributes that its options give."""

from __future__ import annotations

from typing import Any

from tucano import ops
from tucano.formats.tflite.operator_reader import StoredOperator
from tucano.formats.tflite.options import bindings, decode_attribute, options_table
from tucano.formats.tflite.unpacker import damaged
from tucano.ir import BUILTIN_OPS, CUSTOM_OPS, Op
from tucano.targets.releases import newest_version

# Options that the reader turns into operands or into ops of their own.
_SEPARATED = ("new_shape", "fused_activation_function")


def class_of(stored: StoredOperator) -> type[Op] | None:
    """The operator's class, if there is one that holds all that the file says of it."""
    custom = isinstance(stored.options, bytes)
    if (cls := (CUSTOM_OPS if custom else BUILTIN_OPS).get(stored.name)) is None:
        return None
    if len(stored.inputs) > len(cls.operand_names) and not cls.variadic:
        return None
    if stored.version > (1 if custom else newest_version(stored.name) or 1):
        return None
    if isinstance(stored.options, dict) and cls.options and stored.options_table == cls.options:
        for name, _, _, default in options_table(cls.options).fields:
            known = name in bindings(cls) or name in _SEPARATED
            if not known and stored.options[name] not in (default, ()):
                return None
    return cls


def attributes_of(cls: type[Op], stored: StoredOperator) -> dict[str, Any]:
    """The attributes that the options give. Subgraphs are still indices."""
    if isinstance(stored.options, bytes):
        from tucano.formats.tflite.custom_options import decode_stock_custom

        return decode_stock_custom(cls, stored.options)
    # The runtime reads a missing table, or one of the wrong kind, as zeros.
    options = stored.options if stored.options_table == cls.options else {}
    attributes = {}
    for field, name in bindings(cls).items():
        if name in cls.attribute_names:
            annotation = cls.fields[name][0]
            value = options.get(field, False if annotation == "bool" else 0)
            attributes[name] = decode_attribute(annotation, value)
    if issubclass(cls, ops.Unpack | ops.Split | ops.SplitV):
        count = attributes["num" if cls is ops.Unpack else "num_splits"]
        if count != len(stored.outputs):
            raise damaged(f"{stored.name} into {count} parts has {len(stored.outputs)} results")
    return attributes
