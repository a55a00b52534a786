"""XNNPACK, the delegate that LiteRT applies by default. It leaves what it refuses."""

from __future__ import annotations

import math

from tucano import ops
from tucano.ir import DType, Graph, Op
from tucano.rewrite.bounds import has_epsilon
from tucano.rewrite.exactness import is_power_of_two
from tucano.targets.target import deviates, miscomputes
from tucano.targets.xnnpack.refusals import HIGHEST_RANK, Refusals, is_above_highest_rank

# The most steps of the bias of a dense layer with 4-bit weights that leave room for its sum.
INT4_BIAS_ROOM = 2.0**26


def zero_ends(op: ops.StridedSlice) -> list[int]:
    """The entries that stop at 0 with a stride of 1, and so select nothing."""
    if op.offset:
        return []
    unused = op.end_mask | op.ellipsis_mask | op.new_axis_mask | op.shrink_axis_mask
    entries = enumerate(zip(op.end.ints or (), op.strides.ints or (), strict=False))
    return [i for i, (end, stride) in entries if end == 0 and stride == 1 and not unused >> i & 1]


def averaged_count(op: ops.Mean) -> int | None:
    """How many elements go into each mean, if that is fixed."""
    if op.reduced is None:
        return None
    sizes = [op.x.shape[axis] for axis in op.reduced]
    fixed = [size for size in sizes if isinstance(size, int)]
    return math.prod(fixed) if fixed == sizes else None


class Xnnpack(Refusals):
    """Other builds may take more, so its faults are stated without regard to its refusals."""

    name = "XNNPACK"
    wants_constants = ops.Affine, ops.Prelu, ops.Recoding
    # Whether a variable may change its size from one assignment to the next.
    resizes_variables = False

    def left_out(self, graph: Graph) -> dict[Op, str]:
        from tucano.targets.xnnpack.neighbours import revise

        return revise(graph, super().left_out(graph))

    @miscomputes
    def unchecked_rank(self, op: Op) -> str | None:
        fails = self.greatest_rank(op) is not None and is_above_highest_rank(op)
        return f"it takes a rank above {HIGHEST_RANK}, and then fails to start" if fails else None

    @miscomputes
    def end_of_zero(self, op: ops.StridedSlice) -> str | None:
        return "it reads an end of 0 as no end" if zero_ends(op) else None

    @miscomputes
    def overflowing_bias(self, op: ops.FullyConnected) -> str | None:
        if op.weights.dtype is not DType.INT4 or op.x.dtype is not DType.INT8 or not op.bias:
            return None
        bias = op.bias.array
        overflows = bias is not None and max(bias.max(), -int(bias.min())) >= 2 * INT4_BIAS_ROOM
        return "with VNNI it sums 16 times the bias, which overflows" if overflows else None

    @deviates
    def growing_variable(self, op: ops.ReadVariable) -> str | None:
        may_grow = op.type.dtype is DType.FLOAT32 and op.type.static_shape is None
        is_wrong = may_grow and not self.resizes_variables
        return "it holds on to a variable's first size" if is_wrong else None

    @deviates
    def empty_batch(self, op: ops.Convolution | ops.Pool | ops.BlockShuffle) -> str:
        return "it leaves the result's shape unset for a batch of zero"

    @deviates
    def empty_matrices(self, op: ops.BatchMatMul) -> str:
        return "it refuses a product of empty matrices"

    @deviates
    def reciprocal_root_of_zero(self, op: ops.Rsqrt) -> str | None:
        return None if has_epsilon(op.x) else "it gives NaN at zero"

    @deviates
    def inexact_root(self, op: ops.Sqrt | ops.Rsqrt) -> str:
        return "its root of 49 is 7.0000005"

    @deviates
    def inexact_logarithm(self, op: ops.Log) -> str:
        return "its log(2 ** n) is not n * log(2), as TensorFlow's is"

    @deviates
    def inexact_mean(self, op: ops.Mean) -> str | None:
        count = averaged_count(op)
        if count is not None and is_power_of_two(count):
            return None
        return "it multiplies by the count's reciprocal, so that its mean of seven threes is not 3"

    @deviates
    def inexact_average(self, op: ops.AveragePool2D) -> str | None:
        size = op.filter_height * op.filter_width
        is_exact = op.padding is ops.Padding.VALID and is_power_of_two(size)
        return None if is_exact else "it multiplies by the reciprocal of the window's size"

    @deviates
    def negated_zero(self, op: ops.Neg) -> str:
        return "it subtracts from zero, so that it never gives -0"

    @deviates
    def huge_logit(self, op: ops.Logistic) -> str:
        return "with AVX-512, it gives NaN for many finite numbers beyond 5e26"

    @deviates
    def lost_nan(self, op: ops.Log | ops.Exp) -> str:
        return "it passes on neither NaN nor infinity"


XNNPACK = Xnnpack()
