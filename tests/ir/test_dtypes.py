import ml_dtypes
import pytest

from tucano.ir import DType


@pytest.mark.parametrize("dtype", [DType.BFLOAT16, DType.FLOAT16, DType.FLOAT32, DType.FLOAT64])
def test_the_limits_of_floats(dtype):
    info, nearest = ml_dtypes.finfo(dtype.numpy), dtype.numpy.type
    assert dtype.fraction_bits == info.nmant
    assert dtype.largest == float(info.max)
    assert int(nearest(dtype.exact_integers - 1)) == dtype.exact_integers - 1
    assert int(nearest(dtype.exact_integers + 1)) != dtype.exact_integers + 1
