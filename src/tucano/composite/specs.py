"""The spec strings of TensorFlow's op registration, such as `xs: N * T` and `axis: int = -1`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tucano.composite.dtypes import DTYPES, FAMILIES
from tucano.errors import TucanoError, UsageError
from tucano.formats.tensorflow.op_defs import REQUIRED, Argument, Attribute, OpDef

# Each kind of attribute, and its field in an AttrValue.
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
_FIELDS |= {kind: kind for kind in ("type", "shape", "tensor", "func")}
_NAME = r"[a-zA-Z]\w*"
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_BASE = rf"""\w+|\{{(?:{_QUOTED}|[^"'{{}}])*\}}"""
_ATTRIBUTE = re.compile(
    rf"({_NAME})\s*:\s*(?:list\s*\(\s*({_BASE})\s*\)|({_BASE}))\s*(?:>=\s*(-?\d+))?\s*(?:=(.*))?",
    re.ASCII | re.DOTALL,
)
_ARGUMENT = re.compile(
    rf"([a-z][a-z0-9_]*)\s*:\s*(Ref\s*\(\s*)?(?:({_NAME})\s*\*\s*)?({_NAME})(?(2)\s*\))", re.ASCII
)


class MisfitError(UsageError):
    """Something does not fit the spec of `subject`, which is an argument or an attribute."""

    def __init__(self, subject: str, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.subject = subject


class Specs(NamedTuple):
    inputs: Sequence[str]
    attrs: Sequence[str]
    derived_attrs: Sequence[str]
    outputs: Sequence[str]


def name_in(spec: str) -> str:
    """The name that a spec such as `x: T` declares."""
    return spec.partition(":")[0].strip()


def parse_specs(op_name: str, specs: Specs) -> OpDef:
    seen: set[str] = set()
    for name in map(name_in, (*specs.inputs, *specs.attrs, *specs.derived_attrs, *specs.outputs)):
        if name in seen:
            raise MisfitError(name, f"two specs of {op_name} have the name {name!r}")
        seen.add(name)
    attributes = {}
    for spec in (*specs.attrs, *specs.derived_attrs):
        with _reading(spec):
            attributes[name_in(spec)] = _attribute(spec.strip())
    sides: tuple[list[Argument], list[Argument]] = [], []
    for side, texts in zip(sides, (specs.inputs, specs.outputs), strict=True):
        for spec in texts:
            with _reading(spec):
                side.append(_argument(spec.strip(), attributes))
    for argument in (*sides[0], *sides[1]):
        length = argument.number_attr or argument.type_list_attr
        if length and attributes[length].minimum is None:
            attributes[length] = attributes[length]._replace(minimum=1)
    for name, attribute in attributes.items():
        if attribute.default is not REQUIRED and not attribute.accepts(attribute.default):
            cause = f"the default of {name!r} must be {attribute}, not {attribute.default!r}"
            raise MisfitError(name, cause)
    return OpDef(op_name, *sides, attributes)


def implied_names(op_def: OpDef) -> set[str]:
    """The attributes that follow from an op's inputs."""
    uses = ((a.type_attr, a.number_attr, a.type_list_attr) for a in op_def.inputs)
    return {name for names in uses for name in names if name}


def is_list(argument: Argument) -> bool:
    """Whether it stands for a list of tensors."""
    return bool(argument.number_attr or argument.type_list_attr)


@contextmanager
def _reading(spec: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        cause = f"in the spec {spec!r}, {error.cause}"
        raise MisfitError(name_in(spec), cause, error.remedy) from None


def _attribute(spec: str) -> Attribute:
    if (match := _ATTRIBUTE.fullmatch(spec)) is None:
        remedy = "Write NAME: TYPE, then optionally >= MINIMUM, then optionally = DEFAULT."
        raise UsageError("the syntax is wrong", remedy)
    _, element, single, minimum, default = match.groups()
    base, choices = _base(element or single)
    if minimum is not None and not (base == "int" if single else int(minimum) >= 0):
        raise UsageError("only an int or the length of a list can have this minimum")
    return Attribute(
        f"list({base})" if element else base,
        REQUIRED if default is None else _default(default.strip(), base, bool(element)),
        choices,
        None if minimum is None else int(minimum),
    )


def _base(text: str) -> tuple[str, Any]:
    """The kind of an attribute or of its elements, and the values that it may have."""
    if text in _FIELDS:
        return text, ()
    if text in FAMILIES:
        return "type", FAMILIES[text]
    if not text.startswith("{"):
        remedy = f"Use {', '.join([*_FIELDS, *FAMILIES])}, a set in braces, or list(...)."
        raise UsageError(f"{text!r} is no type of an attribute", remedy)
    inner = text[1:-1].strip().removesuffix(",")
    if re.fullmatch(rf"{_QUOTED}(\s*,\s*{_QUOTED})*\s*", inner):
        return "string", [ast.literal_eval(item) for item in re.findall(_QUOTED, inner)]
    dtypes = []
    for name in map(str.strip, inner.split(",")):
        if name not in FAMILIES and name not in DTYPES:
            remedy = "A set holds quoted strings, or dtypes such as float and int32."
            raise UsageError(f"{name!r} is no dtype", remedy)
        dtypes += FAMILIES.get(name) or [DTYPES[name]]
    return "type", list(dict.fromkeys(dtypes))


def _default(text: str, base: str, many: bool) -> Any:
    from google.protobuf import text_format

    from tucano.formats.tensorflow.attributes import Attributes
    from tucano.formats.tensorflow.schema.graph_pb2 import AttrValue, NodeDef

    field = f"{_FIELDS[base]}: {text}"
    try:
        if many != text.startswith("["):
            raise text_format.ParseError
        proto = text_format.Parse(f"list {{ {field} }}" if many else field, AttrValue())
        return Attributes(NodeDef()).decode(proto)
    except (text_format.ParseError, TucanoError):
        remedy = 'Write it as in a text proto: 3, 0.5, true, "SAME", DT_INT32, [1, 1].'
        raise UsageError("the default is no value of that type", remedy) from None


def _argument(spec: str, attributes: Mapping[str, Attribute]) -> Argument:
    if (match := _ARGUMENT.fullmatch(spec)) is None:
        remedy = "Write a name in lower case and a type, as in x: float, x: T or xs: N * T."
        raise UsageError("the syntax is wrong", remedy)
    name, ref, length, type = match.groups()
    kinds = {key: attribute.kind for key, attribute in attributes.items()}
    if length and kinds.get(length) != "int":
        raise UsageError(
            f"{length!r} is no int attribute", f"Add '{length}: int' to derived_attrs."
        )
    argument = Argument(name, number_attr=length or "", is_ref=bool(ref))
    if type in DTYPES:
        return argument._replace(dtype=DTYPES[type])
    if kinds.get(type) == "type":
        return argument._replace(type_attr=type)
    if kinds.get(type) == "list(type)" and not length:
        return argument._replace(type_list_attr=type)
    cause = f"{type!r} is neither a dtype nor a type attribute"
    raise UsageError(cause, f"Add '{type}: type' to derived_attrs.")
