import numpy as np
import pytest

from tucano import ops
from tucano.ir import constant

X = constant([1.0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ops.Add(X, 1.0), "'y' of Add must be a Value, not float"),
        (lambda: ops.Add(X), "'y' of Add must be a Value, not NoneType"),
        (lambda: ops.Gather.create([X, np.int32([0])], {}), "'indices' of Gather .* ndarray"),
        (lambda: ops.Gather.create([X], {}), "'indices' of Gather"),
        (lambda: ops.FullyConnected(X, X, 0.0), "'bias' of FullyConnected"),
        (lambda: ops.Concatenation([X, X, None]), "'xs' of Concatenation"),
        (lambda: ops.Neg(X).replaced(x="x"), "'x' of Neg"),
        (lambda: ops.Neg(X, X), "Neg has only the fields"),
        (lambda: ops.Neg(X, axis=0), "Neg has no field 'axis'"),
    ],
)
def test_wrong_operands_are_rejected(make, message):
    with pytest.raises(TypeError, match=message):
        make()


def test_optional_operands_may_be_absent():
    assert ops.FullyConnected(X, X).inputs == [X, X, None]
    assert ops.CustomOp([None, X], (), "mine").operands == [X]


def test_index_operands_are_those_declared():
    assert ops.Gather.index_positions == (1,)
    assert ops.SparseToDense.index_positions == (0, 1)
    assert ops.Range.index_positions == ()


def test_the_activation_of_a_cell_is_no_fused_one():
    relu = ops.Activation.RELU
    assert ops.fused_activation(ops.Add(X, X, relu)) is relu
    assert ops.fused_activation(ops.Rnn(X, X, X, X, X, relu)) is ops.Activation.NONE
