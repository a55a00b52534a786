"""Large constants of one value."""

from tests.support import random_array, to_tflite
from tests.support.kernels import check_built


def test_large_splats_are_not_stored():
    x = random_array((300, 400))
    model = check_built(lambda b, x: [b.concat([x, b.full_like(x, 3)]), b.full_like(x, 0)], x)
    assert len(to_tflite(model)) < 2000
