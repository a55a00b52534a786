import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import random_array
from tests.support.lowering import check, check_operands, open_axes, raw, shapes


@given(shapes(3, 3), shapes(0, 4, most=2), st.booleans(), st.booleans(), open_axes)
def test_matrix_products(sizes, batch, adj_x, adj_y, axes):
    rows, inner, columns = sizes
    x = random_array(batch + [rows, inner][:: -1 if adj_x else 1])
    y = random_array([inner, columns][:: -1 if adj_y else 1], seed=1)

    def products(x, y):
        matrix, flags = x[(0,) * len(batch)], {"transpose_a": adj_x, "transpose_b": adj_y}
        return [
            raw.MatMul(a=matrix, b=y, **flags),
            raw.SparseMatMul(a=matrix, b=y, **flags),
            raw.BatchMatMulV2(x=x, y=y, adj_x=adj_x, adj_y=adj_y),
            raw.BatchMatMulV3(x=y, y=x, adj_x=not adj_y, adj_y=not adj_x, Tout=tf.float32),
        ]

    check_operands(products, x, operands=[y], open_axes=axes)


def test_an_adjoint_conjugates():
    x, y = (random_array([2, 3, 3], "complex64", seed) for seed in range(2))
    check(lambda x, y: [tf.matmul(x, y, adjoint_a=True), tf.matmul(x, y, adjoint_b=True)], x, y)


def test_integer_products_are_widened_first():
    x = random_array([2, 3, 3], "int8", low=-128, high=128)
    check(lambda x: raw.BatchMatMulV3(x=x, y=x, Tout=tf.int32), x)


@given(shapes(3, 5), open_axes)
def test_bias(shape, axes):
    def function(x, second, last):
        return [
            raw.BiasAdd(value=x, bias=second, data_format="NCHW"),
            raw.BiasAdd(value=x, bias=last),
            raw.BiasAddV1(value=x, bias=last),
            *(raw.BiasAddGrad(out_backprop=x, data_format=f) for f in ("NHWC", "NCHW")),
        ]

    biases = [random_array([shape[axis]]) for axis in (1, -1)]
    check_operands(function, random_array(shape), operands=biases, open_axes=axes)
