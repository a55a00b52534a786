"""The accelerator's checks as knowledge. The tests of their cures hold them to the real one."""

import pytest

from tests.support.models import build_model
from tests.support.op_samples import SAMPLES, draw, usual_dtype
from tucano import ops
from tucano.ir import DType, TensorType
from tucano.targets.gpu import GPU


def _angle(*shape):
    (op,) = build_model(lambda b, x: b.atan2(x, x), TensorType(DType.FLOAT32, shape)).ops()
    return op


def test_it_does_not_miscompute_what_it_leaves():
    taken, left = _angle(2, 3), _angle(1, 1, 1, 2, 3)
    assert GPU.refusal(taken) is None
    assert GPU.objection(taken) == GPU.miscomputation(taken) is not None
    assert GPU.objection(left) == GPU.refusal(left) == "a rank is above 4"
    assert GPU.miscomputation(left) is None


@pytest.mark.parametrize("kind", SAMPLES, ids=lambda kind: kind.__name__)
def test_an_op_of_unknown_rank_is_refused(kind):
    for seed in range(4):
        d = draw(kind, usual_dtype(kind), seed, computed=seed % 2 == 1)
        for x in (*d.model.main.inputs, *d.op.outputs):
            x.type = x.type.with_shape(None)
        assert GPU.refusal(d.op)
        assert GPU.miscomputation(d.op) is None


@pytest.mark.parametrize(
    "kind",
    [kind for kind in SAMPLES if issubclass(kind, ops.Mover | ops.Binary | ops.Reduction)],
    ids=lambda kind: kind.__name__,
)
def test_an_op_of_high_rank_is_not_miscomputed(kind):
    for seed in range(4):
        op = draw(kind, usual_dtype(kind), seed, rank=6).op
        if max(x.rank for x in (*op.operands, *op.outputs)) > 4:
            assert GPU.miscomputation(op) is None
