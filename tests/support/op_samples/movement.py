"""Samples of the ops that reshape, join, cut and index."""

import numpy as np

from tests.support.op_samples.registry import INDEX_TYPES, sample
from tucano import ops
from tucano.ir import DType

# Shapes.

sample(ops.ShapeOf)(lambda d, kind: kind(d.x(), d.pick(INDEX_TYPES)))
sample(ops.Fill)(lambda d, kind: kind(d.index(d.shape()), d.x([])))
sample(ops.Bitcast)(lambda d, kind: kind(d.x(), DType.UINT8))


@sample(ops.Reshape)
def _(d, kind):
    shape = d.shape()
    sizes = shape[::-1]
    if sizes and 0 not in sizes and d.flag():
        sizes[d.axis(len(sizes))] = -1
    return kind(d.x(shape), d.index(sizes))


@sample(ops.Squeeze)
def _(d, kind):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    shape[axis] = 1
    return kind(d.x(shape), (axis,) if d.open_sizes or d.flag() else ())


@sample(ops.ExpandDims)
def _(d, kind):
    shape = d.shape()
    return kind(d.x(shape), d.index(d.axis(len(shape) + 1)))


@sample(ops.Transpose)
def _(d, kind):
    shape = d.shape()
    return kind(d.x(shape), d.index(d.rng.permutation(len(shape))))


@sample(ops.BroadcastTo)
def _(d, kind):
    shape = d.shape()
    return kind(d.x(d.partner(shape)), d.index(shape))


@sample(ops.BroadcastArgs)
def _(d, kind):
    shape = d.shape(1)
    arrays = (np.array(sizes).astype(d.dtype.numpy) for sizes in (shape, d.partner(shape)))
    return kind(*(d.feed(array, fixed=1) for array in arrays))


@sample(ops.Range)
def _(d, kind):
    bounds = d.pick([(1, 9, 2), (0, 5, 1), (3, 3, 1) if d.empty else (2, 3, 4)])
    return kind(*(d.feed(np.array(bound).astype(d.dtype.numpy)) for bound in bounds))


# Joining and cutting.


@sample(ops.Concatenation)
def _(d, kind):
    shape, xs = d.shape(1), []
    axis = d.axis(len(shape))
    for _ in range(d.int(2, 6)):
        shape[axis] = d.size()
        xs.append(d.x(shape))
    return kind(xs, axis)


@sample(ops.Pack)
def _(d, kind):
    shape = d.shape()
    return kind([d.x(shape) for _ in range(d.int(1, 3))], d.axis(len(shape) + 1))


@sample(ops.Unpack, ops.Split, ops.SplitV)
def _(d, kind):
    shape, count = d.shape(1), d.int(1, 3)
    axis, sizes = d.axis(len(shape)), [d.size() for _ in range(count)]
    shape[axis] = {ops.Unpack: count, ops.Split: count * sizes[0], ops.SplitV: sum(sizes)}[kind]
    if kind is ops.Unpack:
        return kind(d.x(shape), count, axis)
    if kind is ops.Split:
        return kind(d.index(axis), d.x(shape), count)
    sizes[0] = d.pick([sizes[0], -1])
    return kind(d.x(shape), d.index(sizes), d.index(axis), count)


@sample(ops.Tile)
def _(d, kind):
    shape = d.shape()
    return kind(d.x(shape), d.index([d.size(2) for _ in shape]))


@sample(ops.Reverse)
def _(d, kind):
    shape = d.shape(1)
    axes = d.rng.permutation(len(shape))[: d.int(0, len(shape))] - d.pick([0, len(shape)])
    return kind(d.x(shape), d.index(axes))


@sample(ops.ReverseSequence)
def _(d, kind):
    shape = d.shape(2)
    time, batch = d.rng.permutation(len(shape))[:2].tolist()
    lengths = [d.int(0, shape[time]) for _ in range(shape[batch])]
    return kind(d.x(shape), d.index(lengths), time, batch)


@sample(ops.Padder)
def _(d, kind):
    shape, mode = d.shape(), d.pick(list(ops.MirrorMode))
    mode = ops.MirrorMode.SYMMETRIC if 0 in shape else mode
    most = [max(size - 1 + mode, 0) if kind is ops.MirrorPad else 2 for size in shape]
    most = [min(amount, d.pick([0, 2 if len(shape) < 6 else 1])) for amount in most]
    amounts = np.reshape([[d.int(0, amount), d.int(0, amount)] for amount in most], (-1, 2))
    x, paddings = d.x(shape), d.index(amounts)
    if kind is ops.Pad:
        return kind(x, paddings)
    return kind(x, paddings, d.x([]) if kind is ops.PadV2 else mode)


@sample(ops.Slice)
def _(d, kind):
    shape = d.shape()
    begin = [d.pick([0, d.int(0, max(size - 1 + d.empty, 0))]) for size in shape]
    sizes = [d.pick([-1, d.int(1 - d.empty, most)]) for most in np.subtract(shape, begin)]
    return kind(d.x(shape), d.index(begin), d.index(sizes))


@sample(ops.StridedSlice)
def _(d, kind):
    shape, rows = d.shape(1), []
    skipped = d.pick([None, None, d.int(0, len(shape) - 1)])
    for axis, size in enumerate(shape[: d.int(1, len(shape)) if skipped is None else None]):
        if d.int(0, 5) == 0:
            rows.append((0, 0, 1, {"new_axis_mask"}))
        if axis == skipped:
            rows.append((0, 0, 1, {"ellipsis_mask"}))
        elif size and d.int(0, 3) == 0:
            index = d.int(-size, size - 1)
            rows.append((index, index + 1, 1, {"shrink_axis_mask"}))
        else:
            masks = {name for name in ("begin_mask", "end_mask") if d.int(0, 2)}
            rows.append((d.int(-6, 6), d.int(-6, 6), d.pick([1, 1, 1, 2, -1, -2]), masks))
    masks = {
        name: sum((name in row[3]) << i for i, row in enumerate(rows))
        for name in kind.attribute_names[:5]
    }
    return kind(d.x(shape), *(d.index([row[i] for row in rows]) for i in range(3)), **masks)


@sample(ops.DynamicUpdateSlice)
def _(d, kind):
    shape = d.shape(1)
    update = [d.pick([size, d.int(min(size, 1), size)]) for size in shape]
    return kind(d.x(shape), d.x(update), d.index([d.int(-1, size) for size in shape]))


# Indexing.


@sample(ops.Gather)
def _(d, kind):
    shape = d.shape(1)
    axis = d.int(0, len(shape) - 1)
    batch, shape[axis] = d.int(0, axis), d.int(1, 4)
    indices = d.rng.integers(0, shape[axis], shape[:batch] + [d.size(), 2][: d.int(0, 2)])
    return kind(d.x(shape), d.index(indices), axis - d.pick([0, len(shape)]), batch)


@sample(ops.GatherNd, ops.ScatterNd)
def _(d, kind):
    shape, outer = d.shape(1), [d.size(), 2][: d.int(kind is ops.ScatterNd, 2)]
    depth = d.int(1, len(shape))
    shape[:depth] = [size or 1 for size in shape[:depth]]
    indices = d.index(d.rng.integers(0, shape[:depth], [*outer, depth]))
    if kind is ops.GatherNd:
        return kind(d.x(shape), indices)
    return kind(indices, d.x(outer + shape[depth:]), d.index(shape))


@sample(ops.EmbeddingLookup)
def _(d, kind):
    ids, shape = d.rng.integers(0, 5, [d.size()]), [5, *d.shape(2)[1:]]
    if d.quantization:
        return kind(d.feed(ids.astype(np.int32), is_data=False), d.weights(*shape))
    return kind(d.index(ids), d.x(shape))


@sample(ops.SparseToDense)
def _(d, kind):
    shape = [size or 1 for size in d.shape(1)]
    indices = np.argwhere(d.rng.random(shape) < 0.6)
    indices = indices[:0] if d.empty else indices if len(indices) else [[0] * len(shape)]
    values = d.x(d.pick([[], [len(indices)]]))
    return kind(d.index(indices), d.index(shape), values, d.x([]))


@sample(ops.OneHot)
def _(d, kind):
    shape = d.shape()
    indices = d.index(d.rng.integers(-1, 5, shape))
    return kind(indices, d.index(d.size()), d.x([]), d.x([]), d.int(-1, len(shape)))


sample(ops.Where)(lambda d, kind: kind(d.x(d.shape(1), 0, 1)))
sample(ops.MatrixDiag)(lambda d, kind: kind(d.x(d.shape(1))))
sample(ops.Unique)(lambda d, kind: kind(d.x([d.size(9)]), d.pick(INDEX_TYPES)))


@sample(ops.MatrixSetDiag)
def _(d, kind):
    shape = d.shape(2)
    return kind(d.x(shape), d.x([*shape[:-2], min(shape[-2:])]))


@sample(ops.SegmentSum)
def _(d, kind):
    shape = d.shape(1)
    return kind(d.x(shape), d.index(np.sort(d.rng.integers(0, 3, shape[:1]))))


@sample(ops.UnsortedSegment)
def _(d, kind):
    shape, count = d.shape(1), d.size()
    ids = d.rng.integers(-1, count, shape[: d.int(1, len(shape))])
    extent = 1 if kind is ops.UnsortedSegmentProd and not d.dtype.is_integer else 4
    return kind(d.x(shape, -extent, extent), d.index(ids), d.index(count))
