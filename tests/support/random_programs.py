"""Random graphs in TensorFlow, with branches, loops, state and sizes that the data decides."""

import tensorflow as tf

from tests.support.random_graphs import RandomGraph

v1 = tf.compat.v1
# Else the trips of a loop would race for a variable.
IN_ORDER = {"parallel_iterations": 1}


class TensorFlow:
    """The steps of a random graph, as TensorFlow ops."""

    def __getattr__(self, name):
        return next(getattr(m, name) for m in (tf, tf.math, tf.nn) if hasattr(m, name))

    def shape(self, x):
        return x.shape.as_list()

    def dims(self, x):
        return [dim or tf.shape(x)[axis] for axis, dim in enumerate(self.shape(x))]

    def mean(self, x, axes, keep_dims):
        return tf.reduce_mean(x, axes, keep_dims)

    def max(self, x, axes, keep_dims):
        return tf.reduce_max(x, axes, keep_dims)

    def sum(self, x, axes, keep_dims):
        return tf.reduce_sum(x, axes, keep_dims)

    def unstack(self, x, axis):
        return tf.unstack(x, axis=axis)

    def round_trip(self, x):
        return tf.cast(tf.cast(x, tf.float64), tf.float32)

    def conv(self, x, weights, stride, padding, depthwise):
        function = tf.nn.depthwise_conv2d if depthwise else tf.nn.conv2d
        return function(x, weights, [1, stride, stride, 1], padding)

    def pool(self, x, size, stride, padding, average):
        return (tf.nn.avg_pool2d if average else tf.nn.max_pool2d)(x, size, stride, padding)


class RandomProgram(RandomGraph):
    """Choices are made from `flags`, never from computed floats, which rounding could tip over."""

    def __init__(self, seed, flags):
        super().__init__(TensorFlow(), seed)
        self.flags = flags
        self.depth = 0
        self.variables = {}

    def pick(self, options):
        """Among the steps, those of this class come up more often."""
        own = [o for o in options if getattr(o, "__name__", "") in vars(RandomProgram)]
        return super().pick(own if own and self.chance(0.3) else options)

    def flag(self):
        return self.flags[int(self.rng.integers(4))]

    def inner(self, x, *others):
        """A few steps that may use outer values, and end bounded and in the shape of `x`."""
        outer, shape = self.values, self.f.shape(x)
        self.values, self.depth = [*outer, *others, x], self.depth + 1
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        y = x + others[0] if others and self.chance(0.7) else x
        for _ in range(self.rng.integers(4)):
            z = self.pick(steps)(y, shape)
            if z is not None and self.f.shape(z) == shape and self.agree(z, y):
                self.values.append(y := z)
            elif z is not None:
                y = y + tf.reduce_mean(tf.tanh(z))
        self.values, self.depth = outer, self.depth - 1
        return y if self.chance(0.3) and y is x else tf.tanh(y)

    def agree(self, x, y):
        return self.f.shape(x).count(None) <= 1

    def step_cond(self, x, shape):
        if self.depth > 1:
            return None
        condition = self.flag() if self.chance(0.7) else tf.size(x) > int(self.rng.integers(30))
        y = tf.cond(condition, lambda: self.inner(x), lambda: self.inner(x))
        return tf.ensure_shape(y, shape)

    def step_while(self, x, shape):
        if self.depth > 1:
            return None
        trips = self.pick([2, tf.reduce_sum(tf.cast(self.flags, tf.int32))])

        def body(i, p, q):
            r = self.inner(p, q)
            p, q = self.pick([(r, q), (r, p), (q, r), (r, r)])
            return i + 1, tf.ensure_shape(p, shape), tf.ensure_shape(q, shape)

        _, p, q = tf.while_loop(lambda i, *_: i < trips, body, [0, x, x * 0.5], **IN_ORDER)
        return self.pick([p, q, p - q])

    def step_scan(self, x, shape):
        if self.depth > 1 or len(shape) < 2:
            return None
        if self.chance():
            return tf.ensure_shape(tf.map_fn(self.inner, x, **IN_ORDER), shape)
        first = tf.zeros_like(x[0]) if self.chance() else x[-1]

        def step(h, row):
            return tf.ensure_shape(self.inner(h, row), shape[1:])

        y = tf.ensure_shape(tf.scan(step, x, first, reverse=self.chance(0.3), **IN_ORDER), shape)
        return y[-1] if self.chance(0.3) else y

    def step_recurrent(self, x, shape):
        """An LSTM or a plain layer over axis 1, in forms that fuse and forms that must not."""
        if self.depth or len(shape) != 3 or not shape[2]:
            return None
        units, is_lstm = self.pick([2, 3]), self.chance(0.7)
        weights = self.weights(shape[2] + units, units * (4 if is_lstm else 1), fan_in=4)
        bias, order = self.weights(weights.shape[1]), self.rng.permutation(4)
        squash, forget_bias = self.pick([tf.tanh, tf.tanh, tf.nn.relu6]), self.pick([0.0, 1.0])

        def step(state, row):
            z = tf.concat([row, state[0]], 1) @ weights + bias
            if not is_lstm:
                return squash(z), state[1]
            parts = tf.split(z, 4, 1)
            i, f, g, o = (parts[k] for k in order)
            c = tf.sigmoid(f + forget_bias) * state[1] + tf.sigmoid(i) * squash(g)
            return tf.sigmoid(o) * squash(c), c

        start = tf.fill([self.f.dims(x)[0], units], self.pick([0.0, 0.0, 0.0, 0.5]))
        rows = tf.transpose(tf.tanh(x), [1, 0, 2])
        h, c = tf.scan(step, rows, (start, start), reverse=self.chance(0.3))
        y = tf.ensure_shape(self.pick([h, h, h, c]), [shape[1], shape[0], units])
        return y[-1] if self.chance(0.3) else tf.transpose(y, [1, 0, 2])

    def step_state(self, x, shape):
        """Each variable is touched at one place, since nothing else orders a graph's nodes."""
        if None in shape:
            return None
        with tf.init_scope():
            state = v1.Variable(self.weights(*shape), use_resource=True)
        old = state.read_value()
        with tf.control_dependencies([old]):
            update = state.assign(self.pick([x, tf.tanh(x + old)]), read_value=False)
        with tf.control_dependencies([update]):
            return self.pick([old, state.read_value()]) * 0.5 + x

    def step_found(self, x, shape):
        """Steps on the rows that a mask leaves, which may be none."""
        if self.depth or len(shape) < 2 or None in shape[1:]:
            return None
        mask = tf.gather(self.flags, tf.range(self.f.dims(x)[0]) % 4)
        found = tf.boolean_mask(x, mask)
        steps = [self.step_constant, self.step_activation, self.step_dense, self.step_window]
        for _ in range(3):
            result = self.pick([*steps, self.step_unary])(found, self.f.shape(found))
            found = found if result is None else result
        return x + tf.reduce_sum(tf.tanh(found)) * 0.01

    def step_gather(self, x, shape):
        axis = int(self.rng.integers(len(shape)))
        size = self.f.dims(x)[axis]
        shifted = (tf.range(size) + tf.cast(self.flag(), tf.int32)) % size
        return tf.ensure_shape(tf.gather(x, shifted, axis=axis), shape)

    def step_select(self, x, shape):
        return tf.where(self.flag(), x, self.constant(shape))
