"""Images that are enlarged by reshaping, repeating and transposing."""

from __future__ import annotations

from tucano import ops
from tucano.ir import Dim, Op, Value
from tucano.ir.dims import normalize_axis, product
from tucano.ops import Builder
from tucano.passes.optimize.matching import reshaped, sole_producer, split_constant
from tucano.rewrite import rule

_LONGEST_CHAIN = 8
_REPEATERS = ops.Tile, ops.BroadcastTo, ops.Pack, ops.Concatenation, ops.Mul


def _repetitions(op: Op | None) -> tuple[Value, list[tuple[Dim, Dim]]] | None:
    """An op's operand, and (length, count) for each time that it repeats all runs of a length."""
    if isinstance(op, ops.View):
        return op.x, []
    if not isinstance(op, _REPEATERS) or (after := op.output.type.shape) is None:
        return None
    x = op.data
    if isinstance(op, ops.Pack | ops.Concatenation):
        if any(value is not x for value in op.xs) or x.type.shape is None:
            return None
        return x, [(product(x.shape[normalize_axis(op.axis, len(after)) :]), len(op.inputs))]
    if isinstance(op, ops.Mul):
        pair = split_constant(op)
        if pair is None or pair[1].uniform != 1 or op.activation:
            return None
        x = pair[0]
    if x.type.shape is None:
        return None
    before = (1,) * (len(after) - x.rank) + x.shape
    grown = [axis for axis in range(len(after)) if before[axis] != after[axis]]
    if any(not isinstance(before[axis], int) or not before[axis] for axis in grown):
        return None
    return x, [(before[a] * product(after[a + 1 :]), after[a] // before[a]) for a in grown[::-1]]


def _resize(b: Builder, x: Value, height: int, width: int, factors: list[int]) -> Value:
    # From the corners, a factor that float32 cannot invert may round down to the pixel before.
    centered = any(factor & factor - 1 for factor in factors)
    size = b.vector([height, width])
    return b.add(ops.ResizeNearestNeighbor(x, size, half_pixel_centers=centered))


def _whole_factors(op: ops.ResizeNearestNeighbor) -> list[int] | None:
    """How often it repeats each row and each column, if that is all it does."""
    factors = []
    for before, after in zip(op.x.dims(4)[1:3], op.output.dims(4)[1:3], strict=True):
        if not (isinstance(before, int) and isinstance(after, int) and before) or after % before:
            return None
        factors.append(after // before)
    is_exact = op.half_pixel_centers or not any(factor & factor - 1 for factor in factors)
    return factors if is_exact and not op.align_corners else None


@rule
def recognize_nearest_upsampling(b: Builder, op: ops.Reshape) -> Value | None:
    """Repeating every row and column, through axes of size one that a reshape then merges."""
    shape = op.output.type.shape
    if not isinstance(op.x.producer, _REPEATERS) or shape is None or len(shape) != 4:
        return None
    batch, height, width, channels = shape
    if not isinstance(height, int) or not isinstance(width, int):
        return None
    x, sizes, best = op.x, [height, width], None
    for replaced in range(2, _LONGEST_CHAIN):
        if (found := _repetitions(sole_producer(x))) is None:
            break
        x, fits = found[0], True
        for length, count in reversed(found[1]):
            axis = 1 if length == channels else 0 if length == sizes[1] * channels else None
            if axis is None or not isinstance(count, int) or not count or sizes[axis] % count:
                fits = False
                break
            sizes[axis] //= count
        if not fits:
            break
        source = (batch, *sizes, channels)
        if sizes != [height, width] and (x.type.shape == source or replaced > 2):
            best = x, source, [height // sizes[0], width // sizes[1]]
    if best is None or (image := reshaped(b, best[0], best[1])) is None:
        return None
    return _resize(b, image, height, width, best[2])


@rule
def merge_upsamplings(b: Builder, op: ops.ResizeNearestNeighbor) -> Value | None:
    inner = sole_producer(op.x)
    if not isinstance(inner, ops.ResizeNearestNeighbor):
        return None
    first, second = _whole_factors(inner), _whole_factors(op)
    if first is None or second is None or (size := op.size.ints) is None:
        return None
    return _resize(b, inner.x, size[0], size[1], first + second)


@rule
def recognize_block_shuffle(b: Builder, op: ops.Reshape) -> Value | None:
    """reshape(transpose(reshape(x), [0, 1, 3, 2, 4, 5]))  ->  depth_to_space(x), or its inverse"""
    if not isinstance(op.x.producer, ops.Transpose):
        return None
    mover = sole_producer(op.x)
    if not isinstance(mover, ops.Transpose) or mover.order != [0, 1, 3, 2, 4, 5]:
        return None
    view = mover.x.producer
    if not isinstance(view, ops.Reshape) or view.is_quantized:
        return None
    n, h, p, q, k, c = mover.x.dims(6)
    sides = view.x.type.shape, op.output.type.shape
    if not isinstance(k, int) or k < 2:
        return None
    if q == k and sides == ((n, h, p, k * k * c), (n, h * k, p * k, c)):
        return b.add(ops.DepthToSpace(view.x, k), op.output.type)
    if p == k and sides == ((n, h * k, q * k, c), (n, h, q, k * k * c)):
        return b.add(ops.SpaceToDepth(view.x, k), op.output.type)
    return None


RULES = [recognize_nearest_upsampling, merge_upsamplings, recognize_block_shuffle]
