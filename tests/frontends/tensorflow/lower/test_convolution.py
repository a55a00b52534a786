from typing import NamedTuple

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import op_counts, random_array
from tests.support.lowering import check, raw

open_axes = st.sampled_from([(), (0,), (0, 1, 2)])


class Case(NamedTuple):
    sizes: list
    window: list
    strides: list
    dilations: list
    padding: str
    pads: list
    groups: int
    depth: int
    outputs: int

    @property
    def shape(self):
        return [2, *self.sizes, self.groups * self.depth]

    @property
    def weights(self):
        return random_array([*self.window, self.depth, self.groups * self.outputs], seed=1) / 4

    def attributes(self, channels_first=False):
        def ordered(spatial, other):
            return [other, other, *spatial] if channels_first else [other, *spatial, other]

        attributes = {"strides": ordered(self.strides, 1), "dilations": ordered(self.dilations, 1)}
        if self.padding == "EXPLICIT":
            attributes["explicit_paddings"] = np.ravel(ordered(self.pads, (0, 0))).tolist()
        if channels_first:
            attributes["data_format"] = "NCHW" if len(self.sizes) == 2 else "NCDHW"
        return {"padding": self.padding, **attributes}

    def convolve(self, x, weights):
        """From plain, undilated convolutions, which have a gradient on the CPU."""
        for axis, (size, step) in enumerate(zip(self.window, self.dilations, strict=True)):
            taps = np.eye((size - 1) * step + 1, dtype=np.float32)[::step]
            order = [*range(axis), len(self.sizes) + 1, *range(axis, len(self.sizes) + 1)]
            weights = tf.transpose(tf.tensordot(weights, taps, [axis, 0]), order)
        padding = "SAME" if self.padding == "SAME" else "VALID"
        x = tf.pad(x, [(0, 0), *self.pads, (0, 0)]) if self.padding == "EXPLICIT" else x
        plain = tf.nn.conv2d if len(self.sizes) == 2 else tf.nn.conv3d
        parts = zip(tf.split(x, self.groups, -1), tf.split(weights, self.groups, -1), strict=True)
        return tf.concat([plain(*part, [1, *self.strides, 1], padding) for part in parts], -1)

    def gradient(self, dy, weights):
        x = tf.zeros(self.shape)
        return tf.gradients(self.convolve(x, weights), x, dy)[0]

    @property
    def output_shape(self):
        with tf.Graph().as_default():
            return self.convolve(tf.zeros(self.shape), self.weights).shape.as_list()


@st.composite
def cases(draw, rank, depth=None):
    def each(least, most):
        return [draw(st.integers(least, most)) for _ in range(rank)]

    window, dilations = each(1, 3), each(1, 2)
    sizes = [(k - 1) * d + n for k, d, n in zip(window, dilations, each(1, 4), strict=True)]
    padding = draw(st.sampled_from(["SAME", "VALID", "EXPLICIT"][: 5 - rank]))
    pads = list(zip(each(0, 3), each(0, 3), strict=True))
    groups, inputs, outputs = (draw(st.integers(1, 3)) for _ in range(3))
    return Case(
        sizes, window, each(1, 3), dilations, padding, pads, groups, depth or inputs, outputs
    )


def check_both_formats(case, function, reference, shape, axes):
    """`function(x, weights, attributes, order)`, with constant and with run-time weights."""
    first = [0, len(shape) - 1, *range(1, len(shape) - 1)]

    def variants(x, weights):
        last = function(x, weights, case.attributes(), range(len(shape)))
        moved = function(tf.transpose(x, first), case.weights, case.attributes(True), first)
        return [last, tf.transpose(moved, np.argsort(first))]

    inputs = random_array(shape), case.weights
    check(variants, *inputs, reference=lambda *xs: [reference(*xs)] * 2, open_axes={0: axes})


@given(st.sampled_from([2, 2, 3]).flatmap(cases), open_axes)
def test_forward(case, axes):
    def convolve(x, weights, attributes, _):
        op = raw.Conv2D if len(case.sizes) == 2 else raw.Conv3D
        return op(input=x, filter=weights, **attributes)

    check_both_formats(case, convolve, case.convolve, case.shape, axes)


@given(st.sampled_from([2, 2, 3]).flatmap(cases), open_axes)
def test_transposed(case, axes):
    def convolve(dy, weights, attributes, order):
        op = raw.Conv2DBackpropInput if len(case.sizes) == 2 else raw.Conv3DBackpropInputV2
        sizes = [tf.shape(dy)[0], *np.take(case.shape, order)[1:].tolist()]
        return op(input_sizes=sizes, filter=weights, out_backprop=dy, **attributes)

    check_both_formats(case, convolve, case.gradient, case.output_shape, axes)


def as_depthwise(case, weights):
    return tf.reshape(weights, [*case.window, case.groups, case.outputs])


@given(cases(2, depth=1), open_axes)
def test_depthwise(case, axes):
    def convolve(x, weights, attributes, _):
        return raw.DepthwiseConv2dNative(input=x, filter=as_depthwise(case, weights), **attributes)

    check_both_formats(case, convolve, case.convolve, case.shape, axes)


@given(cases(2, depth=1), open_axes)
def test_transposed_depthwise(case, axes):
    def convolve(dy, weights, attributes, order):
        sizes = np.take(case.shape, order).tolist()
        sizes = [tf.shape(dy)[0] // 2 * size if size % 2 == 0 else size for size in sizes]
        return raw.DepthwiseConv2dNativeBackpropInput(
            input_sizes=sizes, filter=as_depthwise(case, weights), out_backprop=dy, **attributes
        )

    check_both_formats(case, convolve, case.gradient, case.output_shape, axes)


@given(st.sampled_from([2, 3]).flatmap(cases), st.integers(1, 2))
def test_conv_with_several_batch_axes(case, batch_dims):
    def convolve(x):
        x = tf.reshape(x, [1] * (batch_dims - 1) + case.shape)
        attributes = {"batch_dims": batch_dims, "groups": case.groups, **case.attributes()}
        return raw.Conv(input=x, filter=case.weights, **attributes)

    def reference(x):
        return case.convolve(x, case.weights)[(None,) * (batch_dims - 1)]

    check(convolve, random_array(case.shape), reference=reference)


def test_other_ways_to_give_the_result_shape():
    weights, attributes = random_array([3, 3, 2, 4]), {"strides": [1, 2, 2, 1], "padding": "SAME"}

    def spatial_only(dy):
        return raw.Conv2DBackpropInput(
            input_sizes=[5, 6], filter=weights, out_backprop=dy, **attributes
        )

    def like(dy):
        return raw.Conv2DBackpropInputV2(
            input=tf.zeros([2, 5, 6, 2]), filter=weights, out_backprop=dy, **attributes
        )

    dy = random_array([2, 3, 3, 4])
    check(spatial_only, dy, open_axes=[0])
    check(like, dy, reference=spatial_only)


def test_a_group_for_each_channel_is_depthwise():
    weights = random_array([3, 3, 1, 8])
    model = check(lambda x: tf.nn.conv2d(x, weights, 1, "SAME"), random_array([1, 5, 5, 4]))
    assert op_counts(model) == {"DEPTHWISE_CONV_2D": 1}
