"""Seeded uses of every op class, as a default conversion leaves them, on the accelerator."""

import pytest

from tests.support.compiled import BUFFER_DTYPES, check_compiled, needs_gpu
from tests.support.kernels import SEEDS, run_kernels
from tests.support.lite import to_tflite
from tests.support.op_samples import SAMPLES, draw
from tests.support.stages import prepare_tflite
from tucano import ops
from tucano.ir import DType
from tucano.targets.kernels import kernel_for

# CompiledModel refuses variable tensors, and the accelerator a tensor that is sized while running.
_NEVER_LOADED = ops.Cell, ops.SegmentSum


@needs_gpu
@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.INT32], ids=str)
@pytest.mark.parametrize(
    "kind",
    [kind for kind in SAMPLES if kernel_for(kind) and not issubclass(kind, _NEVER_LOADED)],
    ids=lambda kind: kind.__name__,
)
def test_op(kind, dtype):
    for seed in SEEDS if dtype in kernel_for(kind).plain else ():
        d = draw(kind, dtype, seed)
        prepare_tflite(d.model, optimize=False)
        outputs = d.model.main.outputs
        if all(y.type.static_shape and str(y.dtype) in BUFFER_DTYPES for y in outputs):
            expected, _ = run_kernels(d.model, d.arrays)
            if all(array.size for array in expected):
                check_compiled(to_tflite(d.model), [d.arrays], [expected], gpu=True)
