import numpy as np
import pytest

from tests.support import assert_close, build_model, evaluate, op_counts, random_array
from tucano.errors import InvalidModelError
from tucano.ir import DerivedTensor, DType, MappedTensor, SplatTensor, Symbol
from tucano.ir.printer import format_model

X = random_array((2, 3, 4))


def test_shape_arithmetic_folds_with_an_open_batch():
    model = build_model(lambda b, x: b.reshape(x, [b.dim(x, 0), -1]), X, open_axes=[0])
    model.main.remove_dead_ops()
    assert format_model(model).splitlines()[1] == "  %1: float32[?,12] = RESHAPE(%0, [-1, 12])"
    assert model.main.outputs[0].shape[0] == model.main.inputs[0].shape[0]


def test_large_constants_fold_lazily():
    weights = random_array((300, 200))
    (result,) = build_model(lambda b: b.transpose(b.constant(weights), [1, 0]) * 2).main.outputs
    assert isinstance(result.constant, DerivedTensor)
    np.testing.assert_array_equal(result.array, weights.T * 2)


def test_folding_has_a_budget():
    def function(b):
        return b.tile(b.constant(X), [100, 100, 1]), b.fill([1 << 16, 1 << 16], 3) + 1

    model = build_model(function)
    assert op_counts(model) == {"TILE": 1}
    assert isinstance(model.main.outputs[1].constant, SplatTensor)
    assert model.main.outputs[1].uniform == 4


def test_an_op_that_fails_is_left_to_the_runtime():
    assert op_counts(build_model(lambda b: b.constant([1, 2]) // 0)) == {"FLOOR_DIV": 1}


def test_a_mapped_tensor_streams_from_any_offset(tmp_path):
    data = random_array((1500, 1000))
    (tmp_path / "data").write_bytes(b"abc" + data.tobytes())
    tensor = MappedTensor(DType.FLOAT32, data.shape, tmp_path / "data", 3)
    chunks = list(tensor.chunks())
    assert len(chunks) == 2
    np.testing.assert_array_equal(np.concatenate(chunks), data.ravel())
    transposed = DerivedTensor(DType.FLOAT32, (1000, 1500), np.transpose, [tensor])
    np.testing.assert_array_equal(np.concatenate(list(transposed.chunks())), data.T.ravel())


@pytest.mark.parametrize(
    "key", [1, (-1, slice(None, None, -2)), (..., None, slice(1, 3)), (None, 0, ..., 2)]
)
def test_indexing_is_numpys(key):
    assert_close(evaluate(build_model(lambda b, x: x[key], X, open_axes=[1]), [X]), [X[key]])


def test_a_loop_widens_only_the_sizes_that_change():
    def function(b, x):
        return b.while_loop(
            lambda i, _: i < 2, lambda i, y: [i + 1, b.concat([y, x], 1)], [b.constant(0), x]
        )[1]

    model = build_model(function, X, open_axes=[0])
    batch, length, width = model.main.outputs[0].shape
    assert (batch, type(length), width) == (model.main.inputs[0].shape[0], Symbol, 4)
    assert_close(evaluate(model, [X]), [np.tile(X, (1, 3, 1))])


def test_nested_branches_capture_outer_values():
    def function(b, x, y):
        def inner():
            return b.cond(b.sum(y) > 0, lambda: [x + y], lambda: [x - y])

        return b.cond(b.sum(x) > 0, inner, lambda: [y])

    ones = np.ones(2, np.float32)
    model = build_model(function, ones, ones)
    for x, y, result in [(3, 1, 4), (3, -1, 4), (-3, 7, 7)]:
        assert_close(evaluate(model, [x * ones, y * ones]), [result * ones])


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(InvalidModelError, match=r"cannot be reshaped to \[5, -1\]"):
        build_model(lambda b, x: b.reshape(x, [5, -1]), X)
