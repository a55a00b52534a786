import numpy as np
import pytest

from tests.support import build_model, evaluate
from tucano.errors import UnsupportedError
from tucano.ir import DType, Value
from tucano.lib.elementary import asin, log1p
from tucano.lib.linear_algebra import lu


def test_a_formula_gives_the_same_form_for_any_width():
    def formulas(b, x):
        y = asin(b, x)
        assert isinstance(y, Value)
        return [y, *lu(b, x)]

    model = build_model(formulas, np.eye(2, dtype=np.float16))
    assert [y.dtype for y in model.main.outputs] == [DType.FLOAT16, DType.FLOAT16, DType.INT32]


def test_narrowing_is_noted_once_and_done_each_time():
    x = np.float64([0.1, 0.7])
    model = build_model(lambda b, x: [log1p(b, x), log1p(b, x)], x)
    first, second = evaluate(model, [x])
    assert len(model.notes) == 1
    assert first.tolist() == second.tolist() == second.astype(np.float32).tolist()


def test_integers_are_refused():
    with pytest.raises(UnsupportedError, match="floats only"):
        build_model(log1p, np.int32([1]))
