"""Authoring and stubs, against TensorFlow's own."""

import re

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.lite.python import op_hint as upstream
from tensorflow.python.ops import control_flow_util

import tucano
from tests.support.hints import Lstm, Rnn, build, check, convert, dynamic_rnn, static_rnn, unrolled
from tests.support.lite import run_tflite
from tucano.compat.v1 import lite

UUID = re.compile("[0-9a-f]{32}")


def plain(x, op_hint):
    hint = op_hint("plain")
    late = hint.add_input(x * 2, name="late", index_override=3)
    first, second = hint.add_inputs(x, tf.ones([4]), names=["first", "second"])
    return tf.add(*hint.add_outputs(first * second + 1, late - first))


GRAPHS = {
    "plain": plain,
    "twice": lambda x, op_hint: plain(plain(x, op_hint), op_hint),
    "stacked": lambda x, op_hint: tf.add_n(
        static_rnn(Rnn(op_hint=op_hint), static_rnn(Lstm(op_hint=op_hint), tf.unstack(x))[0])[0]
    ),
    "loop": lambda x, op_hint: dynamic_rnn(
        x, Lstm(op_hint=op_hint), Rnn(op_hint=op_hint), op_hint=op_hint
    ),
}


def marks(graph_def):
    functions = (node for function in graph_def.library.function for node in function.node_def)
    return sorted(
        UUID.sub("uuid", f"{node.name} {sorted((k, str(v)) for k, v in node.attr.items())}")
        for node in (*graph_def.node, *functions)
        if "_tflite_function_uuid" in node.attr
    )


@pytest.mark.parametrize("name", GRAPHS)
def test_the_marks_are_tensorflows(name):
    ours, theirs = (
        build(lambda x, op_hint=op_hint: GRAPHS[name](x, op_hint)).graph_def
        for op_hint in (tucano.OpHint, upstream.OpHint)
    )
    assert marks(ours) == marks(theirs) != []


def expression(graph_def):
    """What `y` is computed from. The filler's name is random, and upstream loses the types."""
    nodes = {node.name: node for node in graph_def.node}

    def of(text):
        name, _, index = text.partition(":")
        node = nodes[name]
        if node.op == "Const":
            return str(tf.make_ndarray(node.attr["value"].tensor).tolist())
        attributes = {k: str(v) for k, v in node.attr.items() if not k.startswith("_output_")}
        return name, int(index or 0), node.op, attributes, [of(source) for source in node.input]

    return of("y")


@pytest.mark.parametrize("op_hint", [tucano.OpHint, upstream.OpHint])
@pytest.mark.parametrize("name", GRAPHS)
def test_the_stubs_are_tensorflows(name, op_hint):
    graph_def = build(lambda x: GRAPHS[name](x, op_hint)).graph_def
    before = graph_def.SerializeToString(deterministic=True)
    kept = tucano.find_all_hinted_output_nodes(graph_def=graph_def)
    assert sorted(kept) == sorted(upstream.find_all_hinted_output_nodes(graph_def=graph_def))
    ours = tucano.convert_op_hints_to_stubs(graph_def=graph_def)
    assert graph_def.SerializeToString(deterministic=True) == before
    assert isinstance(ours, tf.compat.v1.GraphDef)
    names = {node.name for node in ours.node}
    assert all(text.strip("^").split(":")[0] in names for n in ours.node for text in n.input)
    assert expression(ours) == expression(upstream.convert_op_hints_to_stubs(graph_def=graph_def))
    assert expression(tucano.convert_op_hints_to_stubs(graph_def=ours)) == expression(ours)


def stubbed(built, function=tucano.convert_op_hints_to_stubs):
    return built._replace(graph_def=function(graph_def=built.graph_def))


@pytest.mark.parametrize("name", ["stacked", "loop"])
def test_recurrent_stubs_convert(name):
    built = stubbed(stubbed(build(lambda x: GRAPHS[name](x, tucano.OpHint))))
    operators, _ = check(built)
    assert (
        operators["UNIDIRECTIONAL_SEQUENCE_LSTM"] == operators["UNIDIRECTIONAL_SEQUENCE_RNN"] == 1
    )


def reversed_second_layer(x):
    steps = static_rnn(Rnn(), tf.unstack(x, axis=1))[0]
    return tf.stack(static_rnn(Rnn(), steps[::-1])[0], 1)


# What a stub does not show, or the fused op does not do.
UNUSUAL = {
    "relu": lambda x: unrolled(x, Rnn(activation=tf.nn.relu), axis=0),
    "clips": lambda x: unrolled(x, Lstm(cell_clip=0.2, projection=2, proj_clip=0.1), axis=0),
    "forget bias": lambda x: dynamic_rnn(x, Lstm(forget_bias=1.0)),
    "batch-major": lambda x: unrolled(x, Rnn()),
    "reversed": reversed_second_layer,
    "last state": lambda x: static_rnn(Lstm(), tf.unstack(x))[1][1],
    "initial state": lambda x: static_rnn(Rnn(), tf.unstack(x), 1.0)[0][-1],
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_a_recurrent_stub_is_exact_or_refused(name):
    built = build(UNUSUAL[name], (3, 3, 4))
    ours = stubbed(built)
    check(ours)
    check(ours._replace(graph_def=tf.compat.v1.graph_util.extract_sub_graph(ours.graph_def, ["y"])))
    with pytest.raises(tucano.UnsupportedError, match="lost its region"):
        convert(stubbed(built, upstream.convert_op_hints_to_stubs))


def test_a_stub_without_its_region_is_inspected_but_never_converted():
    built = build(lambda x: unrolled(x, Rnn(), axis=0))
    data = stubbed(built, upstream.convert_op_hints_to_stubs).graph_def.SerializeToString()
    (problem,) = tucano.inspect(data).unsupported
    assert "lost its region" in problem
    with pytest.raises(tucano.UnsupportedError, match="lost its region"):
        tucano.convert(data, allow_custom_ops=True)


def test_weights_may_change_after_stubbing_but_not_the_wiring():
    built = stubbed(build(lambda x: unrolled(x, Rnn(), axis=0)))
    other = build(lambda x: unrolled(x, Rnn(seed=2), axis=0))
    constants = {node.name: node for node in other.graph_def.node if node.op == "Const"}
    for node in built.graph_def.node:
        node.CopyFrom(constants.get(node.name, node))
    check(built._replace(y=other.y))
    (stub,) = (node for node in built.graph_def.node if node.op == "UnidirectionalSequenceRnn")
    stub.input[2] = stub.input[1]
    with pytest.raises(tucano.UnsupportedError, match="lost its region"):
        convert(built)


def test_other_stubs_stay_beside_a_recurrent_one():
    built = stubbed(build(lambda x: plain(unrolled(x, Rnn(4), axis=0), tucano.OpHint)))
    operators = convert(built, allow_custom_ops=True).result.operators
    assert operators["plain"] == operators["UNIDIRECTIONAL_SEQUENCE_RNN"] == 1


def test_stubs_would_lose_what_lies_between_children():
    with pytest.raises(tucano.UnsupportedError, match="between two of its children"):
        stubbed(build(lambda x: dynamic_rnn(x, Rnn(), Rnn(), between=tf.exp)))


@pytest.mark.parametrize("v2", [False, True])
def test_a_stub_takes_the_place_of_a_loop(v2, monkeypatch):
    def function(x):
        hint = tucano.OpHint("repeat")
        start = 0, hint.add_input(x)
        loop = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, tf.tanh(x)), start)
        return hint.add_output(loop[1])

    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", v2)
    built = build(function)
    assert any(node.op == "Enter" for node in built.graph_def.node) != v2
    ops = {node.op for node in stubbed(built).graph_def.node}
    assert ops == {"Placeholder", "Identity", "repeat"}
    assert check(built, keep={"repeat": "composite"})[0]["WHILE"] == 1


def test_a_stub_from_a_session_has_its_options_and_types():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        hint = tucano.OpHint("best", k=2, order="down")
        x = hint.add_input(tf.compat.v1.placeholder(tf.float32, [4], "x"))
        hint.add_outputs(*tf.math.top_k(x, 2))
        graph_def = tucano.convert_op_hints_to_stubs(session)
    (stub,) = (node for node in graph_def.node if node.op == "best")
    assert (stub.attr["k"].i, stub.attr["order"].s) == (2, b"down")
    assert list(map(tf.as_dtype, stub.attr["_output_types"].list.type)) == [tf.float32, tf.int32]
    result = tucano.convert(graph_def.SerializeToString(), to="tflite", allow_custom_ops=True)
    assert result.result.operators == {"best": 1}


def test_eager_code_runs_unmarked():
    np.testing.assert_array_equal(plain(tf.ones([4]), tucano.OpHint), [3] * 4)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda hint: hint.add_input(1.0, tag="a"), "go together"),
        (lambda hint: hint.add_input(1.0, aggregate="stack"), "go together"),
        (lambda hint: hint.add_input(1.0, tag="a", aggregate="sum"), "no aggregate 'sum'"),
        (lambda hint: [hint.add_input(1.0, index_override=1) for _ in "ab"], "already in use"),
        (lambda hint: [hint.add_input(1.0, "a", None, "last", i) for i in (1, 0)], "the index 1"),
        (lambda hint: hint.add_inputs(1.0, 2.0, names=["a"]), "1 names for 2"),
        (lambda _: tucano.OpHint("f", level=2), "needs children_inputs_mappings"),
        (lambda _: tucano.OpHint("f", children_inputs_mappings={}), "has no children"),
        (lambda _: tucano.OpHint("f", shape={"a": 1}), "option 'shape'"),
        (lambda _: tucano.convert_op_hints_to_stubs(), "either a session or a graph_def"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(tucano.OpHint("f"))


def test_the_v1_converter_freezes_a_hinted_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        hint, x = lite.OpHint("scale"), tf.compat.v1.placeholder(tf.float32, [2], "x")
        factor = tf.compat.v1.Variable([2.0, 3.0], use_resource=False)
        y = hint.add_output(tf.multiply(*hint.add_inputs(x, factor)))
        session.run(factor.initializer)
        data = lite.TFLiteConverter.from_session(session, [x], [y]).convert()
    np.testing.assert_array_equal(run_tflite(data, [np.ones(2, np.float32)])[0], [2, 3])
