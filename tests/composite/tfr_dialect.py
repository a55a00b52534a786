"""TFR, and the little of the shape dialect that it uses, for xDSL; and an interpreter of both."""

import operator

import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith, builtin, scf
from xdsl.dialects.builtin import FlatSymbolRefAttrConstr, FunctionType, IndexType, StringAttr, i1
from xdsl.dialects.utils import parse_func_op_like
from xdsl.ir import Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.traits import IsolatedFromAbove, IsTerminator

from tucano import raw_ops
from tucano.composite.specs import implied_names
from tucano.composite.tfr.signatures import symbol
from tucano.formats.tensorflow.op_defs import REQUIRED, find_op_def, op_names


class Constrained(ParametrizedAttribute, TypeAttribute):
    @classmethod
    def parse_parameters(cls, parser):
        names = parser.parse_optional_comma_separated_list(
            parser.Delimiter.ANGLE, parser.parse_identifier
        )
        return [StringAttr(",".join(names or ()))]


@irdl_attr_definition
class Tensor(Constrained):
    name = "tfr.tensor"
    attrs: StringAttr


@irdl_attr_definition
class TensorList(Constrained):
    name = "tfr.tensor_list"
    attrs: StringAttr


@irdl_attr_definition
class Attr(ParametrizedAttribute, TypeAttribute):
    name = "tfr.attr"


@irdl_attr_definition
class Shape(ParametrizedAttribute, TypeAttribute):
    name = "shape.shape"


@irdl_attr_definition
class Size(ParametrizedAttribute, TypeAttribute):
    name = "shape.size"


TENSOR, TENSORS = Tensor(StringAttr("")), TensorList(StringAttr(""))


@irdl_op_definition
class Func(IRDLOperation):
    name = "tfr.func"
    body = region_def()
    sym_name = prop_def(StringAttr)
    function_type = prop_def(FunctionType)
    arg_attrs = opt_prop_def()
    traits = traits_def(IsolatedFromAbove())

    @classmethod
    def parse(cls, parser):
        name, inputs, results, body, extra, notes, _ = parse_func_op_like(
            parser, reserved_attr_names=()
        )
        type = FunctionType.from_lists(inputs, results)
        properties = {"sym_name": StringAttr(name), "function_type": type, "arg_attrs": notes}
        return cls.build(properties=properties, attributes=extra and extra.data, regions=[body])


def _op(name, assembly_format=None, **fields):
    fields |= {"assembly_format": assembly_format} if assembly_format else {}
    return irdl_op_definition(type(name, (IRDLOperation,), {"name": name, **fields}))


# The formats are those of TensorFlow's tfr_ops.td and of MLIR's ShapeOps.td.
_UNARY = "$x attr-dict `->` type($y)"
TFR = [
    Func,
    _op(
        "tfr.call",
        "$callee `(` $xs `)` attr-dict `:` functional-type($xs, $ys)",
        callee=prop_def(FlatSymbolRefAttrConstr),
        xs=var_operand_def(),
        ys=var_result_def(Tensor | TensorList),
    ),
    _op(
        "tfr.return",
        "attr-dict ($xs^ `:` type($xs))?",
        xs=var_operand_def(Tensor | TensorList),
        traits=traits_def(IsTerminator()),
    ),
    _op("tfr.constant", "$value attr-dict `->` type($y)", value=prop_def(), y=result_def(Attr)),
    _op(
        "tfr.equal",
        "$a `,` $b attr-dict `->` type($y)",
        a=operand_def(Attr()),
        b=operand_def(Attr()),
        y=result_def(i1),
    ),
    _op(
        "tfr.get_element",
        "$xs `[` $at `]` attr-dict `:` `(` type($xs) `,` type($at) `)` `->` type($y)",
        xs=operand_def(TENSORS),
        at=operand_def(IndexType),
        y=result_def(TENSOR),
    ),
    _op("tfr.get_length", _UNARY, x=operand_def(TENSORS), y=result_def(IndexType)),
    _op("tfr.get_shape", _UNARY, x=operand_def(TENSOR), y=result_def(Shape)),
    _op("tfr.get_element_type", _UNARY, x=operand_def(TENSOR), y=result_def(Attr)),
    _op("tfr.constant_tensor", x=operand_def(), y=result_def(TENSOR)),
    _op("tfr.build_list", xs=var_operand_def(), y=result_def(TensorList | Attr)),
]
SHAPE = [
    _op(
        "shape.rank",
        "$x attr-dict `:` type($x) `->` type($y)",
        x=operand_def(Shape),
        y=result_def(Size),
    ),
    _op(
        "shape.size_to_index",
        "$x attr-dict `:` type($x)",
        x=operand_def(Size),
        y=result_def(IndexType()),
    ),
    _op(
        "shape.get_extent",
        "$x `,` $at attr-dict `:` type($x) `,` type($at) `->` type($y)",
        x=operand_def(Shape),
        at=operand_def(IndexType),
        y=result_def(Size),
    ),
]


def parse_module(text):
    """The verified functions, by name. Each call must agree with the declaration of its op."""
    context = Context(allow_unregistered=False)
    dialects = (
        Dialect("tfr", TFR, [Tensor, TensorList, Attr]),
        Dialect("shape", SHAPE, [Shape, Size]),
    )
    for dialect in (builtin.Builtin, arith.Arith, scf.Scf, *dialects):
        context.load_dialect(dialect)
    module = Parser(context, text).parse_module()
    module.verify()
    functions = {op.sym_name.data: op for op in module.ops}
    assert len(functions) == len(module.ops)
    for op in module.walk():
        if op.name == "tfr.call":
            declared = functions[op.callee.string_value() + "_"].function_type
            assert _plain(op.operand_types) == _plain(declared.inputs)
            assert _plain(op.result_types) == _plain(declared.outputs)
        elif op.name == "tfr.return":
            assert op.operand_types == op.parent_op().function_type.outputs.data
    return functions


def _plain(types):
    return [type.name if isinstance(type, Constrained) else type for type in types]


_DTYPES = {"i1": "bool", "i32": "int32", "i64": "int64", "f16": "float16", "f32": "float32"}
_DTYPES |= {"f64": "float64", "ui8": "uint8"}
_PREDICATES = {"eq": "eq", "ne": "ne", "slt": "lt", "sle": "le", "sgt": "gt", "sge": "ge"}
_PREDICATES |= {"oeq": "eq", "une": "ne", "olt": "lt", "ole": "le", "ogt": "gt", "oge": "ge"}


def _from_start(items, index):
    assert index >= 0
    return items[index]


_MEANINGS = {
    **dict.fromkeys(["arith.addi", "arith.addf"], operator.add),
    **dict.fromkeys(["arith.subi", "arith.subf"], operator.sub),
    **dict.fromkeys(["arith.muli", "arith.mulf"], operator.mul),
    **dict.fromkeys(
        ["arith.index_cast", "arith.extui", "arith.trunci", "shape.size_to_index"], int
    ),
    **dict.fromkeys(["tfr.get_length", "shape.rank"], len),
    **dict.fromkeys(["tfr.get_element", "shape.get_extent"], _from_start),
    "arith.divf": operator.truediv,
    "arith.floordivsi": operator.floordiv,
    "arith.negf": operator.neg,
    "arith.sitofp": float,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.select": lambda condition, x, y: x if condition else y,
    "tfr.equal": lambda x, y: type(x) is type(y) and x == y,
    "tfr.build_list": lambda *items: list(items),
    "tfr.get_shape": lambda x: x.shape,
    "tfr.get_element_type": lambda x: x.dtype,
}


def _typed(value, type):
    """Numbers keep MLIR's types, so that a constant tensor has the dtype that the text gives it."""
    return np.dtype(_DTYPES[str(type)]).type(value) if str(type) in _DTYPES else value


def _constant(attribute):
    if isinstance(attribute, builtin.ArrayAttr):
        return [_constant(item) for item in attribute]
    if isinstance(attribute, StringAttr):
        return attribute.data
    if isinstance(attribute, TypeAttribute):
        return getattr(raw_ops, _DTYPES[str(attribute)])
    return _typed(attribute.value.data, attribute.type)


class Interpreter:
    """Folds a function for given attributes, and calls `raw_ops` for what is left."""

    def __init__(self, text):
        self.functions = parse_module(text)
        self.ops = {symbol(name)[1:]: name for name in op_names()}

    def call(self, name, inputs, attributes):
        function = self.functions[symbol(name)[1:]]
        arguments = list(inputs)
        for notes in list(function.arg_attrs or ())[len(inputs) :]:
            key = notes.data["tfr.name"].data
            given = key in attributes
            arguments.append(attributes[key] if given else _constant(notes.data["tfr.default"]))
        return self._block(function.body.block, arguments, {})

    def _block(self, block, arguments, values):
        self._define(values, block.args, arguments)
        *ops, last = block.ops
        for op in ops:
            self._define(
                values, op.results, self._run(op, [values[x] for x in op.operands], values)
            )
        return [values[x] for x in last.operands]

    def _define(self, values, names, given):
        values |= {name: _typed(x, name.type) for name, x in zip(names, given, strict=True)}

    def _run(self, op, operands, values):
        match op.name:
            case "arith.constant" | "tfr.constant":
                return [_constant(op.value)]
            case "arith.cmpi" | "arith.cmpf":
                integers = op.name == "arith.cmpi"
                words = (
                    arith.CMPI_COMPARISON_OPERATIONS
                    if integers
                    else arith.CMPF_COMPARISON_OPERATIONS
                )
                return [getattr(operator, _PREDICATES[words[op.predicate.value.data]])(*operands)]
            case "scf.if":
                return self._block(op.regions[0 if operands[0] else 1].block, [], values)
            case "scf.for":
                first, last, step, *carried = operands
                assert step > 0
                for index in range(first, last, step):
                    carried = self._block(op.body.block, [index, *carried], values)
                return carried
            case "tfr.constant_tensor":
                array = np.array(operands[0])
                return [raw_ops.Identity(input=array)]
            case "tfr.call":
                return self._call(op.callee.string_value(), operands)
        return [_MEANINGS[op.name](*operands)]

    def _call(self, callee, operands):
        if callee in self.functions:
            return self._block(self.functions[callee].body.block, operands, {})
        op_def = find_op_def(self.ops[callee])
        free = {n: a for n, a in op_def.attributes.items() if n not in implied_names(op_def)}
        names = [argument.name for argument in op_def.inputs]
        names += [name for name, a in free.items() if a.default is REQUIRED]
        names += [name for name, a in free.items() if a.default is not REQUIRED]
        results = getattr(raw_ops, op_def.name)(**dict(zip(names, operands, strict=True)))
        return [results] if len(op_def.outputs) == 1 else list(results)
