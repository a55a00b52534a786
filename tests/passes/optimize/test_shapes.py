from tests.support.rules import check_optimized, dense
from tucano import ops

X = (2, 3, 4)


def test_flatten_with_an_open_batch_is_one_reshape():
    def flatten(b, x):
        return b.add(ops.Reshape(x, b.vector([b.dim(x, 0), 12])))

    assert check_optimized(flatten, X, open_axes=[0]) == {"RESHAPE": 1}


def test_ops_that_only_give_a_shape_go():
    def function(b, x):
        y = b.exp(b.tanh(x))
        return [b.shape_of(y), b.add(ops.ZerosLike(y))]

    assert check_optimized(function, X, open_axes=[0]) == {"SHAPE": 1, "ZEROS_LIKE": 1}


def test_sizes_are_cut_from_the_first_shape():
    def function(b, x):
        return [b.dim(x, 0), b.dim(b.transpose(dense(b, x), [1, 0, 2]), 0)]

    assert check_optimized(function, X, open_axes=[0, 1]) == {"SHAPE": 1, "STRIDED_SLICE": 2}


def test_a_size_that_no_earlier_tensor_has_is_still_read():
    counts = check_optimized(lambda b, x: b.shape_of(x[1:]), X, open_axes=[0])
    assert counts == {"STRIDED_SLICE": 1, "SHAPE": 1}
