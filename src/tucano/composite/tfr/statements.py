"""Translates statements: assignments, `scf.if` and `scf.for`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tucano.composite.tfr import lists, scalars
from tucano.composite.tfr.expressions import Expressions, Unusable
from tucano.composite.tfr.operands import Caller, first_tensor
from tucano.composite.tfr.scalars import as_attr, as_number, is_natural, noun, type_of
from tucano.composite.tfr.text import (
    ATTR,
    INDEX,
    INT,
    NUMBERS,
    TENSOR,
    TENSORS,
    Ssa,
    outside,
    terminator,
    types,
)
from tucano.errors import TucanoError, UsageError
from tucano.ir import DType

_LOOP_REMEDY = "Use a loop over range()."
_CONSTRUCTS = {
    ast.While: ("a while loop", _LOOP_REMEDY),
    ast.Break: ("`break`", "Put the rest of the loop under an if."),
    ast.Continue: ("`continue`", "Put the rest of the loop under an if."),
    ast.FunctionDef: ("a nested function", "Make it a Composite."),
}


class Statements(Expressions):
    def __init__(
        self, caller: Caller, outer: Mapping[str, Any], as_results: Callable[[Any], list[Ssa]]
    ) -> None:
        super().__init__(caller, outer)
        self._as_results = as_results

    def until_return(self, block: Sequence[ast.stmt]) -> list[Ssa]:
        """A region cannot return, so what follows an early return moves into the other branch."""
        for index, node in enumerate(block):
            try:
                if isinstance(node, ast.Return):
                    term = node.value and self.evaluate(node.value)
                    several = isinstance(node.value, ast.Tuple)
                    return self._as_results(lists.Results(term or ()) if several else term)
                if isinstance(node, ast.If) and any(_within(node, ast.Return)):
                    return self._returning_branches(node, block[index + 1 :])
            except TucanoError as error:
                raise self.located(error, node) from None
            self._run([node])
        return self._as_results(None)

    def _returning_branches(self, node: ast.If, rest: Sequence[ast.stmt]) -> list[Ssa]:
        def side(block: list[ast.stmt]) -> Callable[[], dict[str, Any]]:
            return lambda: {"": self.until_return([*block, *rest])}

        return list(self._branch(node.test, side(node.body), side(node.orelse))[""])

    def _run(self, block: Sequence[ast.stmt]) -> dict[str, Any]:
        for node in block:
            try:
                self._statement(node)
            except (TucanoError, ArithmeticError, LookupError, TypeError) as error:
                raise self.located(error, node) from None
        return self.names

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass():
                pass
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign(targets, value):
                term = self.evaluate(value)
                for target in targets:
                    self._assign(target, term)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self.evaluate(value))
            case ast.AugAssign(target, op, value):
                if isinstance(old := self.evaluate(target), list):
                    raise outside("a change to a list", "Make a new one, with +.")
                self._assign(target, scalars.arithmetic(self.out, op, old, self.evaluate(value)))
            case ast.If(test, body, orelse):
                self.names = self._branch(test, lambda: self._run(body), lambda: self._run(orelse))
            case ast.For():
                self._loop(node)
            case ast.Return():
                raise outside("a return from inside a loop")
            case _:
                words = f"`{ast.unparse(node).split()[0]}`"
                raise outside(*_CONSTRUCTS.get(type(node), (words, "")))

    def _assign(self, target: ast.expr, term: Any) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = term
        elif isinstance(target, ast.Tuple | ast.List):
            if isinstance(term, list) and len(term) != len(target.elts):
                raise UsageError(f"{len(term)} values cannot go to {len(target.elts)} names")
            for index, item in enumerate(target.elts):
                self._assign(item, lists.element(self.out, term, index))
        else:
            raise outside(f"an assignment to `{ast.unparse(target):.40}`")

    def choose(self, node: ast.IfExp) -> Any:
        def side(value: ast.expr) -> Callable[[], dict[str, Any]]:
            return lambda: {"": self.evaluate(value)}

        term = self._branch(node.test, side(node.body), side(node.orelse))[""]
        if isinstance(term, Unusable):
            raise UsageError(f"in TFR, this choice has no type: {term.reason}")
        return term

    def _branch(self, test: ast.expr, *sides: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Each side gives terms by name. Those in which they differ are the results of `scf.if`."""
        out, before = self.out, self.names
        condition = scalars.truth(out, self.evaluate(test))
        if not isinstance(condition, Ssa):
            if_true, if_false = sides
            return if_true() if condition else if_false()
        regions: tuple[list[str], list[str]] = [], []
        ends = []
        for side, region in zip(sides, regions, strict=True):
            self.names = dict(before)
            with out.into(region):
                ends.append(side())
        self.names = before
        merged, forms = {}, {}
        for name in ends[0] | ends[1]:
            if name not in ends[0] or name not in ends[1]:
                merged[name] = Unusable("only one branch sets it")
            elif ends[0][name] is ends[1][name]:
                merged[name] = ends[0][name]
            elif isinstance(form := _common_form(ends[0][name], ends[1][name]), Unusable):
                merged[name] = form
            else:
                forms[name] = form
        for end, region in zip(ends, regions, strict=True):
            with out.into(region):
                out.write(terminator("scf.yield", self._flattened(end, forms)))
        terms, results = self._fresh(forms)
        out.write(f"scf.if {condition.name}{_arrow(results)} {{", results)
        out.nest(regions[0])
        out.write("} else {")
        out.nest(regions[1])
        out.write("}")
        return merged | terms

    def _range(self, node: ast.For) -> tuple[Any, Any, int]:
        call = node.iter
        if not isinstance(call, ast.Call) or self.evaluate(call.func) is not range or call.keywords:
            raise outside(f"a loop over `{ast.unparse(call):.40}`", _LOOP_REMEDY)
        if node.orelse or not isinstance(node.target, ast.Name) or not 1 <= len(call.args) <= 3:
            raise outside("this form of loop", _LOOP_REMEDY)
        bounds = [self.evaluate(argument) for argument in call.args]
        start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
        if not isinstance(step, int) or not step:
            raise outside("a step that is zero or not a constant")
        return start, stop, step

    def _loop(self, node: ast.For) -> None:
        out, before = self.out, self.names
        start, stop, step = self._range(node)
        natural = step > 0 and is_natural(start)
        if step < 0:  # scf.for counts upwards
            start, stop = scalars.negative(out, start), scalars.negative(out, stop)
        first, last, stride = (as_number(out, x, INDEX).name for x in (start, stop, abs(step)))
        (counter,) = [name.id for name in _within(node.target, ast.Name)]
        assigned = [n.id for n in _within(node, ast.Name) if isinstance(n.ctx, ast.Store)]
        lost = dict.fromkeys(assigned, Unusable("it has no value if the loop does not run"))
        forms = {
            n: _common_form(before[n], before[n]) for n in lost if n in before and n != counter
        }
        while True:  # until the types settle, as when an int turns into a float
            lost |= {name: form for name, form in forms.items() if isinstance(form, Unusable)}
            forms = {name: form for name, form in forms.items() if not isinstance(form, Unusable)}
            terms, carried = self._fresh(forms)
            index = out.fresh(INDEX, natural=natural)
            region: list[str] = []
            with out.into(region):
                count = index if step > 0 else scalars.negative(out, index)
                self.names = before | lost | terms | {counter: count}
                end = self._run(node.body)
                settled = {name: _common_form(form, end[name]) for name, form in forms.items()}
                if settled == forms:
                    out.write(terminator("scf.yield", self._flattened(end, forms)))
                    break
            forms = settled
        initial = self._flattened(before, forms)
        pairs = ", ".join(f"{x.name} = {y.name}" for x, y in zip(carried, initial, strict=True))
        terms, results = self._fresh(forms)
        head = f"scf.for {index.name} = {first} to {last} step {stride}"
        out.write(f"{head}{pairs and f' iter_args({pairs})'}{_arrow(results)} {{", results)
        out.nest(region)
        out.write("}")
        self.names = before | lost | terms

    def _flattened(self, terms: Mapping[str, Any], forms: Mapping[str, Any]) -> list[Ssa]:
        return [x for name, form in forms.items() for x in self._in_form(terms[name], form)]

    def _in_form(self, term: Any, form: Any) -> Iterator[Ssa]:
        if isinstance(form, list):
            for item, inner in zip(term, form, strict=True):
                yield from self._in_form(item, inner)
        elif form.type in NUMBERS:
            yield as_number(self.out, term, form.type)
        elif form.type == TENSORS:
            yield self.caller.tensor_list(term, first_tensor(term))
        elif form.type == ATTR and isinstance(term, list):
            yield self.caller.attribute(form.kind, term)
        else:
            yield as_attr(self.out, term) if form.type == ATTR else term

    def _fresh(self, forms: Mapping[str, Any]) -> tuple[dict[str, Any], list[Ssa]]:
        """Terms of these forms, and the new values that they are made of."""
        values = []

        def make(form: Any) -> Any:
            if isinstance(form, list):
                return [make(item) for item in form]
            values.append(form._replace(name=self.out.fresh(form.type).name))
            return values[-1]

        return {name: make(form) for name, form in forms.items()}, values


def _within(node: ast.AST, kind: Any) -> Iterator[Any]:
    return (inner for inner in ast.walk(node) if isinstance(inner, kind))


def _arrow(results: Sequence[Ssa]) -> str:
    return f" -> ({types(results)})" if results else ""


def _whole_form(term: Any) -> Ssa:
    """A nameless value of the type that a term has as one value. The type may be empty."""
    if isinstance(term, Ssa):
        return term._replace(name="", natural=False)
    if not isinstance(term, list):
        kind = "string" if isinstance(term, str) else "type" if type_of(term) == ATTR else ""
        return Ssa("", type_of(term), DType.STRING if kind == "string" else None, kind)
    if first_tensor(term):
        return Ssa("", TENSORS)
    integers = all(type_of(item) in (INDEX, INT) for item in term)
    return Ssa("", ATTR, DType.INT64, "list(int)") if integers else Ssa("", "")


def _common_form(x: Any, y: Any) -> Any:
    """Nameless values, or lists of them, of types that can hold both terms."""
    if unusable := next((term for term in (x, y) if isinstance(term, Unusable)), None):
        return unusable
    if isinstance(x, list) and isinstance(y, list) and len(x) == len(y):
        forms = list(map(_common_form, x, y))
        return next((form for form in forms if isinstance(form, Unusable)), forms)
    left, right = _whole_form(x), _whole_form(y)
    if left.type in NUMBERS and right.type in NUMBERS:
        return Ssa("", max(left.type, right.type, key=NUMBERS.index))
    if (left.type, left.kind) != (right.type, right.kind) or left.type not in (
        TENSOR,
        TENSORS,
        ATTR,
    ):
        return Unusable(f"it may be {noun(x)} or {noun(y)}")
    return left._replace(dtype=left.dtype if left.dtype is right.dtype else None)
