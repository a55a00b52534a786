"""TensorFlow's ops that are one op of the IR, with the same operands in the same order.

Each class occurs once, so the tables can be read both ways.
"""

from __future__ import annotations

from tucano import ops
from tucano.ir import Op

# These have no attributes.
DIRECT: dict[str, type[Op]] = {
    "Abs": ops.Abs,
    "AddV2": ops.Add,
    "Atan2": ops.Atan2,
    "BitwiseXor": ops.BitwiseXor,
    "BroadcastArgs": ops.BroadcastArgs,
    "BroadcastTo": ops.BroadcastTo,
    "Ceil": ops.Ceil,
    "Complex": ops.Complex,
    "ComplexAbs": ops.ComplexAbs,
    "Cos": ops.Cos,
    "Div": ops.Div,
    "Elu": ops.Elu,
    "Erf": ops.Erf,
    "Erfc": ops.Erfc,
    "Exp": ops.Exp,
    "Fill": ops.Fill,
    "Floor": ops.Floor,
    "FloorDiv": ops.FloorDiv,
    "FloorMod": ops.FloorMod,
    "Greater": ops.Greater,
    "GreaterEqual": ops.GreaterEqual,
    "Imag": ops.Imag,
    "Less": ops.Less,
    "LessEqual": ops.LessEqual,
    "Log": ops.Log,
    "LogSoftmax": ops.LogSoftmax,
    "LogicalAnd": ops.LogicalAnd,
    "LogicalNot": ops.LogicalNot,
    "LogicalOr": ops.LogicalOr,
    "Maximum": ops.Maximum,
    "Minimum": ops.Minimum,
    "Mul": ops.Mul,
    "Neg": ops.Neg,
    "Pad": ops.Pad,
    "PadV2": ops.PadV2,
    "Pow": ops.Pow,
    "Range": ops.Range,
    "Real": ops.Real,
    "Relu": ops.Relu,
    "Relu6": ops.Relu6,
    "ReverseV2": ops.Reverse,
    "RightShift": ops.RightShift,
    "Rsqrt": ops.Rsqrt,
    "SegmentSum": ops.SegmentSum,
    "SelectV2": ops.SelectV2,
    "Sigmoid": ops.Logistic,
    "Sign": ops.Sign,
    "Sin": ops.Sin,
    "Slice": ops.Slice,
    "Softmax": ops.Softmax,
    "Softplus": ops.Softplus,
    "Sqrt": ops.Sqrt,
    "Square": ops.Square,
    "Sub": ops.Sub,
    "Tanh": ops.Tanh,
    "Tile": ops.Tile,
    "UnsortedSegmentMax": ops.UnsortedSegmentMax,
    "UnsortedSegmentMin": ops.UnsortedSegmentMin,
    "UnsortedSegmentProd": ops.UnsortedSegmentProd,
    "UnsortedSegmentSum": ops.UnsortedSegmentSum,
    "Where": ops.Where,
}


# These have the attribute `keep_dims`.
REDUCTIONS: dict[str, type[Op]] = {
    "All": ops.ReduceAll,
    "Any": ops.ReduceAny,
    "Max": ops.ReduceMax,
    "Mean": ops.Mean,
    "Min": ops.ReduceMin,
    "Prod": ops.ReduceProd,
    "Sum": ops.Sum,
}
