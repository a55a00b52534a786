import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import assert_close, random_array
from tests.support.decomposed_samples import weights
from tests.support.export import check_export
from tests.support.tensorflow import trace
from tucano import convert, ops
from tucano.ops.enums import Activation, Padding

SMALL = st.integers(1, 3)
PAIRS = st.tuples(SMALL, SMALL)
PADDINGS = st.sampled_from(Padding)
CLAMPS = st.sampled_from(list(Activation)[:4])


@given(PAIRS, PAIRS, PAIRS, PADDINGS, CLAMPS, SMALL, st.sampled_from([(), (0, 1, 2)]))
def test_convolutions(size, strides, rates, padding, activation, multiplier, open_axes):
    def build(b, x):
        depthwise = weights(b, 1, *size, 4 * multiplier), weights(b, 4 * multiplier)
        windows = (*strides, *rates), (1, 1, *rates), (2, 2, 1, 1)
        return [
            b.add(op(x, *parameters, padding, *window, activation))
            for window in windows
            for op, parameters in [
                (ops.Conv2D, (weights(b, 5, *size, 4), weights(b, 5))),
                (ops.Conv2D, (weights(b, 6, *size, 2), weights(b, 6))),
                (ops.DepthwiseConv2D, depthwise),
            ]
        ]

    check_export(build, random_array((2, 8, 9, 4)), open_axes=open_axes)


@given(PAIRS, PAIRS, PADDINGS, CLAMPS, st.integers(0, 2))
def test_transposed_convolution(size, strides, padding, activation, surplus):
    axes = zip((3, 4), strides, size, strict=True)
    sizes = [(n - 1) * s + (k if padding else 1) + surplus % s for n, s, k in axes]

    def build(b, x):
        shape, w, bias = b.vector([2, *sizes, 5]), weights(b, 5, *size, 2), weights(b, 5)
        return b.add(ops.TransposeConv(shape, w, x, bias, padding, *strides, activation))

    check_export(build, random_array((2, 3, 4, 2)))


@given(PAIRS, PAIRS, PADDINGS)
def test_three_dimensions(strides, rates, padding):
    window = {"stride_d": strides[0], "stride_w": strides[1], "padding": padding}
    window |= {"dilation_d_factor": rates[0], "dilation_h_factor": rates[1]}

    def build(b, x):
        w = weights(b, 2, 2, 3, 2, 3)
        y = b.add(ops.Conv3D(x, w, weights(b, 3), activation=Activation.RELU, **window))
        return y, b.add(ops.Conv3DTranspose(b.vector(x.shape), w, y, weights(b, 2), **window))

    check_export(build, random_array((1, 5, 5, 6, 2)))


def test_dense_layers():
    def build(b, x, y):
        w, bias = weights(b, 5, 4), weights(b, 5)
        return [
            b.add(ops.FullyConnected(x, w, bias, Activation.RELU6)),
            b.add(ops.FullyConnected(x, w, bias, keep_num_dims=True)),
            b.add(ops.FullyConnected(x, weights(b, 5, 6))),
            b.add(ops.FullyConnected(x[0, 0], w, bias, keep_num_dims=True)),
            b.add(ops.FullyConnected(x, y, y[:, 0], keep_num_dims=True)),
            b.add(ops.FullyConnected(x[0], y)),
            b.add(ops.BatchMatMul(x, y, adj_y=True)),
            b.add(ops.BatchMatMul(x, x, adj_x=True)),
        ]

    check_export(build, random_array((2, 3, 4)), random_array((6, 4)), open_axes=[0])


def test_weights_are_stored_in_tensorflows_order():
    def build(b, x):
        y = b.add(ops.Conv2D(x, weights(b, 5, 2, 3, 4), weights(b, 5)))
        y = b.add(ops.DepthwiseConv2D(y, weights(b, 1, 1, 2, 10), weights(b, 10)))
        return b.add(ops.FullyConnected(y, weights(b, 7, 10)))

    nodes = check_export(build, random_array((1, 3, 5, 4))).node
    shapes = {tf.make_ndarray(n.attr["value"].tensor).shape for n in nodes if n.op == "Const"}
    assert {(2, 3, 4, 5), (1, 2, 5, 2), (10, 7)} <= shapes
    assert "Transpose" not in {node.op for node in nodes}


def test_no_pad_is_added_to_a_convolution():
    def build(b, x):
        y = b.add(ops.Conv2D(x, weights(b, 5, 1, 1, 4), weights(b, 5)))
        return b.relu(y + b.pad(x, [[0, 0], [0, 0], [0, 0], [0, 1]]))

    assert "Pad" not in {node.op for node in check_export(build, random_array((1, 2, 2, 4))).node}


def _check_served(function, x, folder):
    """As a loaded SavedModel, which Grappler rewrites before it runs."""
    graph_def, options, expected = trace(function, x)
    convert(graph_def.SerializeToString(), folder / "model", outputs=options.outputs)
    loaded = tf.saved_model.load(folder / "model")
    assert_close([*loaded.signatures["serving_default"](tf.constant(x)).values()], expected)


def test_grouped_convolution_with_a_bias(tmp_path):
    def layer(x):
        return tf.nn.conv2d(x, random_array((3, 3, 2, 4)), 1, "SAME") + random_array((4,))

    _check_served(layer, random_array((1, 5, 5, 4)), tmp_path)


def test_complex_product_with_an_adjoint(tmp_path):
    x = random_array((2, 3, 4), "complex64")
    _check_served(lambda x: tf.matmul(x, x, adjoint_b=True), x, tmp_path)
