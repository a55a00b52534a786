"""TensorFlow's own ops, as a body may call them.

A model's nodes have passed TensorFlow's checks of dtypes, so the table of definitions leaves those
out. A body's calls have not.
"""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path

from tucano.composite.dtypes import DTYPES
from tucano.formats.tensorflow.op_defs import OpDef, find_op_def

# Written by tools/generate_op_dtypes.py.
TABLE = Path(__file__).with_name("op_dtypes.json")


@cache
def _allowed_dtypes() -> dict[str, str]:
    table = json.loads(TABLE.read_text("utf-8"))
    return {user: dtypes for dtypes, users in table.items() for user in users.split()}


@cache
def stock_op(name: str) -> OpDef | None:
    if (op_def := find_op_def(name)) is None:
        return None
    attributes = dict(op_def.attributes)
    for key, attribute in op_def.attributes.items():
        if dtypes := _allowed_dtypes().get(f"{name}.{key}"):
            attributes[key] = attribute._replace(choices=[DTYPES[d] for d in dtypes.split()])
    return OpDef(name, op_def.inputs, op_def.outputs, attributes, op_def.stateful)
