"""The definition of a Composite, and how its function takes the inputs and attributes."""

from __future__ import annotations

import inspect
import linecache
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from inspect import Parameter
from typing import Any, Self

from tucano.composite.locations import calling_line
from tucano.composite.specs import MisfitError, Specs, implied_names, name_in, parse_specs
from tucano.errors import TucanoError, UsageError, listing, suggestion
from tucano.formats.tensorflow.op_defs import OpDef, find_op_def

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)

# For each name, the latest definition in each file. The newest comes last.
_defined: dict[str, dict[str, Composite]] = {}
# While a file is run, the Composites that it makes.
recorded: ContextVar[list[Composite] | None] = ContextVar("recorded", default=None)


def find_composite(name: str, near: Composite | None = None) -> Composite | None:
    """The definition in the file of `near`, else the newest."""
    by_file = _defined.get(name, {})
    return (near and by_file.get(near.file)) or next(reversed(by_file.values()), None)


def composite_names() -> list[str]:
    """Of all that have been defined in this process."""
    return list(_defined)


class Composite:
    """An op's name and specs, and the function that defines it by other ops.

    Users make one with the subclass `tucano.Composite`, which can also be called.
    """

    # False until `with_function` has set the two that follow.
    has_function = False
    function: Callable[..., Any]
    signature: inspect.Signature

    def __init__(
        self,
        op_name: str | None = None,
        inputs: Sequence[str] | None = None,
        attrs: Sequence[str] | None = None,
        derived_attrs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        self.file, self.line = calling_line()
        given = [text for text in (op_name, name) if text is not None]
        if len(given) != 1 or not isinstance(given[0], str) or not given[0]:
            remedy = 'Write @Composite("MyOp", ...).'
            raise UsageError("a Composite needs one name", remedy, file=self.place())
        self.op_name: str = given[0]
        self.specs: Specs | None = None
        self.op_def = find_op_def(self.op_name)
        lists = [inputs, attrs, derived_attrs, outputs]
        if all(texts is None for texts in lists):
            return
        with self.blamed():
            if self.op_def is not None:
                cause = f"{self.op_name} is one of TensorFlow's ops, and has its specs already"
                raise UsageError(cause, "Give the name alone to redefine it, or choose another.")
            self.specs = Specs(*map(_strings, Specs._fields, lists))
            self.op_def = parse_specs(self.op_name, self.specs)

    def __repr__(self) -> str:
        return f"<Composite {self.op_name} at {self.place()}>"

    def with_function(self, function: Callable[..., Any]) -> Self:
        """A copy that this function defines. `raw_ops` finds it by its name from now on."""
        composite = copy(self)
        composite.has_function = True
        composite.function = function.function if isinstance(function, Composite) else function
        composite.signature = inspect.signature(composite.function)
        if self.op_def is not None:
            composite.attribute_parameters(self.op_def)
        by_file = _defined.setdefault(self.op_name, {})
        by_file.pop(self.file, None)
        by_file[self.file] = composite
        if (made := recorded.get()) is not None:
            made.append(composite)
        return composite

    def place(self, subject: str = "") -> str:
        """`file:line` of the decorator, or of the spec with this name."""
        spec = re.compile(rf"""["']\s*{re.escape(subject)}\s*(:|["'])""")
        for number, text in enumerate(linecache.getlines(self.file)[self.line - 1 :], self.line):
            if not subject or text.lstrip().startswith("def "):
                break
            if spec.search(text):
                return f"{self.file}:{number}"
        return f"{self.file}:{self.line}"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Point an error at this definition, unless it has a place already."""
        try:
            yield
        except TucanoError as error:
            error.at(file=self.place(error.subject if isinstance(error, MisfitError) else ""))
            raise

    def has_parameter(self, kind: object) -> bool:
        """Whether the function has a parameter of this `inspect.Parameter` kind."""
        return any(p.kind is kind for p in self.signature.parameters.values())

    def named_parameters(self) -> list[Parameter]:
        """The function's parameters, without `*args` and `**kwargs`."""
        variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        return [p for p in self.signature.parameters.values() if p.kind not in variadic]

    def attribute_parameters(self, op_def: OpDef) -> dict[str, str]:
        """The attribute that each parameter after the inputs stands for."""
        with self.blamed():
            if self.specs is not None:
                return self._match_specs(self.specs)
            return self._match_existing(op_def)

    def _mismatch(self, wanted: Sequence[str]) -> UsageError:
        has = ", ".join(self.signature.parameters)
        cause = f"the function of {self.op_name} takes ({has}), but the op gives it "
        return UsageError(f"{cause}({', '.join(wanted)})", "List the inputs, then the attrs.")

    def _match_specs(self, specs: Specs) -> dict[str, str]:
        wanted = [name_in(spec) for spec in (*specs.inputs, *specs.attrs)]
        parameters, count = self.named_parameters(), len(specs.inputs)
        whole = len(parameters) == len(wanted) == len(self.signature.parameters)
        if not whole or any(p.kind not in _BY_POSITION for p in parameters[:count]):
            raise self._mismatch(wanted)
        return {p.name: name for p, name in zip(parameters[count:], wanted[count:], strict=True)}

    def _match_existing(self, op_def: OpDef) -> dict[str, str]:
        """By name, or by position if they are as many as the attributes and have other names."""
        free = [name for name in op_def.attributes if name not in implied_names(op_def)]
        count = self._count_by_position(len(op_def.inputs))
        if count < len(op_def.inputs) and not self.has_parameter(Parameter.VAR_POSITIONAL):
            raise self._mismatch([*(argument.name for argument in op_def.inputs), *free])
        rest = self.named_parameters()[count:]
        unknown = [p for p in rest if p.name not in op_def.attributes and p.default is p.empty]
        if not unknown:
            return {p.name: p.name for p in rest if p.name in op_def.attributes}
        by_position = dict(zip((p.name for p in rest), free, strict=False))
        agree = all(p == name or p not in op_def.attributes for p, name in by_position.items())
        if len(rest) == len(free) and agree:
            return by_position
        name = unknown[0].name
        inputs = listing(argument.name for argument in op_def.inputs)
        cause = f"{self.op_name} has no attribute {name!r}, and its inputs are {inputs}"
        raise UsageError(cause, suggestion(name, op_def.attributes))

    def _count_by_position(self, inputs: int) -> int:
        return min(inputs, sum(p.kind in _BY_POSITION for p in self.named_parameters()))

    def keywords(
        self, op_def: OpDef | None, inputs: int, attributes: Mapping[str, Any]
    ) -> dict[str, str]:
        """For each keyword that the function is given, the attribute that it holds."""
        parameters = self.named_parameters()
        count = self._count_by_position(inputs)
        if op_def is None:
            names = {p.name: p.name for p in parameters[count:] if p.name in attributes}
        else:
            names = self.attribute_parameters(op_def)
        if self.has_parameter(Parameter.VAR_KEYWORD):
            taken = {*names.values(), *(p.name for p in parameters)}
            names |= {name: name for name in attributes if name not in taken}
        return names

    def arguments(
        self, inputs: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """What to call the function with."""
        args, kwargs = list(inputs), dict(keywords)
        for parameter in self.named_parameters()[len(args) :]:
            if parameter.kind is Parameter.POSITIONAL_ONLY and parameter.name in kwargs:
                args.append(kwargs.pop(parameter.name))
        try:
            self.signature.bind(*args, **kwargs)
        except TypeError as error:
            cause = f"the function of {self.op_name} cannot take {len(inputs)} tensors and the "
            cause += f"attributes {listing(keywords)}: {error}"
            raise UsageError(cause, file=self.place()) from None
        return args, kwargs


def _strings(what: str, texts: Sequence[str] | None) -> tuple[str, ...]:
    texts = texts or ()
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise UsageError(f"{what} must be a list of strings, not {texts!r:.60}")
    return tuple(texts)
