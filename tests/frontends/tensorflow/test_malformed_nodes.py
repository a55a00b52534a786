"""A node whose operands or attributes do not fit its op gets our error, and never Python's."""

import contextlib

import numpy as np
import pytest

from tucano.errors import TucanoError
from tucano.formats.tensorflow.graph import Node
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.tracer import Tracer
from tucano.ir import DType, Graph, TensorType
from tucano.ops import Builder

IMAGE, MATRIX = (1, 4, 4, 4), (3, 3)
WINDOW = {"strides": [1, 1, 1, 1], "padding": "SAME"}
NCHW = {**WINDOW, "data_format": "NCHW", "dilations": [1, 1, 1, 1]}
FORMATS = {"src_format": "NHWC", "dst_format": "NCHW"}
# Sound nodes. A tuple is the shape of a float input, and an array is a constant.
NODES = {
    "AvgPoolGrad": ([np.int32(IMAGE), IMAGE], {**WINDOW, "ksize": [1, 2, 2, 1]}),
    "CombinedNonMaxSuppression": (
        [(1, 5, 1, 4), (1, 5, 2), np.int32(2), np.int32(3), np.float32(0.5), np.float32(0.1)],
        {},
    ),
    "Conv2D": ([IMAGE, (1, 1, 4, 2)], NCHW),
    "DataFormatDimMap": ([np.int32([1])], FORMATS),
    "DataFormatVecPermute": ([np.int32(IMAGE)], FORMATS),
    "HistogramFixedWidth": ([(5,), np.float32([0, 1]), np.int32(4)], {}),
    "MatrixSolve": ([MATRIX, MATRIX], {}),
    "MirrorPadGrad": ([MATRIX, np.int32([[1, 0], [0, 1]])], {"mode": "REFLECT"}),
    "Qr": ([MATRIX], {}),
    "RaggedTensorToTensor": (
        [np.int64(-1), (3,), (), np.int64([0, 1, 3])],
        {"row_partition_types": ["ROW_SPLITS"]},
    ),
    "SparseSplit": ([np.int64(0), np.int64([[0], [2]]), (2,), np.int64([4])], {"num_split": 2}),
    "Transpose": ([MATRIX, np.int32([1, 0])], {}),
}


def lower(op, operands, attributes):
    graph = Graph()
    with Builder(graph) as b:
        values = [
            graph.add_input(TensorType(DType.FLOAT32, x)) if isinstance(x, tuple) else b.constant(x)
            for x in operands
        ]
        node = Node("y", op, attributes=attributes)
        return Tracer.without_graph(ImportOptions()).try_lowering(b, node, values, 0)


def other_shapes(shape):
    emptied = [(*shape[:axis], 0, *shape[axis + 1 :]) for axis in range(len(shape))]
    return [(), shape[1:], (*shape, 2), *emptied]


def variants(value):
    if isinstance(value, tuple):
        return other_shapes(value)
    if isinstance(value, np.ndarray | np.generic):
        reshaped = [np.resize(value, shape) for shape in other_shapes(value.shape)]
        return [*reshaped, *(np.full_like(value, n) for n in (-9, 0, 9))]
    if isinstance(value, list):
        return [[], value[1:], [*value, 1], [0] * len(value)]
    return ["", "zz"] if isinstance(value, str) else []


@pytest.mark.parametrize("op", NODES)
def test_each_misfit_is_converted_or_reported(op):
    operands, attributes = NODES[op]
    assert lower(op, operands, attributes)
    damaged = [
        ([*operands[:i], variant, *operands[i + 1 :]], attributes)
        for i, operand in enumerate(operands)
        for variant in variants(operand)
    ]
    damaged += [
        (operands, attributes | {name: variant})
        for name, value in attributes.items()
        for variant in variants(value)
    ]
    converted = 0
    for node in damaged:
        with contextlib.suppress(TucanoError):
            lower(op, *node)
            converted += 1
    assert converted < len(damaged)


def test_a_ragged_tensor_beyond_32_bits_is_reported():
    with pytest.raises(TucanoError, match="too many elements"):
        lower("RaggedTensorToSparse", [np.int64([0, 4]), (4, 2**31 - 1)], {})


@pytest.mark.parametrize("op", ["Cholesky", "Lu", "MatrixDeterminant", "MatrixInverse"])
def test_a_matrix_that_is_not_square_is_reported(op):
    with pytest.raises(TucanoError, match="the sides of a square matrix do not fit: 1 and 4"):
        lower(op, [(1, 4)], {})


def test_a_size_beyond_32_bits_is_reported():
    with pytest.raises(TucanoError, match="SpaceToBatch needs a size or a number that is too"):
        lower("SpaceToBatch", [IMAGE, np.zeros((2, 2), np.int32)], {"block_size": 2**40})
