import numpy as np
import pytest

from tests.support import build_model, evaluate
from tucano.lib.sorting import top_k


@pytest.mark.parametrize("dtype", ["f4", "u1", "i1"])
@pytest.mark.parametrize(
    ("greatest", "values", "places"), [(True, [9, 5], [2, 0]), (False, [0, 5], [1, 0])]
)
def test_top_k_along_the_first_axis(dtype, greatest, values, places):
    x = np.array([[5], [0], [9]], dtype)
    found, at = evaluate(build_model(lambda b, x: top_k(b, x, 2, 0, greatest=greatest), x), [x])
    assert found.dtype == x.dtype
    assert (found[:, 0].tolist(), at[:, 0].tolist()) == (values, places)
