"""A target of one file gets the decompositions for whatever it objects to."""

import pytest

import tucano
from tests.support import assert_close, build_model, lite_ops, run_tflite, to_tflite
from tests.support.decomposed_samples import FOREIGN_OPS, INTEGERS, X, region, weights
from tests.targets.toy_target import Toy
from tucano import ops
from tucano.errors import UnsupportedError


def converted(function, *inputs):
    """The ops that the toy gets, once its results are held to the original's."""
    source = to_tflite(build_model(function, *inputs))
    data = tucano.convert(source, target_runtime=Toy.option).data
    assert_close(run_tflite(data, inputs), run_tflite(source, inputs))
    return lite_ops(data)


def test_what_it_lacks_is_decomposed_through_other_ops_that_it_lacks():
    left = converted(lambda b, x: b.add(ops.HardSwish(b.add(ops.Gelu(x)))), X)
    assert not left.keys() & {"GELU", "HARD_SWISH"}
    assert converted(lambda b, x: b.add(ops.StableHloAdd(x, x * 3)), X).keys() <= {"ADD", "MUL"}
    function, inputs = FOREIGN_OPS["rnn"]
    assert "WHILE" in converted(function, *inputs)


def test_a_form_that_it_objects_to_is_made_plainer_and_any_other_stays():
    def function(b, x):
        return [b.concat([x, b.exp(x), b.sin(x)]), b.add(ops.Softmax(x, 2.0))]

    assert converted(function, X) == {
        "CONCATENATION": 2,
        "EXP": 1,
        "SIN": 1,
        "SOFTMAX": 1,
        "MUL": 1,
    }
    assert converted(lambda b, x: b.add(ops.Softmax(x)), X) == {"SOFTMAX": 1}


def test_of_two_decompositions_it_gets_the_one_that_it_can_run():
    left = converted(lambda b, x: b.add(ops.Prelu(x, weights(b, 3))), X)
    assert left == {"GREATER_EQUAL": 1, "MUL": 1, "SELECT_V2": 1}


def test_two_ops_that_decompose_into_each_other_lead_on_to_a_third():
    left = converted(lambda b, x: b.add(ops.Select(x > 0, x, x * x)), INTEGERS)
    assert not left.keys() & {"SELECT", "SELECT_V2"}


def test_two_ops_that_decompose_only_into_each_other_are_refused():
    with pytest.raises(UnsupportedError, match=r"toy cannot run .*\n  REDUCE_ALL has no kernel"):
        converted(lambda b, x: b.all(x > 0, [0]), X)


def test_the_op_of_a_region_is_not_decomposed_under_its_owner():
    def function(b, x):
        body = region(b, ops.StableHloAdd)
        return b.add(ops.StableHloReduceWindow(x, b.constant(0.0), body, (2, 2, 1)))

    source = to_tflite(build_model(function, X))
    with pytest.raises(UnsupportedError, match="STABLEHLO_ADD has no kernel"):
        tucano.convert(source, target_runtime=Toy.option)


def test_an_activation_that_the_optimizer_fuses_is_taken_out_again():
    left = converted(lambda b, x: b.relu(b.matmul(x, weights(b, 3, 4))), X[0])
    assert left == {"FULLY_CONNECTED": 1, "RELU": 1}
