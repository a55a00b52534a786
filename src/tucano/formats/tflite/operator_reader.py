"""Reads a file's operators: their codes, the numbers of their tensors, and their options."""

from __future__ import annotations

from typing import Any, NamedTuple

from tucano.errors import UnsupportedError
from tucano.formats.tflite import schema
from tucano.formats.tflite.options import options_table
from tucano.formats.tflite.unpacker import UNKNOWN_FIELDS, Fields, Unpacker, pick

_UPGRADE = "Upgrade tucano."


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
    """Reads the operators of the subgraphs of `model`, a file's root table."""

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
        union = 1 if operator.get("options_2_type") else 0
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
