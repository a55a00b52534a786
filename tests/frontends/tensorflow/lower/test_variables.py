import numpy as np
import pytest
import tensorflow as tf

from tests.support import op_counts, random_array
from tests.support.sources import check_saved_model, check_session, imported, save, session, v1
from tucano.errors import InvalidModelError

SPEC = tf.TensorSpec([2], name="x")
STEPS = [{"x": random_array((2,), seed=seed)} for seed in range(3)]


def test_signatures_share_what_is_written_and_freeze_the_rest(tmp_path):
    total, scale = tf.Variable([1.0, 2.0], name="v"), tf.Variable([3.0, 4.0], name="v")

    def add(x):
        before = total * scale
        total.assign_add(x)
        return {"before": before, "after": total * scale}

    functions = {"a_peek": (lambda x: total * x, SPEC), "add": (add, SPEC)}
    path = save(tmp_path, functions, total=total, scale=scale)
    calls = [(key, step) for step in STEPS for key in functions]
    counts = op_counts(check_saved_model(path, *calls))
    assert counts["CALL_ONCE"] == 2 and counts["ASSIGN_VARIABLE"] == 2
    assert op_counts(imported(path, signatures=["a_peek"])) == {"MUL": 1}


def test_a_write_that_a_frozen_value_would_hide(tmp_path):
    calls, late = tf.Variable(0), tf.Variable([0.0, 0.0])

    def step(x):
        seen = late + 0
        tf.cond(calls > 0, lambda: late.assign_add(x) + 0, lambda: x)
        calls.assign_add(1)
        return seen

    path = save(tmp_path, {"f": (step, SPEC)}, calls=calls, late=late)
    check_saved_model(path, *[("f", step) for step in STEPS * 2])


def test_a_variable_written_in_a_loop(tmp_path):
    total = tf.Variable([1.0, 1.0])

    def step(x):
        def body(i):
            total.assign(total * 0.5 + x)
            return (i + 1,)

        tf.while_loop(lambda i: i < 3, body, [0])
        return total + 0

    check_saved_model(save(tmp_path, {"f": (step, SPEC)}, total=total), *[("f", s) for s in STEPS])


def test_a_variable_that_grows(tmp_path):
    history = tf.Variable([9.0], shape=[None])

    def step(x):
        history.assign(tf.concat([history, x], 0))
        return {"size": tf.size(history), "sum": tf.reduce_sum(history)}

    path = save(tmp_path, {"f": (step, SPEC)}, history=history)
    check_saved_model(path, *[("f", step) for step in STEPS])


@pytest.mark.parametrize("use_resource", [False, True])
def test_v1_state_follows_the_control_edges(use_resource):
    with session() as opened:
        x = v1.placeholder(tf.float32, [2], "x")
        state = v1.Variable([1.0, 2.0], name="state", use_resource=use_resource)
        before = tf.multiply(state, 2, "before")
        with tf.control_dependencies([before]):
            update = v1.assign(state, state * 0.5 + x)
        with tf.control_dependencies([update]):
            tf.add(v1.assign_sub(state, x * x), 1, "after")
        opened.run(state.initializer)
        check_session(opened, imported(opened, outputs=["after", "before"]), *STEPS)


@pytest.mark.parametrize("use_resource", [False, True])
def test_scatters_and_gathers(use_resource):
    with session() as opened:
        rows = v1.placeholder(tf.int32, [3], "rows")
        updates = v1.placeholder(tf.float32, [3, 2], "updates")
        start, outputs = random_array((5, 2)), []

        def record(change, *operands, start=start):
            variable = v1.Variable(start, use_resource=use_resource)
            outputs.append((change(variable, *operands) + 0).op.name)

        def gather_after_writing(variable, gather, indices):
            with tf.control_dependencies([v1.assign_add(variable, start)]):
                return gather(variable, indices)

        for kind in ("update", "add", "sub", "mul", "div"):
            record(getattr(v1, f"scatter_{kind}"), rows, updates)
        record(v1.scatter_update, rows, 7.0)
        record(v1.scatter_min, rows, updates, start=np.where(start > 0, np.inf, start))
        record(v1.scatter_max, rows, updates, start=np.where(start > 0, -np.inf, start))
        record(v1.scatter_nd_add, rows[:, None], updates)
        record(v1.scatter_nd_update, [[4], [0], [1]], updates)
        record(lambda v: v[1:4].assign(updates))
        record(gather_after_writing, tf.gather, rows)
        record(gather_after_writing, tf.gather_nd, rows[:, None])
        opened.run(v1.global_variables_initializer())
        feeds = [
            {"rows": np.int32(indices), "updates": random_array((3, 2), seed=seed, low=1)}
            for seed, indices in enumerate([[3, 0, 3], [1, 3, 2]])
        ]
        check_session(opened, imported(opened, outputs=outputs), *feeds)


def test_an_initializer_is_not_taken_for_a_trained_weight():
    with session() as opened:
        weights = v1.get_variable("w", initializer=[0.0, 0.0])
        tf.add(v1.placeholder(tf.float32, [2]), weights, "y")
    with pytest.raises(InvalidModelError, match="the variable 'w' has no value"):
        imported(opened)


def test_a_checkpoint_of_another_shape(tmp_path):
    for size, name in (2, "a"), (3, "b"):
        with session() as opened:
            tf.negative(v1.get_variable("w", [size]), "y")
            opened.run(v1.global_variables_initializer())
            v1.train.Saver().save(opened, str(tmp_path / name))
    (tmp_path / "a.meta").replace(tmp_path / "b.meta")
    with pytest.raises(InvalidModelError, match=r"is float32\[2\], but was saved as float32\[3\]"):
        imported(tmp_path / "b.meta", outputs=["y"])
