import numpy as np
import pytest

from tests.support import build_model
from tucano import ops
from tucano.errors import InvalidModelError


@pytest.mark.parametrize(
    "make",
    [
        lambda b, x: ops.Split(b.vector([]), x, 2),
        lambda b, x: ops.ArgMax(x, b.vector([])),
        lambda b, x: ops.ExpandDims(x, b.vector([0, 1])),
        lambda b, x: ops.GatherNd(x, b.constant(0)),
        lambda b, x: ops.Range(b.vector([0, 1]), b.constant(4), b.constant(1)),
    ],
)
def test_operands_of_the_wrong_shape_are_reported(make):
    with pytest.raises(InvalidModelError):
        build_model(lambda b, x: b.add_all(make(b, x)), np.zeros((2, 2), np.float32))
