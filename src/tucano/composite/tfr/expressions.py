"""Translates expressions."""

from __future__ import annotations

import ast
import sys
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from tucano.composite.calls import NamedOp, split_arguments, split_keywords
from tucano.composite.definition import Composite
from tucano.composite.tfr import lists, scalars
from tucano.composite.tfr.operands import Caller, definition_of
from tucano.composite.tfr.scalars import is_constant, noun, type_of
from tucano.composite.tfr.text import FLOAT, SHAPE, TENSOR, Ssa, outside
from tucano.errors import TucanoError, UsageError

_CONSTRUCTS = {
    ast.BoolOp: ("`and` or `or`", "Nest the conditions."),
    ast.Lambda: ("a lambda", ""),
    ast.Slice: ("a slice", "Call an op, such as raw_ops.Slice."),
    ast.Starred: ("unpacking with *", ""),
    ast.ListComp: ("a comprehension", "Use a loop over range()."),
    ast.GeneratorExp: ("a comprehension", "Use a loop over range()."),
}


class Unusable(NamedTuple):
    """What a name holds after a branch or a loop that does not give it one kind of value."""

    reason: str


class Expressions:
    def __init__(self, caller: Caller, outer: Mapping[str, Any]) -> None:
        self.caller = caller
        self.out = caller.out
        self.file = caller.composite.function.__code__.co_filename
        # The closure, the globals and the builtins, which are all constants.
        self.outer = outer
        self.names: dict[str, Any] = {}

    def located(self, error: Exception, node: ast.expr | ast.stmt) -> TucanoError:
        """Python's own errors come from the constants that are computed on the way."""
        if not isinstance(error, TucanoError):
            error = UsageError(f"{type(error).__name__}: {error}")
        return error.at(file=f"{self.file}:{node.lineno}")

    def evaluate(self, node: ast.expr) -> Any:
        try:
            return _as_term(self._evaluate(node))
        except (TucanoError, ArithmeticError, AttributeError, LookupError, TypeError) as error:
            raise self.located(error, node) from None

    def _evaluate(self, node: ast.expr) -> Any:
        out = self.out
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._name(name)
            case ast.List(items) | ast.Tuple(items):
                return [self.evaluate(item) for item in items]
            case ast.Attribute(owner, name):
                return self._attribute(self.evaluate(owner), name)
            case ast.Subscript(owner, index):
                return lists.element(out, self.evaluate(owner), self.evaluate(index))
            case ast.BinOp(left, op, right):
                return scalars.arithmetic(out, op, self.evaluate(left), self.evaluate(right))
            case ast.UnaryOp(ast.USub(), operand):
                return scalars.negative(out, self.evaluate(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return scalars.inverse(out, self.evaluate(operand))
            case ast.Compare(left, ops, others):
                pairs = pairwise([self.evaluate(term) for term in (left, *others)])
                links = [scalars.compare(out, op, *xy) for op, xy in zip(ops, pairs, strict=True)]
                return scalars.logical(out, "andi", links)
            case ast.IfExp():
                return self.choose(node)
            case ast.Call():
                return self._call(node)
        raise outside(*_CONSTRUCTS.get(type(node), (f"`{ast.unparse(node):.40}`", "")))

    def choose(self, node: ast.IfExp) -> Any:
        raise NotImplementedError

    def _name(self, name: str) -> Any:
        if name not in self.names and name not in self.outer:
            raise UsageError(f"the name {name!r} has no value here")
        term = self.names[name] if name in self.names else self.outer[name]
        if isinstance(term, Unusable):
            raise UsageError(f"in TFR, {name!r} cannot be used here: {term.reason}")
        return term

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, lists.Results) and name in owner.fields:
            return owner[owner.fields.index(name)]
        if type_of(owner) == TENSOR and name in ("shape", "dtype"):
            return (lists.shape_of if name == "shape" else lists.dtype_attr)(self.out, owner)
        if type_of(owner) == SHAPE and name in ("rank", "ndims"):
            return lists.length(self.out, owner)
        if isinstance(owner, Ssa | list):
            raise outside(f".{name} of {noun(owner)}")
        return getattr(owner, name)

    def _call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Attribute) and node.func.attr == "as_list":
            if type_of(shape := self.evaluate(node.func.value)) != SHAPE:
                raise outside(f".as_list() of {noun(shape)}")
            return shape
        function = self.evaluate(node.func)
        args = [self.evaluate(argument) for argument in node.args]
        if any(keyword.arg is None for keyword in node.keywords):
            raise outside("unpacking with **")
        keywords = {str(keyword.arg): self.evaluate(keyword.value) for keyword in node.keywords}
        if isinstance(function, Composite):
            op_def = definition_of(function)
            split = split_arguments(function, args, keywords, lambda x: type_of(x) == TENSOR)
            return self.caller.call(op_def, function, *split)
        if name := _op_name(function):
            if args:
                raise UsageError(f"raw_ops.{name} takes its arguments by keyword only")
            op_def, callee = self.caller.find(name)
            return self.caller.call(op_def, callee, *split_keywords(op_def, keywords))
        if function is len and len(args) == 1:
            return lists.length(self.out, args[0])
        if function is float and len(args) == 1:
            (x,) = args
            return float(x) if is_constant(x) else scalars.as_number(self.out, x, FLOAT)
        remedy = "Only raw_ops, Composites, len and float can be called."
        raise outside(f"a call of {ast.unparse(node.func):.60}", remedy)


def _op_name(function: Any) -> str:
    if isinstance(function, NamedOp):
        return function.name
    theirs = vars(tf.raw_ops) if (tf := sys.modules.get("tensorflow")) else {}
    return next((name for name, op in theirs.items() if op is function), "")


def _as_term(value: Any) -> Any:
    """A constant's tuples are lists, as are those that the function writes."""
    return [_as_term(item) for item in value] if type(value) in (tuple, list) else value
