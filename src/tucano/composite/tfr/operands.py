"""Writes calls of ops. A number that stands for a tensor gets the dtype that tracing gives it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tucano.composite.binding import checked_attribute, missing_attribute
from tucano.composite.calls import find_op
from tucano.composite.definition import Composite
from tucano.composite.specs import is_list
from tucano.composite.tfr import lists, signatures
from tucano.composite.tfr.scalars import as_attr, as_number, is_constant, noun, type_of
from tucano.composite.tfr.text import (
    ATTR,
    BOOL,
    FLOAT,
    INT,
    NUMBERS,
    SHAPE,
    TENSOR,
    TENSORS,
    Ssa,
    Writer,
    attribute,
    names,
    outside,
    types,
)
from tucano.composite.values import choose_dtype, literal_tensor, natural_dtype
from tucano.errors import UsageError
from tucano.formats.tensorflow.op_defs import REQUIRED, Argument, OpDef
from tucano.ir import DType

# A dtype, or else a tensor or a type attribute that will tell it.
Like: TypeAlias = DType | Ssa | None
Callees: TypeAlias = dict[str, tuple[OpDef, Composite | None]]

_SCALAR_DTYPES = {BOOL: DType.BOOL, "i32": DType.INT32, INT: DType.INT64, FLOAT: DType.FLOAT32}
_SAMPLES: dict[object, object] = {BOOL: False, FLOAT: 0.0, DType.BOOL: False, DType.FLOAT32: 0.0}
_SAMPLES[DType.STRING] = ""


def flat(term: Any) -> list[Any]:
    return [leaf for item in term for leaf in flat(item)] if isinstance(term, list) else [term]


def first_tensor(term: Any) -> Ssa | None:
    """One whose dtype is known, if there is a choice."""
    tensors = [leaf for leaf in flat(term) if type_of(leaf) in (TENSOR, TENSORS)]
    return next((x for x in tensors if x.dtype), next(iter(tensors), None))


def _sample(term: Any) -> Any:
    """A literal of the kind that a term will have."""
    if isinstance(term, list):
        return [_sample(item) for item in term]
    return _SAMPLES.get(term.dtype or term.type, 0) if isinstance(term, Ssa) else term


class Caller:
    def __init__(self, out: Writer, composite: Composite, known: Mapping[str, Composite]) -> None:
        self.out = out
        self.composite = composite
        self.known = known
        self.callees: Callees = {}

    def find(self, name: str) -> tuple[OpDef, Composite | None]:
        found = find_op(name, self.known, self.composite)
        return (found, None) if isinstance(found, OpDef) else (definition_of(found), found)

    def call_named(self, name: str, inputs: Sequence[Any], **attributes: Any) -> Any:
        return self.call(*self.find(name), inputs, attributes)

    def call(
        self,
        op_def: OpDef,
        callee: Composite | None,
        inputs: Sequence[Any],
        attributes: Mapping[str, Any],
    ) -> Any:
        self.callees[op_def.name] = op_def, callee
        given = {
            name: checked_attribute(op_def, name, term) if is_constant(term) else term
            for name, term in attributes.items()
            if term is not None
        }
        likes = self.likes(op_def, op_def.inputs, inputs, given)
        operands = self.tensors(op_def.inputs, inputs, likes)
        for name in signatures.operand_attributes(op_def, callee):
            definition = op_def.attributes[name]
            if (term := given.setdefault(name, definition.default)) is REQUIRED:
                raise missing_attribute(op_def, name)
            operands.append(self.attribute(definition.kind, term))
        results = lists.Results()
        results.fields = [argument.name for argument in op_def.outputs]
        for argument in op_def.outputs:
            like = argument.dtype or likes.get(argument.type_attr) or given.get(argument.type_attr)
            type = signatures.argument_type(argument)
            results.append(self.out.fresh(type, dtype=_known(like)))
        text = f"{signatures.symbol(op_def.name)}({names(operands)})"
        self.out.write(f"tfr.call {text} : ({types(operands)}) -> ({types(results)})", results)
        return results if len(results) > 1 else next(iter(results), None)

    def likes(
        self,
        op_def: OpDef,
        arguments: Sequence[Argument],
        terms: Sequence[Any],
        given: Mapping[str, Any],
    ) -> dict[str, Like]:
        """What decides each type attribute of these arguments."""
        likes: dict[str, Like] = {}
        for name in dict.fromkeys(a.type_attr for a in arguments if a.type_attr):
            pairs = [(a, x) for a, x in zip(arguments, terms, strict=True) if a.type_attr == name]
            sharing = [x for a, term in pairs for x in _items(a, term)]
            likes[name] = (
                given.get(name)
                or first_tensor(sharing)
                or choose_dtype(op_def.attributes[name], [_sample(x) for x in sharing])
            )
        return likes

    def tensors(
        self, arguments: Sequence[Argument], terms: Sequence[Any], likes: Mapping[str, Like]
    ) -> list[Ssa]:
        return [
            (self.tensor_list if is_list(a) else self.tensor)(x, a.dtype or likes.get(a.type_attr))
            for a, x in zip(arguments, terms, strict=True)
        ]

    def tensor_list(self, term: Any, like: Like) -> Ssa:
        if isinstance(term, Ssa) and term.type == TENSORS:
            return term
        if not isinstance(term, list):
            raise outside(f"{noun(term)} in place of a list of tensors")
        items = [self.tensor(item, like) for item in term]
        return lists.build_list(self.out, items, TENSORS, dtype=_known(like))

    def tensor(self, term: Any, like: Like) -> Ssa:
        if isinstance(term, Ssa) and term.type == TENSOR:
            return term
        if inner := first_tensor(term):
            return self._pack(term, inner)
        if isinstance(term, Ssa) and term.type == SHAPE:
            return self._cast(self.call_named("Shape", [term.source]), like)
        if isinstance(term, Ssa) and term.type == ATTR:
            return self._cast(self._constant_tensor(term), like)
        if is_constant(term):
            try:
                own = natural_dtype(term)
                literal_tensor(term, _known(like) or own)
            except (TypeError, ValueError):
                raise UsageError(
                    f"{term!r:.60} is no tensor of {_known(like) or 'any'} type"
                ) from None
            like = like or own
            term = np.asarray(term).tolist()
        like = like or natural_dtype(_sample(term))
        if isinstance(term, list) and any(type_of(item) not in NUMBERS for item in term):
            return self._pack(term, like)
        return self._cast(self._constant_tensor(self._literal(term, _known(like))), like)

    def _pack(self, term: Any, like: Like) -> Ssa:
        return self.call_named("Pack", [self.tensor_list(term, like)])  # type: ignore[no-any-return]

    def _literal(self, term: Any, dtype: DType | None) -> Ssa:
        """A string, a number or a row of numbers, in the type that is nearest to `dtype`."""
        if type_of(term) == ATTR:
            return as_attr(self.out, term)
        own = max(map(type_of, flat(term)), key=NUMBERS.index, default="")
        if own == FLOAT or dtype is DType.FLOAT32:
            type = FLOAT
        else:
            type = BOOL if own == BOOL else "i32" if dtype is DType.INT32 else INT
        numbers = [as_number(self.out, item, type) for item in flat(term)]
        if isinstance(term, list):
            return lists.build_list(
                self.out, numbers, ATTR, dtype=_SCALAR_DTYPES[type] if term else None
            )
        return numbers[0]._replace(dtype=_SCALAR_DTYPES[type])

    def _constant_tensor(self, value: Ssa) -> Ssa:
        text = f'"tfr.constant_tensor"({value.name}) : ({value.type}) -> {TENSOR}'
        return self.out.emit(text, TENSOR, dtype=value.dtype)

    def _cast(self, tensor: Ssa, like: Like) -> Ssa:
        if like is None or (tensor.dtype and tensor.dtype is _known(like)):
            return tensor
        dtype: Any = _known(like) or like
        if type_of(dtype) != ATTR:
            dtype = lists.dtype_attr(self.out, dtype)
        return self.call_named("Cast", [tensor], DstT=dtype)  # type: ignore[no-any-return]

    def attribute(self, kind: str, term: Any) -> Ssa:
        if (type := signatures.attribute_type(kind)) != ATTR:
            return as_number(self.out, term, type)
        if isinstance(term, list) and term:
            inner = kind[5:-1] if kind.startswith("list(") else "int"
            items = [self.attribute(inner, item) for item in term]
            return lists.build_list(self.out, items, ATTR, kind=kind)
        if isinstance(term, Ssa):
            return as_attr(self.out, term)
        return self.out.emit(f"tfr.constant {attribute(term)} -> {ATTR}", ATTR, kind=kind)


def _items(argument: Argument, term: Any) -> list[Any]:
    return term if is_list(argument) and isinstance(term, list) else [term]


def _known(like: Like) -> DType | None:
    return like.dtype if isinstance(like, Ssa) else like


def definition_of(composite: Composite) -> OpDef:
    if composite.op_def is None:
        cause = f"{composite.op_name} is not one of TensorFlow's ops, so TFR needs its specs"
        raise UsageError(cause, "Give inputs= and outputs=.", file=composite.place())
    return composite.op_def
