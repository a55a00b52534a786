"""SpaceToBatch and BatchToSpace with other block axes than the one or two that kernels take."""

from __future__ import annotations

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import Value
from tucano.ops import Builder
from tucano.rewrite import rule
from tucano.rewrite.axes import elements, product


@rule
def reshape_blocks(b: Builder, op: ops.BatchShuffle) -> Value | None:
    (count,), x = op.block_shape.dims(1), op.x
    if not isinstance(count, int):
        raise UnsupportedError("the number of block axes is unknown")
    if count in (1, 2) and (x.type.shape is None or x.rank == count + 2):
        return None
    batch, *dims = b.dims(x)
    space, rest = dims[:count], dims[count:]
    x = b.reshape(x, [batch, *space, depth := product(rest)])
    if count in (1, 2):
        y = b.add(op.replaced(x=x))
        return b.reshape(y, [*b.dims(y)[:-1], *rest])

    block, flat = elements(b, op.block_shape, count), elements(b, op.margins, 2 * count)
    margins = list(zip(flat[::2], flat[1::2], strict=True))
    axes = list(zip(space, block, margins, strict=True))
    # From [batch, cells, phase, cells, phase, ..., depth] to [phases..., batch, cells..., depth].
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    if isinstance(op, ops.SpaceToBatch):
        cells = [(size + before + after) // step for size, step, (before, after) in axes]
        split = [size for pair in zip(cells, block, strict=True) for size in pair]
        x = b.reshape(b.pad(x, [(0, 0), *margins, (0, 0)]), [batch, *split, depth])
        return b.reshape(b.transpose(x, order), [product([batch, *block]), *cells, *rest])
    batch = batch // product(block)
    x = b.reshape(x, [*block, batch, *space, depth])
    x = b.transpose(x, [order.index(axis) for axis in range(len(order))])
    x = b.reshape(x, [batch, *(size * step for size, step, _ in axes), depth])
    sizes = [size * step - before - after for size, step, (before, after) in axes]
    x = b.slice(x, [0, *flat[::2], 0], [-1, *sizes, -1])
    return b.reshape(x, [batch, *sizes, *rest])
