import numpy as np
import pytest
import tensorflow as tf

from tests.support import assert_close, evaluate, op_counts, random_array
from tests.support.sources import FLOAT, X, check_saved_model, imported, node, save, session, v1
from tucano.errors import UsageError
from tucano.ir.dims import plain_dims

PAIR = np.float32([1, -2])


def interface(model, index=0):
    return model.signatures[index].input_keys, model.signatures[index].output_keys


@pytest.fixture(scope="module")
def graph():
    with session() as opened:
        second, first = (v1.placeholder(tf.float32, [None, 2], name) for name in ("b", "a"))
        scale = v1.placeholder_with_default(2.0, [], "scale")
        halves = tf.split(tf.add(first, second, "sum"), 2, 1, name="halves")
        tf.multiply(halves[1], scale, "scaled")
        tf.negative(first, "negated")
    return opened


def test_inputs_and_outputs_are_inferred_in_the_files_order(graph):
    assert interface(imported(graph)) == (["b", "a"], ["scaled", "negated"])


def test_given_names_keep_their_order(graph):
    model = imported(graph, inputs={"a:0": [3, 2], "b": None}, outputs=["halves:1", "sum:0"])
    assert interface(model) == (["a", "b"], ["halves:1", "sum"])
    assert [plain_dims(x.shape) for x in model.main.inputs] == [[3, 2], [-1, 2]]
    assert [x.name for x in model.main.inputs] == ["a", "b"]


def test_a_cut_inside_takes_the_type_that_flows_there(graph):
    model = imported(graph, inputs={"halves:1": None})
    assert interface(model) == (["halves:1"], ["scaled"])
    assert plain_dims(model.main.inputs[0].shape) == [-1, 1]
    assert evaluate(model, [np.float32([[3]])])[0] == 6


def test_constants_bind_placeholders(graph):
    model = imported(graph, constants={"b": "[[1, 2]]", "scale": "-1"}, outputs=["scaled"])
    assert interface(model) == (["a"], ["scaled"])
    assert evaluate(model, [np.float32([[5, 5]])])[0] == -7


def test_a_placeholder_left_unsaid_is_an_input_too(graph):
    model = imported(graph, inputs={"a": [1, 2]}, outputs=["sum"])
    assert interface(model)[0] == ["a", "b"]
    assert "also need 'b'" in model.notes[0].message


def test_a_shape_against_the_saved_one_gives_a_warning(graph):
    model = imported(graph, inputs={"a": [1, 5]}, outputs=["negated"])
    assert [note.kind for note in model.notes] == ["warning"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["negate"]}, "no node 'negate'.*\n.*'negated'"),
        ({"outputs": ["halves:2"]}, "no output 2"),
        ({"inputs": {"a": [2]}}, "Give 2 sizes"),
        ({"inputs": {"a": None, "a:0": None}}, "twice"),
        ({"constants": {"scale": "much"}}, "no value"),
        ({"signatures": ["other"]}, "serving_default"),
    ],
)
def test_wrong_arguments(graph, options, message):
    with pytest.raises(UsageError, match=message):
        imported(graph, **options)


@pytest.mark.parametrize("predicts", [False, True])
def test_training_saving_and_checking_are_no_outputs(tmp_path, predicts):
    with session() as opened:
        x, labels = v1.placeholder(tf.float32, [None, 3], "x"), v1.placeholder(tf.int64, [None])
        logits = tf.matmul(x, v1.get_variable("w", [3, 2]), name="logits")
        if predicts:
            tf.nn.softmax(logits, name="chances")
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        v1.train.AdamOptimizer().minimize(loss)
        v1.summary.scalar("loss", loss)
        tf.Assert(tf.reduce_all(x > 0), [x])
        opened.run(v1.global_variables_initializer())
        v1.train.Saver().save(opened, str(tmp_path / "c"))
    expected = ["x"], ["chances" if predicts else "logits"]
    assert interface(imported(tmp_path / "c.meta")) == expected


def test_an_input_pipeline_is_cut_off():
    with session() as opened:
        data = v1.data.Dataset.from_tensors((np.ones((4, 2), "float32"), 1))
        tf.negative(v1.data.make_one_shot_iterator(data).get_next()[0], "y")
    model = imported(opened)
    assert interface(model) == (["IteratorGetNext"], ["y"])
    assert model.main.inputs[0].shape == (4, 2) and op_counts(model) == {"NEG": 1}


def test_what_only_an_assert_needs_is_dropped():
    with session() as opened:
        x, limit = v1.placeholder(tf.float32, [2], "x"), v1.placeholder(tf.float32, [], "limit")
        check = tf.Assert(tf.reduce_all(x < limit), [tf.strings.as_string(x)])
        with tf.control_dependencies([check]):
            tf.negative(x, "y")
    model = imported(opened)
    assert interface(model) == (["x"], ["y"]) and op_counts(model) == {"NEG": 1}


@pytest.mark.parametrize(("producer", "shape"), [(21, None), (22, ())])
def test_old_placeholders_cannot_tell_a_scalar(producer, shape):
    text = node("x", "Placeholder", dtype=FLOAT, shape="shape {}") + node("y", "Neg", "x")
    assert (
        imported(f"{text} versions {{ producer: {producer} }}").main.inputs[0].type.shape == shape
    )


def test_nodes_may_come_in_any_order_and_dead_ones_may_be_broken():
    text = node("y", "Neg", "x") + node("broken", "Mystery", "missing") + X
    assert_close(evaluate(imported(text, outputs=["y"]), [PAIR]), [-PAIR])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    weights = tf.Variable(PAIR)

    @tf.function(autograph=False)
    def inner(x):
        return tf.multiply(tf.abs(x, "magnitude"), weights, "product")

    def serve(z, a, unused):
        return {"high": inner(z) + a, "low": z - a}

    specs = [tf.TensorSpec([2], name=name) for name in ("z", "a", "unused")]
    functions = {"alone": (inner, tf.TensorSpec([None, 2], name="x"))}
    functions["serving_default"] = serve, *specs
    return save(tmp_path_factory.mktemp("v2"), functions, weights=weights)


def test_every_signature_in_its_own_order(saved):
    feeds = {"z": PAIR, "a": PAIR * 3, "unused": PAIR}
    calls = ("serving_default", feeds), ("alone", {"x": random_array((3, 2))})
    model = check_saved_model(saved, *calls)
    assert [signature.key for signature in model.signatures] == ["serving_default", "alone"]
    assert interface(model) == (["z", "a", "unused"], ["high", "low"])


def test_signature_keys_name_inputs_and_outputs(saved):
    model = imported(saved, outputs=["low"], constants={"z": "1"})
    assert len(model.signatures) == 1 and interface(model) == (["a"], ["low"])
    assert_close(evaluate(model, [PAIR]), [1 - PAIR])
    model = imported(saved, inputs={"x": [5, 2]})
    assert model.signatures[1].graph.inputs[0].shape == (5, 2)


def test_a_saved_model_is_cut_inside_its_functions(saved):
    model = imported(saved, inputs={"magnitude": None}, outputs=["product"])
    assert interface(model) == (["magnitude"], ["product"])
    assert_close(evaluate(model, [PAIR]), [PAIR * PAIR])
    assert interface(imported(saved, inputs={"product": None}))[0] == ["product", "z", "a"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signatures": ["lone"]}, "'serving_default', 'alone'"),
        ({"outputs": ["hihg"]}, "'high'"),
        ({"inputs": {"magnitud": None}}, "'magnitude'"),
        ({"inputs": {"high": None}}, "not an input"),
    ],
)
def test_wrong_names_get_the_real_ones(saved, options, message):
    with pytest.raises(UsageError, match=message):
        imported(saved, **options)
