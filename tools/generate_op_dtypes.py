"""Write src/tucano/composite/op_dtypes.json from the installed TensorFlow's op registry."""

from __future__ import annotations

import json
from collections import defaultdict

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tucano.composite.dtypes import DTYPES
from tucano.composite.stock import TABLE
from tucano.formats.tensorflow.op_defs import op_names


def table() -> str:
    """For each set of dtypes, the attributes that allow just those. Both are lists of words."""
    users = defaultdict(list)
    for op in op_names():
        for attribute in op_def_registry.get(op).attr:
            allowed = {tf.as_dtype(number).name for number in attribute.allowed_values.list.type}
            if names := [name for name in DTYPES if name in allowed]:
                users[" ".join(names)].append(f"{op}.{attribute.name}")
    return json.dumps({key: " ".join(users[key]) for key in sorted(users)}, indent=0) + "\n"


if __name__ == "__main__":
    TABLE.write_text(table(), "utf-8", newline="\n")
