"""Ranks that are too high for a kernel, or unknown."""

import numpy as np

from tests.support import build_model, random_array
from tests.support.kernels import check_built, check_legalized
from tests.support.stages import legalize_fully
from tucano import ops
from tucano.ir import DType, Symbol, TensorType


def test_axes_are_merged_for_older_runtimes():
    def build(b, x, y):
        padded = b.pad(x, [(0, 0)] * 5 + [(1, 1)])
        return x * y, b.transpose(x, [0, 1, 2, 3, 5, 4]), padded, x[:, :, 1:]

    model = check_built(
        build, random_array((2, 3, 2, 2, 4, 5)), random_array((4, 5)), open_axes=[0]
    )
    worked = [op for op in model.ops() if op.name in ("MUL", "TRANSPOSE", "PAD", "STRIDED_SLICE")]
    assert len(worked) >= 4
    assert max(op.data.rank for op in worked) <= 4
    assert not legalize_fully(model)


def test_input_takes_the_rank_that_its_user_demands():
    model = build_model(lambda b, x: b.add(ops.MaxPool2D(x, 2, 2)), TensorType(DType.FLOAT32, None))
    check_legalized(model, [random_array((2, 3, 4, 2))])


def test_input_of_unknown_rank_is_warned_of():
    model = build_model(lambda b, x: b.relu(x), TensorType(DType.FLOAT32, None))
    legalize_fully(model)
    assert [note.kind for note in model.notes] == ["warning"]


def test_ranks_that_only_the_run_knows():
    def build(b, x, sizes):
        hidden = b.reshape(x, sizes)
        z = b.add(ops.Complex(hidden, x[0]))
        high = b.reshape(x, [1, 1, 1, 2, 2]) * hidden
        return b.atan2(hidden, b.sum(hidden, 0)), b.reverse(hidden, 0, -1), z * z, high

    model = build_model(build, random_array((2, 2)), TensorType(DType.INT32, (Symbol(),)))
    check_legalized(model, [random_array((2, 2)), np.int32([2, 1, 2])])
