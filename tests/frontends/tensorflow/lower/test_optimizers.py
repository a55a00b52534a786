import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tests.support import random_array
from tests.support.sources import check_session, imported, session, v1
from tucano.frontends.tensorflow.lower.registry import all_lowerings

OPS = sorted(op for op in all_lowerings() if "Apply" in op)
SETTINGS = {"lr_power": -0.4, "global_step": np.int64(3), "l1": 0.3, "epsilon": 0.01}
FEEDS = [
    {"grad": random_array((4, 2), seed=seed), "rows": np.int32(rows)}
    for seed, rows in enumerate([[3, 0, 3, 3], [1, 3, 2, 0], [2, 2, 1, 1]])
]


def _step(op, grad, rows, flipped):
    """The variables after the op. Each setting has another value, and each flag is `flipped`."""
    definition, arguments, variables = op_def_registry.get(op), {}, []
    for index, argument in enumerate(definition.input_arg):
        if argument.is_ref or argument.type == tf.resource:
            start = random_array((4, 2), seed=index, low=0.5, high=1) / (
                1 + 4 * (argument.name == "mg")
            )
            variables.append(v1.Variable(start, use_resource=not argument.is_ref))
            arguments[argument.name] = variables[-1] if argument.is_ref else variables[-1].handle
        else:
            given = {**SETTINGS, "grad": grad, "delta": grad, "indices": rows}
            arguments[argument.name] = given.get(argument.name, 0.07 * index)
    flags = {a.name: a.default_value.b != flipped for a in definition.attr if a.type == "bool"}
    with tf.control_dependencies([getattr(tf.raw_ops, op)(**arguments, **flags)]):
        return tf.stack([variable.read_value() for variable in variables]).op.name


def _check(ops, flipped=False, distinct=False):
    with session() as opened:
        grad = v1.placeholder(tf.float32, [4, 2], "grad")
        rows = v1.placeholder(tf.int32, [4], "rows")
        outputs = [tf.identity(rows).op.name]
        if distinct:
            rows, places = tf.unique(rows)
            grad = tf.math.unsorted_segment_sum(grad, places, tf.size(rows))
        outputs += [_step(op, grad, rows, flipped) for op in ops]
        opened.run(v1.global_variables_initializer())
        model = imported(opened, outputs=outputs)
        check_session(opened, model, *FEEDS)
    return {op.name for op in model.ops()}


@pytest.mark.parametrize("flipped", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_dense_steps(flipped):
    _check([op for op in OPS if op.startswith("ResourceApply")], flipped)


@pytest.mark.thorough
def test_sparse_steps_of_distinct_rows_need_no_loop():
    assert "WHILE" not in _check([op for op in OPS if "ResourceSparse" in op], distinct=True)


def test_a_row_that_is_named_again_takes_another_step():
    _check(["ResourceSparseApplyKerasMomentum", "SparseApplyAdagrad", "ApplyAdam"], flipped=True)


@pytest.mark.thorough
def test_every_other_form():
    _check([op for op in OPS if not op.startswith("ResourceApply")], flipped=True)
