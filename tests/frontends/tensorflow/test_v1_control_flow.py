"""Switch and Merge as people and old libraries wired them. tf.cond is tested with its lowering."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support import random_array
from tests.support.control_flow import check_calls
from tucano.errors import UnsupportedError
from tucano.formats.tensorflow.graph import Body, Node
from tucano.frontends.tensorflow.v1_control_flow import structure_control_flow

X = random_array((2, 3))
BOTH = (X, np.bool_(True)), (X, np.bool_(False))


def switch(x, flag):
    return tf.raw_ops.Switch(data=x, pred=flag)


def merge(*xs):
    return tf.raw_ops.Merge(inputs=xs)


def test_merges_in_a_row_with_one_flag():
    def model(x, flag):
        no, yes = switch(x, flag)
        y, index = merge(yes, no * 2)
        no, yes = switch(y + 1, flag)
        return merge(no, tf.sin(yes))[0], index

    assert check_calls(model, *BOTH, version=1)["IF"] == 2


def test_shared_work_runs_once():
    def model(x, flag):
        no, yes = switch(x, flag)
        shared = tf.sin(yes)
        return merge(shared + 1, no)[0], merge(no * 2, shared * 3)[0]

    counts = check_calls(model, *BOTH, version=1)
    assert (counts["IF"], counts["SIN"]) == (1, 1)


def test_conditionals_in_a_row_that_share_work():
    def model(x, flag):
        no, yes = switch(x, flag)
        shared = tf.sin(yes)
        no, yes = switch(merge(shared + 1, no)[0] * 3, flag)
        return merge(no * 2, shared * yes)[0]

    assert check_calls(model, *BOTH, version=1)["IF"] == 2


def test_a_shared_random_number_is_not_drawn_twice():
    def model(x, flag):
        y = tf.cond(flag, lambda: x * tf.random.uniform([3]), lambda: x)
        return tf.gradients(y * y, x)

    with pytest.raises(UnsupportedError, match="share this stateful node"):
        check_calls(model, *BOTH, version=1)


def test_branch_without_its_other_half():
    def model(x, flag):
        no = switch(x, flag)[0]
        return no + 1, *merge(no * 2)

    assert "IF" not in check_calls(model, BOTH[1], version=1)


def test_merge_that_would_race_is_refused():
    nodes = {"race": Node("race", "Merge", [("a", 0), ("b", 0)])}
    with pytest.raises(UnsupportedError, match="not the branches of one condition"):
        structure_control_flow(Body("main", nodes, [("a", 0), ("b", 0)], [("race", 0)]))
