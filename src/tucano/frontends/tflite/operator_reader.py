"""Reads a file's operators, and finds the class and the attributes of each."""

from __future__ import annotations

from typing import Any, NamedTuple

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.formats.tflite import schema
from tucano.formats.tflite.options import bindings, decode_attribute, options_table
from tucano.formats.tflite.unpacker import UNKNOWN_FIELDS, Fields, Unpacker, damaged, pick
from tucano.ir import BUILTIN_OPS, CUSTOM_OPS, Op
from tucano.targets.releases import newest_version

_UPGRADE = "Upgrade tucano."
# Options that the reader turns into operands or into ops of their own.
_SEPARATED = ("new_shape", "fused_activation_function")


class StoredOperator(NamedTuple):
    """`options` are a builtin's fields by name, or a custom operator's bytes."""

    name: str
    version: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options_table: str | None
    options: dict[str, Any] | bytes


class OperatorReader:
    def __init__(self, file: Unpacker, model: Fields) -> None:
        self._file = file
        self._codes = file.tables(schema.OPERATOR_CODE, model.get("operator_codes"))

    def read_all(self, position: int | None) -> list[StoredOperator]:
        return [self._read(table) for table in self._file.tables(schema.OPERATOR, position)]

    def _read(self, table: Fields) -> StoredOperator:
        file, code = self._file, pick(self._codes, table.get("opcode_index", 0), "operator code")
        number = max(code.get("deprecated_builtin_code", 0), code.get("builtin_code", 0))
        if not 0 <= number < len(schema.BUILTINS):
            raise UnsupportedError(f"builtin operator {number} is unknown", _UPGRADE)
        options: dict[str, Any] | bytes
        if (name := schema.BUILTINS[number]) != "CUSTOM":
            kind, options = self._options(table)
        else:
            name, kind, options = file.text(code.get("custom_code")), None, self._custom(table)
        inputs, outputs = file.numbers(table.get("inputs")), file.numbers(table.get("outputs"))
        inner = file.numbers(table.get("intermediates"))
        return StoredOperator(name, code.get("version", 1), inputs, outputs, inner, kind, options)

    def _custom(self, table: Fields) -> bytes:
        if table.get("large_options_offset", 0) > 1:
            return self._file.take(
                table["large_options_offset"], table.get("large_options_size", 0)
            )
        return self._file.blob(table.get("custom_options"))

    def _options(self, operator: Fields) -> tuple[str | None, dict[str, Any]]:
        union = int(bool(operator.get("options_2_type")))
        field = "options_2" if union else "options"
        if not (tag := operator.get(f"{field}_type")) or field not in operator:
            return None, {}
        if tag >= len(schema.UNIONS[union]):
            raise UnsupportedError(f"options table {tag} is unknown", _UPGRADE)
        table = options_table(name := schema.UNIONS[union][tag])
        stored = self._file.table(table.layout, operator[field])
        if UNKNOWN_FIELDS in stored:
            raise UnsupportedError(f"{name} has fields that are unknown", _UPGRADE)
        options = {}
        for field, _, kind, default in table.fields:
            if field not in stored or len(kind) == 1:
                options[field] = stored.get(field, bool(default) if kind == "?" else default)
            elif kind == "text":
                options[field] = self._file.text(stored[field])
            else:
                options[field] = self._file.numbers(stored[field], kind[1])
        return name, options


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
        from tucano.formats.tflite.custom import decode_stock_custom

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
