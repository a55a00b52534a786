"""Lowers the ops of a module one after another, inlining calls as it meets them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from tucano.errors import InvalidModelError, TucanoError, UnsupportedError
from tucano.formats.stablehlo.cursor import damaged
from tucano.formats.stablehlo.module import Module, Operation, Region
from tucano.formats.stablehlo.tables import ArrayType
from tucano.frontends.options import ImportOptions
from tucano.frontends.stablehlo.formulas import Expression, expressions
from tucano.frontends.stablehlo.registry import Lowering, all_lowerings
from tucano.frontends.stablehlo.values import (
    Broadcast,
    Traced,
    Tuple,
    as_value,
    elementwise,
    hold_to,
    tensor_type,
)
from tucano.ir import Formula, Value
from tucano.lib import stablehlo
from tucano.ops import Builder, TfOp

# Of scalars, these give their operand.
_SCALAR_IDENTITIES = frozenset({"reshape", "broadcast_in_dim", "broadcast", "transpose"})
# These hand on whatever they get, be it a scalar or a tensor of scalars.
_STRUCTURAL = frozenset(
    {"constant", "call", "composite", "case", "if", "tuple", "get_tuple_element"}
    | {"optimization_barrier", "custom_call", "bitcast_convert"}
)
# JAX gives these the name of the op whose operands they prepare.
_HELPERS = frozenset({"broadcast_in_dim", "dynamic_broadcast_in_dim", "reshape", "concatenate"})
# How the arithmetic on dimension numbers fails if they are no axes of the operands.
_MISFITS = IndexError, KeyError, OverflowError, ValueError, ZeroDivisionError
_WRAPPER = re.compile(r"^(p?jit\([^/]*\)/)+|/p?jit$|^p?jit$")
_CALLED = re.compile(r"\bp?jit\(([^/]*)\)")
_LONGEST_NAME = 200


class Tracer:
    """What the functions of one module share while it is lowered."""

    def __init__(self, b: Builder, module: Module, options: ImportOptions) -> None:
        self.b = b
        self.module = module
        self.options = options
        self._names: Counter[str] = Counter()

    def unique(self, name: str) -> str:
        count = self._names[name]
        self._names[name] += 1
        return f"{name}_{count}" if count else name


class Frame:
    """One call of a function. In a `lifted` one, a whole tensor stands in for each scalar."""

    def __init__(
        self,
        tracer: Tracer,
        scope: str = "",
        values: dict[int, Traced] | None = None,
        *,
        lifted: bool = False,
    ) -> None:
        self.tracer = tracer
        self.scope = scope
        self.values = {} if values is None else values
        self.lifted = lifted

    def run(self, region: Region, arguments: Sequence[Traced]) -> list[Traced]:
        """Add the ops of a region to the builder's current graph."""
        if len(arguments) != len(region.arguments):
            raise damaged(f"a region takes {len(region.arguments)} values, not {len(arguments)}")
        b, values, returned = self.tracer.b, self.values, region.returned
        values.update(zip((a.value for a in region.arguments), arguments, strict=True))
        outer = b.origins, b.formula
        try:
            for op in region.operations[:-1]:
                call = Call(self, region, op)
                b.origins, b.formula = (call.label,), Formula()
                values.update(zip(op.results, call.results(), strict=True))
        finally:
            b.origins, b.formula = outer
        return self.fetch(returned)

    def fetch(self, numbers: Sequence[int]) -> list[Traced]:
        if not all(number in self.values for number in numbers):
            raise damaged("an op uses a value that is not yet computed")
        return [self.values[number] for number in numbers]


def _scoped(scope: str, op: Operation) -> str:
    """An op's name: what JAX calls it, after the name of the call that it is in."""
    own = _WRAPPER.sub("", op.tables.location(op.location)[-_LONGEST_NAME:])
    own = _CALLED.sub(r"\1", own)
    if op.name != "call" and (not own or (op.name in _HELPERS and not own.endswith(op.name))):
        own += f"/{op.name}"
    name = own if own.startswith(scope) else f"{scope}/{own.lstrip('/')}"
    return name.strip("/")[-_LONGEST_NAME:]


class Call:
    """An op that is being lowered, and what its lowering may ask about it."""

    def __init__(self, frame: Frame, within: Region, op: Operation) -> None:
        self.frame, self.op, self.b = frame, op, frame.tracer.b
        self.within = within
        self._scope = _scoped(frame.scope, op)
        is_named = op.name not in ("constant", "call")
        self.label = frame.tracer.unique(self._scope) if is_named else self._scope

    @property
    def type(self) -> ArrayType:
        """That of the first result."""
        return self.type_of(0)

    def type_of(self, result: int) -> ArrayType:
        types = self.op.types
        if result >= len(types) or not isinstance(type := types[result], ArrayType):
            raise damaged(f"{self.op.name} gives no tensor")
        return type

    def sizes(self, result: int = 0) -> list[int]:
        """The shape of a result, for an op that has another form for free sizes."""
        if None in (shape := self.type_of(result).shape):
            raise damaged(f"the result of {self.op.name} has no fixed shape")
        return [size or 0 for size in shape]

    def attribute(self, name: str) -> Any:
        """Its own, or else one of the options of a custom call or a composite."""
        if (value := self.op.attribute(name)) is not None:
            return value
        for holder in (
            "mhlo.backend_config",
            "backend_config",
            "mhlo.attributes",
            "composite_attributes",
        ):
            if isinstance(options := self.op.attribute(holder), dict) and name in options:
                return options[name]
        return None

    def region(self, index: int = 0) -> Region:
        """One of its own. Those of a custom call are the functions that it names."""
        if isinstance(names := self.op.attribute("called_computations"), list) and names:
            return self.frame.tracer.module.body(names[index])
        if index >= len(self.op.regions):
            raise damaged(f"{self.op.name} lacks a region")
        return self.op.regions[index]

    def expressions(self, index: int = 0) -> list[Expression]:
        return expressions(self.region(index), self.frame.values)

    def function(self, name: str, arguments: Sequence[Traced]) -> list[Traced]:
        """Inline one of the module's."""
        tracer = self.frame.tracer
        frame = Frame(tracer, self._scope, lifted=self.frame.lifted)
        return frame.run(tracer.module.body(name), arguments)

    def on_elements(self, index: int = 0) -> stablehlo.Region:
        """A region of scalars, as a function of tensors that have one shape."""
        b, region = self.b, self.region(index)
        frame = Frame(self.frame.tracer, self._scope, self.frame.values, lifted=True)

        def apply(*xs: Value) -> list[Value]:
            like = max(xs, key=lambda x: x.rank)
            results = (as_value(b, y) for y in frame.run(region, xs))
            return [
                y if y.shape == like.shape else b.broadcast_to(y, b.dims(like)) for y in results
            ]

        return apply

    def results(self) -> list[Traced]:
        """If it cannot be converted, those of an op that the legalizer reports with the others."""
        try:
            operands = self.frame.fetch(self.op.operands)
            try:
                results = self._lower(operands)
            except UnsupportedError as refusal:
                return self._refused(operands, refusal)
            if len(results) != len(self.op.results):
                raise damaged(f"{self.op.name} has {len(self.op.results)} results")
            for result, declared in zip(results, self.op.types, strict=True):
                hold_to(result, None if self.frame.lifted else declared)
        except TucanoError as error:
            error.at(node=self.label)
            raise
        except _MISFITS as error:
            cause = f"the operands and attributes of {self.op.name} do not fit each other ({error})"
            remedy = "Check the input shapes, or export the model again."
            raise InvalidModelError(cause, remedy, node=self.label) from error
        return results

    def _lower(self, operands: list[Traced]) -> list[Traced]:
        name = self.op.name
        if (lowering := all_lowerings().get(name)) is None:
            if name.startswith("vhlo."):
                raise self.op.tables.too_new(f"the op {name!r}")
            raise UnsupportedError("it has no equivalent in a model for one device")
        if self.frame.lifted:
            are_scalars = not any(isinstance(t, ArrayType) and t.shape for t in self.op.types)
            if are_scalars and name in _SCALAR_IDENTITIES:
                return operands
            if not (are_scalars and (lowering.is_elementwise or name in _STRUCTURAL)):
                raise UnsupportedError(f"its region has {name}, which is not element-wise")
        return self.apply(lowering, operands)

    def apply(self, lowering: Lowering, operands: Sequence[Traced]) -> list[Traced]:
        """The results of a lowering for this op."""
        xs = lowering.operands(self.b, operands)
        if lowering.is_elementwise:
            keywords = lowering.keywords(
                lambda name: self.type.dtype if name == "dtype" else self.attribute(name)
            )
            return [elementwise(partial(lowering.function, self.b, **keywords), xs)]
        results = lowering.function(self, *xs, **lowering.keywords(self.attribute))
        return [results] if isinstance(results, Value | Broadcast | Tuple) else list(results)

    def _refused(self, operands: list[Traced], refusal: UnsupportedError) -> list[Traced]:
        types = self.op.types
        # For TensorFlow as the target, the whole module then stays as it is.
        is_final = self.frame.lifted or self.frame.tracer.options.target.has_tensorflow_ops
        if is_final or not types or not all(isinstance(type, ArrayType) for type in types):
            raise refusal
        xs = [as_value(self.b, x) for x in operands if not isinstance(x, Tuple)]
        return [*self.unconverted(xs, f"{refusal.cause}. {refusal.remedy}".removesuffix(". "))]

    def unconverted(self, operands: Sequence[Value], reason: str) -> list[Value]:
        """Stand-ins for its results. The model is refused only if it needs one of them."""
        name = self.op.attribute("call_target_name") or self.op.name
        types = tuple(tensor_type(self.type_of(i)) for i in range(len(self.op.results)))
        has_effect = self.op.attribute("has_side_effect") is True
        op = TfOp(
            [*operands], types, f"{name!s:.80}", {}, reason, stateful=has_effect, may_stay=False
        )
        return self.b.add_all(op.replaced(is_definable=False))
