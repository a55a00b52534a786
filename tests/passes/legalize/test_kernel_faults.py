"""Where kernels fail or differ from TensorFlow."""

import numpy as np
import pytest

from tests.support import assert_close, build_model, op_counts, random_array, to_tflite
from tests.support.kernels import check_built, check_legalized
from tests.support.lite import interpreter, invoke
from tests.support.op_samples import draw
from tests.support.stages import legalize_fully
from tucano import ops
from tucano.ir import DType, Symbol, TensorType

X, Y = np.float32([1, 2]), np.float32([3, 4])
WORDS = np.array([b"a", b"toucan"], object)


def _thrice(b, body, *initial):
    results = b.while_loop(
        lambda i, *_: i < 3, lambda i, *xs: [i + 1, *body(*xs)], [b.constant(0), *initial]
    )
    return results[1:]


@pytest.mark.parametrize("open_axes", [(), (0,)])
@pytest.mark.parametrize(
    "body",
    [
        lambda b, p, q: [q, p],
        lambda b, p, q: [p + q, p],
        lambda b, p, q: [p, p],
        lambda b, p, q: [p + q] * 2,
        lambda b, p, q: [b.constant(X), p + q],
        lambda b, p, q: [b.concat([p, q]), p],
    ],
)
def test_loop_results_that_are_not_new(body, open_axes):
    check_built(
        lambda b, x, y: _thrice(b, lambda p, q: body(b, p, q), x, y), X, Y, open_axes=open_axes
    )


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("open_axes", [(), (0,)])
def test_loop_variables_that_start_or_end_empty(rows, open_axes):
    def build(b, x):
        grown = _thrice(b, lambda p: [b.concat([p, b.constant(X[None])])], x)
        return [*grown, *_thrice(b, lambda p: [p[1:]], x)]

    check_built(build, random_array((rows, 2)), open_axes=open_axes)


def test_loop_condition_of_higher_rank():
    check_built(lambda b, x: b.while_loop(lambda i: i < 2, lambda i: [i + 1], [x]), np.int32([[0]]))


@pytest.mark.parametrize("condition", [False, True])
def test_branch_results_that_are_not_new(condition):
    def build(b, condition, x, y, words):
        return b.cond(
            condition,
            lambda: [*[x + y] * 2, x, x, b.constant(X), b.constant(WORDS[::-1])],
            lambda: [y, x, *[x * y] * 2, y, words],
        )

    check_built(build, np.array(condition), X, Y, WORDS)


def test_strings_pass_through_a_loop():
    def build(b, p, q):
        return _thrice(b, lambda p: [p], p) + _thrice(b, lambda p, q: [p, q[::-1]], p, q)

    check_built(build, WORDS, WORDS)


def test_strings_that_are_looked_up_can_be_joined():
    def build(b, ids):
        labels = b.gather(b.constant(WORDS), ids)
        chosen = b.select(ids > 0, labels, b.constant(b"none", DType.STRING))
        return b.pad(b.concat([chosen, labels]), [(1, 2)])

    check_built(build, np.int64([1, 0, 1]))


def test_floor_division_of_floats():
    x, y = np.float32([21, 1, 0, -3]), np.float32([0.1, 0.1, 0, 2])
    check_built(lambda b, x, y: [x // y, x // 0.1, x // 4], x, y, tolerance=0)


def test_rsqrt_of_zero():
    model = check_built(lambda b, x: [b.rsqrt(x), b.rsqrt(x + 1e-3)], np.float32([0, 4]))
    assert op_counts(model)["RSQRT"] == 1


def test_nan_passes_a_constant_bound():
    check_built(lambda b, x: b.clip(x, -2, 3), np.float32([np.nan, 5, 1]))


def test_slice_that_ends_at_zero():
    x = random_array((3, 4))
    check_built(lambda b, x: [x[:, :0], x[1:, 1:0], x[:0], x[5:], x[2:1]], x, open_axes=[0, 1])


def test_shrunk_axis_with_a_negative_stride():
    def build(b, x):
        return b.add(ops.StridedSlice(x, *map(b.vector, ([1], [0], [-1])), shrink_axis_mask=1))

    check_built(build, random_array((3, 4)))


def test_top_indices_in_int64():
    check_built(
        lambda b, x: b.add_all(ops.TopK(x, b.constant(2), DType.INT64)), random_array((3, 4))
    )


def test_extremes_of_nothing_along_computed_axes():
    x, axes = random_array((2, 0, 2)), np.int32([1, -1])
    check_built(lambda b, x, axes: [b.max(x, axes), b.min(x, axes, True)], x, axes)


def test_unpacking_no_rows():
    check_built(lambda b, x: b.unstack(x, 1), random_array((0, 4)), open_axes=[0])


@pytest.mark.parametrize("shape", [(0, 3, 2), (2, 0, 2), (2, 3, 0), (2, 3, 2)])
def test_reversing_what_may_be_empty(shape):
    for open_axes in [shape.index(min(shape))], [0, 1, 2]:
        x = random_array(shape)
        check_built(lambda b, x: [b.reverse(x, i) for i in range(3)], x, open_axes=open_axes)


def test_convolution_with_unknown_filters():
    x, weights = random_array((1, 4, 4, 2)), random_array((3, 2, 2, 2))
    check_built(lambda b, x, w: b.add(ops.Conv2D(x, w)), x, weights, open_axes=[0])


def test_merged_directions_in_batch_major_order():
    for seed in range(8):
        d = draw(ops.BidirectionalSequenceLstm, DType.FLOAT32, seed)
        check_legalized(d.model, d.arrays)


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


def test_large_splats_are_not_stored():
    x = random_array((300, 400))
    model = check_built(lambda b, x: [b.concat([x, b.full_like(x, 3)]), b.full_like(x, 0)], x)
    assert len(to_tflite(model)) < 2000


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


@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (2, 3)])
def test_a_selection_of_unknown_rank_has_its_operands_shape(shape):
    types = [TensorType(DType.FLOAT32, None)]
    model = build_model(lambda b, x: b.select(x > 1, x * 2, 0), *types)
    legalize_fully(model)
    lite, x = interpreter(to_tflite(model)), random_array(shape, low=2)
    lite.resize_tensor_input(0, shape)
    assert_close(invoke(lite, [x]), [x * 2])
