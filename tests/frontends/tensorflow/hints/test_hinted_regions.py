import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tucano
from tests.support.export import session
from tests.support.hints import Built, build, check, convert, kept_op
from tests.support.lite import lite_ops, run_tflite

OPTIONS = {"beta": 1.5, "steps": 3, "exact": True, "mode": "fast", "sizes": [2, 3]}


def swish(x, op_hint=tucano.OpHint, **options):
    hint = op_hint("swish", **options)
    x, scale = hint.add_inputs(x, tf.constant([2.0, 3, 4, 5]))
    return hint.add_output(tf.sigmoid(x) * x * scale + 1)


@pytest.mark.parametrize("op_hint", [tucano.OpHint, tf.compat.v1.lite.OpHint])
def test_a_region_is_inline_unless_it_is_kept(op_hint):
    built = build(lambda x: swish(swish(x, op_hint), op_hint))
    operators, warnings = check(built)
    assert (operators["LOGISTIC"], warnings) == (2, [])
    assert lite_ops(convert(built, keep=["swish"]).data) == {"swish": 2}
    assert check(built, keep={"swish": "composite"})[0]["STABLEHLO_COMPOSITE"] == 2


@pytest.mark.parametrize("form", ["custom", "composite"])
def test_keyword_arguments_are_the_options(form):
    data = convert(build(lambda x: swish(x, **OPTIONS)), keep={"swish": form}).data
    assert kept_op(data) == (OPTIONS, [[2, 5, 4], [4]], [[2, 5, 4]])


def test_a_kept_op_has_its_aggregates_its_gaps_and_what_nothing_needs():
    def function(x):
        hint = tucano.OpHint("scan")
        total, sums = tf.zeros([5, 4]), []
        hint.add_input(tf.ones([7]), index_override=3)
        for row in tf.unstack(x):
            row = hint.add_input(row, tag="rows", aggregate="stack")
            total = hint.add_input(total, tag="total", aggregate="first") + row
            sums.append(total := hint.add_output(total, tag="sums", aggregate="stack"))
            hint.add_output(tf.reduce_max(total, 0), tag="peak", aggregate="last")
        return sums[0] * sums[1]

    built = build(function)
    expected = {}, [[2, 5, 4], [5, 4], [1], [7]], [[2, 5, 4], [4]]
    assert kept_op(convert(built, keep=["scan"]).data) == expected
    check(built, keep={"scan": "composite"})


def test_a_hint_within_a_hint():
    def function(x):
        outer = tucano.OpHint("block")
        return outer.add_output(tf.tanh(swish(outer.add_input(x))))

    built = build(function)
    assert lite_ops(convert(built, keep=["swish"]).data) == {"swish": 1, "TANH": 1}
    assert lite_ops(convert(built, keep=["swish", "block"]).data) == {"block": 1}
    both = dict.fromkeys(["swish", "block"], "composite")
    assert check(built, keep=both)[0]["STABLEHLO_COMPOSITE"] == 2


def test_a_hint_in_a_loop_with_an_open_batch():
    def function(x):
        return tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, swish(x) / 9), (0, x))[1]

    operators, _ = check(build(function, declared=(None, 5, 4)), keep={"swish": "composite"})
    assert operators["STABLEHLO_COMPOSITE"] == operators["WHILE"] == 1


def test_hints_in_a_function_that_is_called_twice(tmp_path):
    module = tf.Module()
    module.bias = tf.Variable([1.0, 2, 3, 4])

    @tf.function
    def layer(x):
        hint = tucano.OpHint("shift", by=2)
        return hint.add_output(tf.tanh(hint.add_input(x)) + module.bias)

    model = tf.function(lambda x: layer(layer(x))).get_concrete_function(tf.TensorSpec([1, 4]))
    x = np.ones([1, 4], np.float32)
    tf.saved_model.save(module, tmp_path, signatures=model)
    frozen = convert_variables_to_constants_v2(model).graph.as_graph_def().SerializeToString()
    for source in tmp_path, frozen:
        assert lite_ops(tucano.convert(source, to="tflite", keep=["shift"]).data) == {"shift": 2}
        data = tucano.convert(source, to="tflite", keep={"shift": "composite"}).data
        np.testing.assert_allclose(run_tflite(data, [x])[0], model(tf.constant(x)), rtol=1e-5)


def test_tensorflow_targets():
    built = build(lambda x: swish(x, beta=1.5))

    def exported(form):
        data = convert(built, to="graphdef", keep={"swish": form}).data
        return tf.compat.v1.GraphDef.FromString(data)

    (stub,) = (node for node in exported("custom").node if node.op == "swish")
    assert (stub.attr["beta"].f, stub.attr["_tflite_input_indices"].list.i) == (1.5, [0, 1])
    graph_def = exported("composite")
    with session(graph_def) as runner:
        np.testing.assert_allclose(runner.run("y:0", {"x:0": built.x}), built.y, rtol=1e-5)
    again = convert(Built(graph_def, built.x, built.y), keep=["swish"]).data
    assert kept_op(again)[0] == {"beta": 1.5}


def test_a_composite_in_a_tflite_can_be_kept_in_another_form():
    data = convert(build(lambda x: swish(x, **OPTIONS)), keep={"swish": "composite"}).data
    custom = tucano.convert(data, to="tflite", keep=["swish"]).data
    assert (lite_ops(custom), kept_op(custom)[0]) == ({"swish": 1}, OPTIONS)
    exported = tucano.convert(data, to="graphdef", keep={"swish": "composite"}).data
    assert kept_op(tucano.convert(exported, to="tflite", keep=["swish"]).data)[0] == OPTIONS
    with pytest.raises(tucano.UsageError, match=r"'swash'\nThese can be kept: 'swish'"):
        tucano.convert(data, to="tflite", keep=["swash"])


def test_a_name_that_matches_nothing():
    with pytest.raises(tucano.UsageError, match=r"'swash'\nThese can be kept: 'swish'"):
        convert(build(swish), keep=["swash"])
    with pytest.raises(tucano.UsageError, match="Leave `keep` out"):
        convert(build(tf.tanh), keep=["swish"])


def leaks_out(x):
    hint = tucano.OpHint("f")
    inner = tf.sigmoid(hint.add_input(x), "inner")
    return hint.add_output(inner * 2) + inner


def leaks_in(x):
    hint = tucano.OpHint("f")
    return hint.add_output(hint.add_input(x) + tf.exp(x, "outer"))


def feeds_itself(x):
    hint = tucano.OpHint("f")
    first = hint.add_output(hint.add_input(x) * 2, name="first")
    return hint.add_output(hint.add_input(tf.exp(first)) * 3)


@pytest.mark.parametrize(
    ("function", "tensor"),
    [(leaks_out, "'inner'"), (leaks_in, "'outer'"), (feeds_itself, "first'")],
)
def test_a_region_that_is_not_closed(function, tensor):
    built = build(function)
    for attempt in (
        lambda: convert(built),
        lambda: convert(built, keep=["f"]),
        lambda: tucano.convert_op_hints_to_stubs(graph_def=built.graph_def),
    ):
        with pytest.raises(tucano.InvalidModelError, match=f"'f' is not closed: .*{tensor}"):
            attempt()


def test_the_user_may_cut_through_a_region_that_is_not_kept():
    built = build(swish)
    assert convert(built, outputs=["y", "Sigmoid"]).warnings == []
    assert convert(built, inputs=["x", "Sigmoid"]).warnings == []
    with pytest.raises(tucano.UsageError, match="cuts through"):
        convert(built, inputs=["x", "Sigmoid"], keep=["swish"])


def test_a_dummy_region():
    def function(x):
        hint = tucano.OpHint("mine")
        hint.add_input(x)
        return x + hint.add_output(tf.zeros([4]))

    built = build(function)
    assert "'mine' ignores its inputs" in convert(built).warnings[0]
    kept = convert(built, keep=["mine"])
    assert (kept_op(kept.data), kept.warnings) == (({}, [[2, 5, 4]], [[4]]), [])


def test_a_kept_region_may_hold_what_cannot_be_converted():
    def function(x):
        hint = tucano.OpHint("spectrum")
        return hint.add_output(tf.linalg.svd(hint.add_input(x), compute_uv=False))

    assert lite_ops(convert(build(function), keep=["spectrum"]).data) == {"spectrum": 1}


def test_a_mark_that_its_aggregate_passes_over_is_named_as_such():
    def function(x):
        hint = tucano.OpHint("sum")
        first, second = (hint.add_input(v, tag="x", aggregate="last") for v in (x, x * x))
        return hint.add_output(first + second)

    with pytest.raises(tucano.InvalidModelError, match="its aggregate passes over"):
        convert(build(function))


def test_verify_says_that_a_custom_op_has_no_kernel():
    def function(x):
        hint = tucano.OpHint("twice")
        return hint.add_output(hint.add_input(x) * 2)

    data = convert(build(function), keep=["twice"]).data
    with pytest.raises(tucano.VerificationError, match="'NAME': 'composite'"):
        tucano.verify(data, data)


def test_a_composite_gives_one_tensor_as_two_results():
    def function(x):
        hint = tucano.OpHint("twice")
        first, second = hint.add_outputs(*[tf.tanh(hint.add_input(x))] * 2)
        return first * second + x

    assert check(build(function), keep={"twice": "composite"})[0]["STABLEHLO_COMPOSITE"] == 1
