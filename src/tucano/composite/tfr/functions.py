"""Translates the function of one Composite."""

from __future__ import annotations

import ast
import inspect
import linecache
from collections.abc import Mapping
from typing import Any

from tucano.composite.definition import Composite
from tucano.composite.specs import is_list
from tucano.composite.tfr import lists, signatures
from tucano.composite.tfr.expressions import Unusable
from tucano.composite.tfr.operands import Callees, Caller, Like, definition_of
from tucano.composite.tfr.statements import Statements
from tucano.composite.tfr.text import (
    ATTR,
    TENSORS,
    Ssa,
    Writer,
    attribute,
    outside,
    quoted,
    terminator,
)
from tucano.errors import UsageError
from tucano.formats.tensorflow.op_defs import REQUIRED, Argument, OpDef
from tucano.ir import DType

_ELEMENTS = {"int": DType.INT64, "shape": DType.INT64, "float": DType.FLOAT32}
_ELEMENTS |= {"bool": DType.BOOL, "string": DType.STRING}


def translate(composite: Composite, known: Mapping[str, Composite]) -> tuple[str, Callees]:
    """A `tfr.func`, and the ops that it calls."""
    with composite.blamed():
        return _Function(composite, known).translate()


class _Function:
    def __init__(self, composite: Composite, known: Mapping[str, Composite]) -> None:
        self.composite = composite
        self.op_def = op_def = definition_of(composite)
        self.out = Writer()
        self.caller = Caller(self.out, composite, known)
        self.inputs = [
            Ssa(f"%{a.name}", signatures.argument_type(a), _only_dtype(op_def, a))
            for a in op_def.inputs
        ]
        self.attributes = {
            name: _attribute_value(name, op_def.attributes[name].kind)
            for name in signatures.operand_attributes(op_def, composite)
        }

    def translate(self) -> tuple[str, Callees]:
        tree = _syntax_tree(self.composite)
        closure = inspect.getclosurevars(self.composite.function)
        outer = {**closure.builtins, **self.composite.function.__globals__, **closure.nonlocals}
        statements = Statements(self.caller, outer, self._as_results)
        statements.names = self._parameters()
        self.out.write(terminator("tfr.return", statements.until_return(tree.body)))
        body = "".join(f"  {line}\n" for line in self.out.lines)
        return f"{self._head()} {{\n{body}}}", self.caller.callees

    def _head(self) -> str:
        parameters = [f"{value.name}: {value.type}" for value in self.inputs]
        for name, value in self.attributes.items():
            default = self.op_def.attributes[name].default
            note = "" if default is REQUIRED else f", tfr.default = {attribute(default)}"
            parameters.append(f"{value.name}: {value.type} {{tfr.name = {quoted(name)}{note}}}")
        start = f"tfr.func {signatures.symbol(self.op_def.name)}("
        results = ", ".join(map(signatures.argument_type, self.op_def.outputs))
        return start + f",\n{' ' * len(start)}".join(parameters) + f") -> ({results})"

    def _parameters(self) -> dict[str, Any]:
        parameters = self.composite.named_parameters()
        names: dict[str, Any] = {p.name: p.default for p in parameters}
        names |= zip((p.name for p in parameters), self.inputs, strict=False)
        for parameter, name in self.composite.attribute_parameters(self.op_def).items():
            names[parameter] = self.attributes.get(name) or self._derived(name)
        return names

    def _derived(self, name: str) -> Any:
        for argument, value in zip(self.op_def.inputs, self.inputs, strict=True):
            if name == argument.number_attr:
                return lists.length(self.out, value)
            if name == argument.type_attr:
                return lists.dtype_attr(self.out, value)
        return Unusable("it is the types of a list")

    def _as_results(self, term: Any) -> list[Ssa]:
        outputs = self.op_def.outputs
        whole = len(outputs) == 1 and (is_list(outputs[0]) or not isinstance(term, lists.Results))
        if whole and term is not None:
            terms = [term]
        elif isinstance(term, Ssa) and term.type == TENSORS:
            terms = [lists.element(self.out, term, index) for index in range(len(outputs))]
        else:
            terms = term if isinstance(term, list) else [] if term is None else [term]
        if len(terms) != len(outputs):
            name = self.op_def.name
            raise UsageError(f"{name} has {len(outputs)} outputs, but this returns {len(terms)}")
        given: dict[str, Like] = dict(self.attributes)
        given |= {a.type_attr: x for a, x in zip(self.op_def.inputs, self.inputs, strict=True)}
        likes = self.caller.likes(self.op_def, outputs, terms, given)
        return self.caller.tensors(outputs, terms, likes)


def _only_dtype(op_def: OpDef, argument: Argument) -> DType | None:
    choices = op_def.attributes[argument.type_attr].choices if argument.type_attr else ()
    only = choices[0] if len(choices) == 1 else None
    return only if isinstance(only, DType) else argument.dtype


def _attribute_value(name: str, kind: str) -> Ssa:
    type = signatures.attribute_type(kind)
    if type != ATTR:
        return Ssa(f"%{name}", type)
    return Ssa(f"%{name}", type, _ELEMENTS.get(kind.removeprefix("list(").removesuffix(")")), kind)


def _syntax_tree(composite: Composite) -> ast.FunctionDef:
    if inspect.isfunction(function := composite.function):
        code = function.__code__
        linecache.checkcache(code.co_filename)
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                if next(iter(node.decorator_list), node).lineno != code.co_firstlineno:
                    continue
                if node.args.vararg or node.args.kwarg:
                    raise outside("a function that takes * or ** arguments")
                return node
    raise outside("a function without a `def` in a source file")
