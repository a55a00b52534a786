"""Seeded random graphs that are rich in what rewrites look for, for any NumPy-like backend."""

import numpy as np

from tucano import ops
from tucano.ir import DType
from tucano.ops import Padding

BATCH = 7  # no other axis has this size, so it tells where the open dimension is


class Backend:
    """The steps of a graph, built as IR. A subclass builds them elsewhere."""

    def __init__(self, b):
        self.b = b

    def shape(self, x):
        """With None for an open dimension."""
        return [dim if isinstance(dim, int) else None for dim in x.shape]

    def __getattr__(self, name):
        return getattr(self.b, name)

    def relu6(self, x):
        return self.b.relu6(x)

    def erf(self, x):
        return self.b.add(ops.Erf(x))

    def softmax(self, x):
        return self.b.add(ops.Softmax(x))

    def round_trip(self, x):
        return self.b.cast(self.b.cast(x, DType.FLOAT64), DType.FLOAT32)

    def conv(self, x, weights, stride, padding, depthwise):
        kind = ops.DepthwiseConv2D if depthwise else ops.Conv2D
        weights = self.b.tflite_weights(self.b.constant(weights), kind.layout)
        return self.b.add(kind(x, weights, None, Padding[padding], stride, stride))

    def pool(self, x, size, stride, padding, average):
        kind = ops.AveragePool2D if average else ops.MaxPool2D
        return self.b.add(kind(x, size, size, Padding[padding], stride, stride))


class RandomGraph:
    """Each `step_` method extends the graph from a value, or gives None if it does not apply."""

    def __init__(self, backend, seed):
        self.f = backend
        self.rng = np.random.default_rng(seed)
        self.values = []

    def build(self, inputs, length):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        favourites = [self.pick(steps) for _ in range(6)] + [self.step_constant] * 2
        self.values = list(inputs)
        while len(self.values) < len(inputs) + length:
            x = self.values[-1] if self.chance(0.8) else self.pick(self.values)
            result = self.pick(favourites if self.chance(0.6) else steps)(x, self.f.shape(x))
            if result is not None:
                sizes = [dim or BATCH for dim in self.f.shape(result)]
                if 0 < len(sizes) <= 5 and np.prod(sizes) <= 4000:
                    self.values.append(result)
        extra = [value for value in self.values[len(inputs) : -1] if self.chance(0.1)]
        return [self.values[-1], *extra]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def weights(self, *shape, fan_in=1):
        return np.asarray(self.rng.uniform(-1, 1, shape) / np.sqrt(fan_in), np.float32)

    def constant(self, shape):
        """One that broadcasts against the shape, and may enlarge it."""
        number = self.pick([0.0, 1.0, -1.0, 0.5, 3.0, 6.0])
        if self.chance(0.3):
            return np.float32(number)
        sizes = [dim if dim and self.chance(0.3) else 1 for dim in shape]
        sizes[-1] = (shape[-1] or 1) if self.chance(0.6) else sizes[-1]
        if self.chance(0.15):
            sizes = [2 if dim == 1 else size for dim, size in zip(shape, sizes, strict=True)]
        sizes = [1, *sizes] if self.chance(0.05) else sizes[self.rng.integers(len(sizes)) :]
        return np.full(sizes, number, np.float32) if self.chance(0.2) else self.weights(*sizes)

    def combine(self, x, y):
        f = self.f
        functions = [lambda p, q: p + q, lambda p, q: p - q, lambda p, q: p * q] * 2
        function = self.pick([*functions, f.maximum, f.minimum])
        return function(x, y) if self.chance() else function(y, x)

    def step_constant(self, x, shape):
        c = self.constant(shape)
        return x / np.asarray(np.abs(c) + 0.5) if self.chance(0.15) else self.combine(x, c)

    def step_pair(self, x, shape):
        def fits(other):
            pairs = zip(shape[::-1], self.f.shape(other)[::-1], strict=False)
            return all(a == b or 1 in (a, b) for a, b in pairs)

        y = self.pick([value for value in [*self.values, x] if fits(value)])
        opens = {i - len(s) for s in (shape, self.f.shape(y)) for i, d in enumerate(s) if not d}
        return (
            self.combine(x, self.f.tanh(y) if self.chance(0.3) else y) if len(opens) < 2 else None
        )

    def step_unary(self, x, shape):
        f = self.f
        functions = [f.relu, f.relu, f.relu6, f.tanh, f.sigmoid, f.abs, f.softmax, lambda v: -v]
        return self.pick([*functions, f.round_trip])(x)

    def step_clamp(self, x, shape):
        low, high = self.pick([(0.0, 6.0), (-1.0, 1.0), (0.0, 1.0), (1.0, 0.0), (-2.0, 0.5)])
        return self.f.minimum(self.f.maximum(x, low), high)

    def step_activation(self, x, shape):
        f, c = self.f, self.constant(shape)
        patterns = [
            lambda: x * f.relu6(x + self.pick([3.0, 2.0])) * self.pick([1 / 6, 0.2]),
            lambda: 0.5 * x * (1.0 + f.erf(x * self.pick([0.5**0.5, 0.7]))),
            lambda: f.relu(x) - f.relu(-x) * c,
            lambda: f.maximum(x, x * c),
            lambda: x * f.sigmoid(x),
        ]
        return self.pick(patterns)()

    def step_layer_norm(self, x, shape):
        f = self.f
        mean = f.mean(x, [-1], True)
        scale = f.rsqrt(f.mean(f.square(x - mean), [-1], True) + 0.5) * self.constant(shape)
        return x * scale + (-mean * scale + self.weights(shape[-1] or 1)) if shape[-1] else None

    def step_transpose(self, x, shape):
        return self.f.transpose(x, self.rng.permutation(len(shape)).tolist())

    def step_sandwich(self, x, shape):
        """A few steps between a change of layout and its inverse."""
        order, axis = self.rng.permutation(len(shape)), int(self.rng.integers(len(shape)))
        kind = self.pick(["flatten", "transpose", "transpose", "squeeze"])
        if kind == "squeeze" and len(shape) > 1:
            y = self.f.squeeze(self.f.max(self.f.tanh(x), [axis], True) - 1.0, axis)
        else:
            y = (
                self.f.reshape(x, [-1])
                if kind == "flatten"
                else self.f.transpose(x, order.tolist())
            )
        flat = self.f.shape(y)
        steps = [self.step_constant, self.step_unary, self.step_pair, self.step_activation]
        steps += [self.step_pad, self.step_slice, self.step_reduce, self.step_split, self.step_join]
        for _ in range(self.rng.integers(4)):
            result = self.pick(steps)(y, self.f.shape(y))
            if result is not None and len(self.f.shape(result)) == len(flat):
                y = result
        if kind == "squeeze" and len(shape) > 1:
            return self.f.expand_dims(y, axis)
        if kind == "flatten":
            return self.f.reshape(y, [d or -1 for d in shape]) if self.f.shape(y) == flat else y
        return self.f.transpose(y, np.argsort(order).tolist())

    def step_reshape(self, x, shape):
        sizes, at = self.f.dims(x), int(self.rng.integers(len(shape)))
        if self.chance(0.3):
            return self.f.expand_dims(x, at + self.chance())
        if shape[at] == 1 and self.chance():
            return self.f.squeeze(x, at)
        if shape[at] and shape[at] % 2 == 0 and self.chance():
            return self.f.reshape(x, [*sizes[:at], 2, shape[at] // 2, *sizes[at + 1 :]])
        merged = shape[at : at + 2]
        if None in merged:
            return None
        return self.f.reshape(x, [*sizes[:at], int(np.prod(merged)), *sizes[at + 2 :]])

    def step_dense(self, x, shape):
        if len(shape) < 2 or not shape[-1]:
            return None
        if self.chance(0.3) and None not in shape[1:]:
            shape = [-1, int(np.prod(shape[1:]))]
            x = self.f.reshape(x, shape)
        return self.f.matmul(x, self.weights(shape[-1], self.pick([1, 2, 4]), fan_in=shape[-1]))

    def step_product(self, x, shape):
        if len(shape) < 2 or None in shape[-2:]:
            return None
        swapped = self.f.transpose(
            self.f.tanh(x), [*range(len(shape) - 2), *[len(shape) - 1, len(shape) - 2]]
        )
        return self.f.matmul(x, swapped) if self.chance() else self.f.matmul(swapped, x)

    def step_window(self, x, shape):
        if len(shape) != 4 or None in shape[1:]:
            return None
        size, stride = self.pick([1, 2, 3]), self.pick([1, 1, 2])
        padding = self.pick(["SAME", "VALID"]) if size <= min(shape[1:3]) else "SAME"
        if padding == "VALID" and self.chance():
            margins = self.pick([[1, 1], [0, 1], [1, 0]])
            x = self.f.pad(x, [[0, 0], margins, margins, [0, 0]])
        if self.chance(0.25):
            return self.f.pool(x, size, stride, padding, self.chance())
        weights = self.weights(size, size, shape[3], self.pick([1, 2]), fan_in=size * shape[3])
        return self.f.conv(x, weights, stride, padding, self.chance(0.3))

    step_second_window = step_window

    def step_pad(self, x, shape):
        amounts = [self.rng.integers(0, 2, 2).tolist() if dim else [0, 0] for dim in shape]
        return self.f.pad(x, amounts)

    def step_slice(self, x, shape):
        def item(dim):
            if not dim or self.chance():
                return slice(None)
            start = int(self.rng.integers(dim))
            return self.pick([start, start - dim, slice(start, None), slice(None, None, -1)])

        return x[tuple(map(item, shape))]

    def step_reduce(self, x, shape):
        axes = [axis for axis in range(len(shape)) if self.chance(0.3)] or [-1]
        return self.pick([self.f.mean, self.f.max, self.f.sum])(x, axes, self.chance())

    def step_join(self, x, shape):
        axis = int(self.rng.integers(len(shape)))
        y = self.pick([value for value in [*self.values, x] if self.f.shape(value) == shape])
        return self.pick([self.f.concat, self.f.stack])([x, y], axis) if shape[axis] else None

    def step_split(self, x, shape):
        axis = int(self.rng.integers(len(shape)))
        if shape[axis] not in (2, 3, 4):
            return None
        pieces = self.f.unstack(x, axis) if self.chance() else self.f.split(x, shape[axis], axis)
        if self.chance(0.3):
            return self.pick(pieces)
        pieces = pieces[::-1] if self.chance(0.3) else pieces
        if not (inner := self.f.shape(pieces[0])):
            return self.f.stack(pieces, 0)
        target = int(self.rng.integers(len(inner)))
        join = self.pick([self.f.concat, self.f.stack]) if inner[target] else self.f.stack
        return join(pieces, target)

    def step_repeat(self, x, shape):
        axis = int(self.rng.integers(len(shape)))
        if not shape[axis] or len(shape) > 4:
            return None
        if self.chance(0.3):
            return x + self.f.broadcast_to(self.f.mean(x, [axis], True), self.f.dims(x))
        count, at = self.pick([2, 3]), axis + self.chance(0.7)
        multiples = [count if i == at else 1 for i in range(len(shape) + 1)]
        sizes = [dim * count if i == axis else dim or -1 for i, dim in enumerate(shape)]
        return self.f.reshape(self.f.tile(self.f.expand_dims(x, at), multiples), sizes)


def random_inputs(seed):
    """Two arrays of one shape. Only the first axis may be left open."""
    rng = np.random.default_rng([seed, 1])
    shape = [BATCH, *rng.choice([1, 2, 3, 4, 4], rng.choice([1, 2, 3, 3, 3]))]
    shape[0] = BATCH if seed % 3 else 1
    return [rng.uniform(-2, 2, shape).astype(np.float32) for _ in range(2)]
