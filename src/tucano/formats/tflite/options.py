"""Maps an op's attributes to the fields of its options table, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tflite import schema
from tucano.formats.tflite.packer import Layout, Packer
from tucano.formats.tflite.schema import Field
from tucano.ir import DType, Graph, Op
from tucano.ops import enums


class OptionsTable(NamedTuple):
    """`union` and `tag` say how an operator refers to it."""

    fields: list[Field]
    layout: Layout
    union: int
    tag: int


@cache
def options_table(name: str) -> OptionsTable:
    """By its name in the schema, such as `Conv2DOptions`."""
    fields = schema.option_fields(name)
    # Deprecated fields leave gaps.
    slots = [f"gap{slot}" for slot in range(max((f.slot for f in fields), default=-1) + 1)]
    for field in fields:
        slots[field.slot] = f"{field.name}:{field.kind}" if len(field.kind) == 1 else field.name
    union = 1 if name in schema.UNIONS[1] else 0
    return OptionsTable(fields, Layout(" ".join(slots)), union, schema.UNIONS[union].index(name))


def refers_to_subgraphs(field: str) -> bool:
    """Whether the options field of this name holds indices of subgraphs."""
    return "subgraph" in field or field == "called_computations"


def map_subgraphs(stored: Any, renumber: Callable[[int], int]) -> Any:
    """The value of a field that holds one subgraph index or several, renumbered."""
    return tuple(map(renumber, stored)) if isinstance(stored, tuple) else renumber(stored)


# The fields that an op works out from its operands, as properties.
_DERIVED = ("depth_multiplier", "values_count", "in_data_type")
_BINDINGS: dict[type[Op], dict[str, str]] = {}


def bindings(cls: type[Op]) -> dict[str, str]:
    """For each options field that the class has, the attribute or property that holds it."""
    if cls not in _BINDINGS:
        _BINDINGS[cls] = _find_bindings(cls)
    return _BINDINGS[cls]


def _find_bindings(cls: type[Op]) -> dict[str, str]:
    renamed = {field: name for name, field in cls.option_names.items()}
    renamed["fused_activation_function"] = "activation"
    renamed |= {f"{name}_index": name for name in cls.graph_names}
    fields = options_table(cls.options).fields if cls.options else []
    pairs = ((field.name, renamed.get(field.name, field.name)) for field in fields)
    return {field: name for field, name in pairs if name in cls.attribute_names or name in _DERIVED}


def dtype_code(dtype: DType) -> int:
    """The schema's number for a dtype."""
    if dtype not in schema.DTYPE_CODES:
        raise UnsupportedError(f"a .tflite cannot hold tensors of {dtype}")
    return schema.DTYPE_CODES[dtype]


def dtype_of(code: int) -> DType:
    """The dtype that has this number in the schema."""
    if not 0 <= code < len(schema.DTYPES):
        raise InvalidModelError(f"there is no tensor type {code}")
    return schema.DTYPES[code]


def encode_options(op: Op, subgraph_index: Callable[[Graph], int]) -> tuple[tuple[str, Any], ...]:
    """The fields of an op's options table, as hashable values."""
    fields = []
    for field, name in bindings(type(op)).items():
        value = getattr(op, name)
        if isinstance(value, DType):
            value = dtype_code(value)
        elif isinstance(value, Graph):
            value = subgraph_index(value)
        elif isinstance(value, list):
            value = tuple(value)
        fields.append((field, value))
    return tuple(fields)


def pack_options(packer: Packer, table: OptionsTable, fields: Iterable[tuple[str, Any]]) -> int:
    """Pack the fields that differ from their defaults, and return the table's place."""
    values, stored = dict(fields), {}
    for name, _, kind, default in table.fields:
        if (value := values.get(name)) is None or value == default:
            continue
        if kind == "text":
            stored[name] = packer.text(value)
        elif kind.startswith("["):
            stored[name] = packer.numbers(value, kind[1])
        else:
            stored[name] = value
    return packer.table(table.layout, **stored)


def decode_attribute(annotation: str, stored: Any) -> Any:
    """An attribute of the annotated type, from the value of its field."""
    if annotation == "DType":
        return dtype_of(stored)
    if annotation == "str":
        return stored or ""
    if annotation == "bytes":
        return bytes(stored or ())
    if annotation.startswith("tuple"):
        return stored or ()
    if (enumeration := getattr(enums, annotation, None)) is None:
        return stored
    try:
        return enumeration(stored)
    except ValueError as error:
        raise InvalidModelError(f"{stored} is no {annotation}") from error
