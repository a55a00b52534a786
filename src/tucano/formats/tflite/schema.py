"""The .tflite schema: its structural tables, and the generated list of operators and options."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from tucano.formats.tflite.packer import Layout
from tucano.ir import DType

IDENTIFIER = b"TFL3"
VERSION = 3
# Runtimes before 2.4 hold an operator's code in one signed byte.
LARGEST_OLD_CODE = 127
BLOCKWISE_DETAILS = 2

MODEL = Layout(
    "version:I operator_codes subgraphs description buffers metadata_buffer metadata"
    " signature_defs external_buffer_groups external_buffers"
)
SUBGRAPH = Layout("tensors inputs outputs operators name")
TENSOR = Layout(
    "shape type:b buffer:I name quantization is_variable:? sparsity shape_signature has_rank:?"
    " variant_tensors external_buffer:I"
)
OPERATOR = Layout(
    "opcode_index:I inputs outputs options_type:B options custom_options custom_options_format:b"
    " mutating_variable_inputs intermediates large_options_offset:Q large_options_size:Q"
    " options_2_type:B options_2"
)
OPERATOR_CODE = Layout("deprecated_builtin_code:b custom_code version:i builtin_code:i")
BUFFER = Layout("data offset:Q size:Q")
QUANTIZATION = Layout("min max scale zero_point details_type:B details quantized_dimension:i")
BLOCKWISE = Layout("scales:i zero_points:i block_size:i block_shape")
SPARSITY = Layout("traversal_order block_map dim_metadata")
DIMENSION = Layout("format:b dense_size:i segments_type:B segments indices_type:B indices")
INDEX_VECTOR = Layout("values")
SIGNATURE = Layout("inputs outputs key deprecated_tag subgraph_index:I")
# Both a signature's tensors and the metadata entries.
NAMED_INDEX = Layout("name index:I")
EXTERNAL_GROUP = Layout("name")
EXTERNAL_BUFFER = Layout("id:I group:I offset:Q length:Q packing")

_GENERATED = json.loads(Path(__file__).with_name("schema.json").read_bytes())

BUILTINS: list[str] = _GENERATED["builtins"]
BUILTIN_CODES = {name: code for code, name in enumerate(BUILTINS)}
DTYPES = [DType[name] for name in _GENERATED["types"]]
DTYPE_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
# The names of the options tables in each of an operator's two unions, by their tags.
UNIONS: list[list[str]] = _GENERATED["unions"]


class Field(NamedTuple):
    """`kind` is a `struct` format, "[" and a format for a vector, or "text"."""

    name: str
    slot: int
    kind: str
    default: Any


def option_fields(table: str) -> list[Field]:
    return [Field(*field) for field in _GENERATED[table]]


# The custom operator with which Micro decodes compressed weights.
DECODE = "TFLM_DECODE"


# The metadata entry that the task libraries read.
TASK_METADATA = "TFLITE_METADATA"
