"""The table of samples, and what they share."""

from tests.support.draws import Draw
from tucano import ops
from tucano.ir import BUILTIN_OPS, CUSTOM_OPS, DType
from tucano.ops import Activation
from tucano.targets.kernels import kernel_for

SAMPLES = {}
CLAMPS = [Activation.NONE, Activation.RELU, Activation.RELU_N1_TO_1, Activation.RELU6]
INDEX_TYPES = [DType.INT32, DType.INT64]
_CONCRETE = [*BUILTIN_OPS.values(), *CUSTOM_OPS.values()]
_CONCRETE += [ops.Erf, ops.Erfc, ops.Softplus, ops.Complex]


def draw(kind, dtype, seed=0, **options):
    """A `Draw` with its `model`, `op` and `arrays`."""
    d = Draw(dtype, seed, **options)
    d.build(SAMPLES[kind], kind)
    return d


def usual_dtype(kind):
    usual = DType.FLOAT32, DType.INT32, DType.BOOL, DType.COMPLEX64
    return next(dtype for dtype in usual if not kernel_for(kind) or dtype in kernel_for(kind).plain)


def sample(*kinds):
    """Register a function for these classes and their subclasses. Later ones win."""

    def register(function):
        SAMPLES.update({kind: function for kind in _CONCRETE if issubclass(kind, kinds)})

    return register


def fused_activation(d):
    if d.dtype is DType.UINT32 or d.dtype.is_complex:
        return Activation.NONE
    return d.pick(CLAMPS)
