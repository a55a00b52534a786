import numpy as np
import pytest

from tests.support import build_model, op_counts
from tests.support.op_samples import SAMPLES, draw
from tucano import ops
from tucano.errors import TucanoError
from tucano.ir import DType, constant
from tucano.ir.folding import fold

KINDS = DType.BOOL, DType.INT32, DType.FLOAT32, DType.COMPLEX64, DType.STRING


def test_a_type_error_in_evaluate_is_not_swallowed():
    class Broken(ops.Unary):
        def evaluate(self, x):
            return len(None)

    with pytest.raises(TypeError, match="NoneType"):
        build_model(lambda b: b.add(Broken(b.constant(1.0))))


@pytest.mark.parametrize(
    "build",
    [
        lambda b: b.gather(b.constant([1.0, 2.0]), 5),
        lambda b: b.gather(b.constant([1.0, 2.0]), b.constant(1.0)),
        lambda b: b.constant(1) // 0,
        lambda b: b.pow(b.constant(2), -1),
        lambda b: -b.constant(True),
    ],
)
def test_what_the_data_makes_impossible_stays_an_op(build):
    assert op_counts(build_model(build)).total() == 1


def test_a_clamped_size_is_not_followed():
    def build(b, x):
        return b.add(ops.Sub(b.shape_of(x), b.constant([2]), ops.Activation.RELU))

    assert build_model(build, np.zeros(3), open_axes=[0]).main.outputs[0].partial is None


def test_no_op_fails_to_fold_for_the_type_of_its_operands():
    folded = 0
    for kind in SAMPLES:
        for dtype in KINDS:
            try:
                d = draw(kind, dtype)
            except (TucanoError, TypeError, ValueError):
                continue  # the sample cannot be built in this type
            given = dict(zip(d.model.main.inputs, map(constant, d.arrays), strict=True))
            op = d.op.copy([given.get(value, value) for value in d.op.inputs])
            if isinstance(op, ops.Activated):
                op.activation = ops.Activation.NONE
            folded += fold(op, [value.type for value in d.op.outputs]) is not None
    assert folded > 2 * len(SAMPLES)
