"""Hinted graphs. The cells are marked as those of TensorFlow 2.3 are."""

from collections import namedtuple

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import tucano
from tests.support.lite import interpreter, invoke, lite_ops

Built = namedtuple("Built", "graph_def x y")
DYNAMIC_RNN = {
    "parent_first_child_input": [
        {"parent_ophint_input_index": 0, "first_child_ophint_input_index": 0}
    ],
    "parent_last_child_output": [{"parent_output_index": 0, "child_output_index": -1}],
    "internal_children_input_output": [{"child_input_index": 0, "child_output_index": -1}],
}


def build(function, shape=(2, 5, 4), declared=None):
    """A graph from `x` to `y`, with an input and TensorFlow's result for it."""
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    with tf.Graph().as_default() as graph:
        fed = tf.compat.v1.placeholder(tf.float32, declared or shape, "x")
        y = tf.identity(function(fed), "y")
    with tf.compat.v1.Session(graph=graph) as session:
        return Built(graph.as_graph_def(), x, session.run(y, {fed: x}))


def convert(built, **options):
    options = {"to": "tflite", "outputs": ["y"]} | options
    return tucano.convert(built.graph_def.SerializeToString(), **options)


def check(built, **options):
    """Hold the converted graph to TensorFlow in two calls. Returns its operators and warnings."""
    conversion = convert(built, **options)
    for xnnpack in False, True:
        lite = interpreter(conversion.data, xnnpack)
        for _ in range(2):
            np.testing.assert_allclose(invoke(lite, [built.x])[0], built.y, atol=1e-5, rtol=1e-5)
    return lite_ops(conversion.data), conversion.warnings


def kept_op(data):
    """The options of the one custom op or composite, and the shapes of its operands and results."""
    graph = schema.ModelT.InitFromPackedBuf(data).subgraphs[0]
    (op,) = (o for o in graph.operators if o.customOptions is not None or o.builtinOptions2)
    stored = op.builtinOptions2.compositeAttributes if op.builtinOptions2 else op.customOptions
    sides = ([list(graph.tensors[i].shape) for i in side] for side in (op.inputs, op.outputs))
    return flexbuffers.Loads(bytes(stored)), *sides


class Cell:
    def __init__(self, name, units, op_hint, seed):
        self.hint, self.units = (op_hint or tucano.OpHint)(name), units
        self._weights, self._rng = {}, np.random.default_rng(seed)

    def weight(self, index, *shape):
        if index not in self._weights:
            array = self._rng.standard_normal(shape, np.float32) / 2
            with tf.init_scope():  # outside any loop, as a variable is
                weight = tf.identity(array)
            self._weights[index] = self.hint.add_input(weight, index_override=index)
        return self._weights[index]

    def product(self, x, index, rows):
        return tf.matmul(x, self.weight(index, rows, x.shape[1]), transpose_b=True)

    def enter(self, x, index, aggregate):
        return self.hint.add_input(x, tag=index, aggregate=aggregate, index_override=index)

    def leave(self, x, index, aggregate):
        return self.hint.add_output(x, tag=index, aggregate=aggregate, index_override=index)


class Rnn(Cell):
    def __init__(self, units=3, activation=tf.tanh, op_hint=None, seed=1):
        super().__init__("UnidirectionalSequenceRnn", units, op_hint, seed)
        self.activation, self.sizes = activation, [units]

    def __call__(self, x, state):
        x, h, n = self.enter(x, 0, "stack"), self.enter(state[0], 4, "first"), self.units
        h = self.activation(self.product(x, 1, n) + self.product(h, 2, n) + self.weight(3, n))
        h = self.leave(h, 1, "stack")
        return h, [h]


class Lstm(Cell):
    def __init__(self, units=3, op_hint=None, seed=1, **features):
        super().__init__("UnidirectionalSequenceLstm", units, op_hint, seed)
        self.features, self.sizes = features, [features.get("projection", units), units]

    def __call__(self, x, state):
        n, has = self.units, self.features.get
        x = self.enter(x, 0, "stack")
        h, c = self.enter(state[0], 18, "first"), self.enter(state[1], 19, "first")
        squash = has("activation", tf.tanh)

        def gate(i, peephole=None, seen=None):
            z = self.product(x, 1 + i, n) + self.product(h, 5 + i, n) + self.weight(12 + i, n)
            return z + self.weight(peephole, n) * seen if peephole and has("peepholes") else z

        def clipped(value, bound):
            return tf.clip_by_value(value, -bound, bound) if bound else value

        forget = tf.sigmoid(gate(1, 10, c) + has("forget_bias", 0))
        admit = 1 - forget if has("coupled") else tf.sigmoid(gate(0, 9, c))
        c = clipped(forget * c + admit * squash(gate(2)), has("cell_clip"))
        h = tf.sigmoid(gate(3, 11, c)) * squash(c)
        if has("projection"):
            h = clipped(self.product(h, 16, has("projection")), has("proj_clip"))
        c, h = self.leave(c, 1, "last"), self.leave(h, 2, "stack")
        return h, [h, c]


def _start(cell, x, value):
    return [tf.fill([x.shape[0] or tf.shape(x)[0], size], value) for size in cell.sizes]


def static_rnn(cell, steps, start=0.0):
    """Every output, and the last state."""
    outputs, state = [], _start(cell, steps[0], start)
    for x in steps:
        h, state = cell(x, state)
        outputs.append(h)
    return outputs, state


def unrolled(x, *cells, axis=1):
    steps = tf.unstack(x, axis=axis)
    for cell in cells:
        steps, _ = static_rnn(cell, steps)
    return tf.stack(steps, axis)


def dynamic_rnn(x, *cells, op_hint=None, time_major=True, between=lambda h: h):
    parent = (op_hint or tucano.OpHint)("TfLiteDynamicRnn", 2, DYNAMIC_RNN)
    x = parent.add_input(x)
    x = x if time_major else tf.transpose(x, [1, 0, 2])
    length = x.shape[0] or tf.shape(x)[0]
    rows = tf.TensorArray(tf.float32, length, element_shape=x.shape[1:]).unstack(x)

    def step(t, outputs, states):
        h, following = rows.read(t), []
        for cell, state in zip(cells, states, strict=True):
            h, state = cell(between(h) if following else h, state)
            following.append(state)
        return t + 1, outputs.write(t, h), following

    empty = tf.TensorArray(tf.float32, length, element_shape=[x.shape[1], cells[-1].sizes[0]])
    start = 0, empty, [_start(cell, x[0], 0.0) for cell in cells]
    y = tf.while_loop(lambda t, *_: t < length, step, start)[1].stack()
    return parent.add_output(y if time_major else tf.transpose(y, [1, 0, 2]))
