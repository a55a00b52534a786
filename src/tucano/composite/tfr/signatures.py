"""The names and signatures of ops."""

from __future__ import annotations

import re

from tucano.composite.definition import Composite
from tucano.composite.specs import implied_names, is_list, name_in
from tucano.composite.tfr.text import ATTR, BOOL, FLOAT, INT, TENSOR, TENSORS, element_type, quoted
from tucano.formats.tensorflow.op_defs import REQUIRED, Argument, OpDef

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])")


def symbol(op_name: str, suffix: str = "") -> str:
    name = f"tf__{_WORD_START.sub('_', op_name).lower()}{suffix}"
    return "@" + (name if re.fullmatch(r"[\w$.]+", name, re.ASCII) else quoted(name))


def argument_type(argument: Argument) -> str:
    return TENSORS if is_list(argument) else TENSOR


def attribute_type(kind: str) -> str:
    return {"int": INT, "float": FLOAT, "bool": BOOL}.get(kind, ATTR)


def operand_attributes(op_def: OpDef, composite: Composite | None) -> list[str]:
    """The attributes that follow the tensors in a call. Those with a default come last."""
    derived = implied_names(op_def)
    if composite is not None and composite.specs is not None:
        derived |= set(map(name_in, composite.specs.derived_attrs))
    names = [name for name in op_def.attributes if name not in derived]
    return sorted(names, key=lambda name: op_def.attributes[name].default is not REQUIRED)


def declaration(op_def: OpDef, composite: Composite | None) -> str:
    """It tells which attributes give the types of the op's tensors."""
    listed = dict.fromkeys(op_def.attributes)

    def constrained(argument: Argument) -> str:
        type = argument.type_attr or argument.type_list_attr
        if argument.dtype is not None:
            type = re.sub(r"\W", "", element_type(argument.dtype).removeprefix("!tf_type.")) + "_"
            listed[type] = None
        return f"{argument_type(argument)}<{','.join(filter(None, [argument.number_attr, type]))}>"

    operands = [constrained(argument) for argument in op_def.inputs]
    for name in operand_attributes(op_def, composite):
        kind = op_def.attributes[name].kind
        notes = f"tfr.name = {quoted(name)}, tfr.type = {quoted(kind)}"
        operands.append(f"{attribute_type(kind)} {{{notes}}}")
    results = ", ".join(map(constrained, op_def.outputs))
    head = f"tfr.func {symbol(op_def.name, '_')}({', '.join(operands)}) -> ({results})"
    return f"{head} attributes {{{', '.join(sorted(listed))}}}"
