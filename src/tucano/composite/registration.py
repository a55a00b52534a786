"""A Composite's op definition, as the C++ that would register it with TensorFlow."""

from __future__ import annotations

import json

from tucano.composite.definition import Composite
from tucano.composite.dtypes import spec_name
from tucano.formats.tensorflow.op_defs import Argument


def format_registration(composite: Composite) -> str:
    name, specs, op_def = composite.op_name, composite.specs, composite.op_def
    if specs is not None:
        rows = [("Input", spec) for spec in specs.inputs]
        rows += [("Attr", spec) for spec in (*specs.attrs, *specs.derived_attrs)]
        rows += [("Output", spec) for spec in specs.outputs]
        calls = "".join(f"\n    .{method}({_quoted(spec.strip())})" for method, spec in rows)
        return f"// {composite.place()}\nREGISTER_OP({_quoted(name)}){calls};"
    if op_def is None:
        parameters = ", ".join(composite.signature.parameters)
        return f"// {composite.place()}\n// {name}({parameters}) has no specs."
    inputs, outputs = (", ".join(map(_spec, side)) for side in (op_def.inputs, op_def.outputs))
    return f"// {composite.place()}\n// {name}({inputs}) -> ({outputs}) redefines TensorFlow's op."


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _spec(argument: Argument) -> str:
    type = spec_name(argument.dtype) if argument.dtype else argument.type_attr
    length = f"{argument.number_attr} * " if argument.number_attr else ""
    return f"{argument.name}: {length}{type or argument.type_list_attr}"
