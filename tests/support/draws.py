"""Seeded choices from which a model of one op is built, with the arrays to feed it."""

import numpy as np

from tucano.ir import DType, Graph, Model, Quantization, Signature, Symbol, TensorType
from tucano.ir.traits import FixedOutput, SameScale
from tucano.ops import Builder


class Draw:
    """`indices` is the dtype of index operands. They and weights are constants unless `computed`.

    With `extreme`, integers span their whole type. With `empty`, some sizes are 0.
    """

    def __init__(
        self, dtype, seed=0, *, rank=None, indices=DType.INT32, computed=False, open_sizes=False,
        extreme=False, empty=False, quantized=False,
    ):  # fmt: skip
        self.rng = np.random.default_rng(seed)
        self.dtype, self.rank, self.indices, self.computed = dtype, rank, indices, computed
        self.open_sizes, self.extreme, self.empty = open_sizes, extreme, empty
        self.quantization = _quantization(dtype, 4, -3) if quantized else None
        self.model, self.arrays = Model(), []
        self.b = Builder(Graph("main"), self.model.notes)

    def build(self, sample, kind):
        with self.b as b:
            self.op = sample(self, kind)
            types = [self._requantized(type) for type in self.op.result_types()]
            results = b.add_all(self.op, types, folding=False)
        names = [f"out{i}" for i in range(len(results))]
        b.graph.set_outputs(results, names)
        keys = [value.name for value in b.graph.inputs]
        self.model.signatures = [Signature("serving_default", b.graph, keys, names)]
        return self.model

    def _requantized(self, type):
        trait = self.op.quantization
        if type.quantization is None or trait is None or isinstance(trait, SameScale):
            return type
        if not isinstance(trait, FixedOutput):
            return type.with_dtype(self.dtype, _quantization(self.dtype, 16, 5))
        if self.dtype is DType.INT16:
            return type.with_dtype(self.dtype, Quantization(trait.int16_scale))
        zero_point = trait.zero_point + 128 * (self.dtype is DType.UINT8)
        return type.with_dtype(self.dtype, Quantization(trait.scale, zero_point))

    def int(self, low, high):
        """Both ends included."""
        return int(self.rng.integers(low, high + 1))

    def flag(self):
        return bool(self.int(0, 1))

    def pick(self, options):
        return options[self.int(0, len(options) - 1)]

    def size(self, most=4):
        return 0 if self.empty and self.flag() else self.int(1, most)

    def shape(self, least=0):
        rank = self.int(least, max(least, 4)) if self.rank is None else max(self.rank, least)
        return [self.size(4 if rank < 6 else 2) for _ in range(rank)]

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def partner(self, shape):
        """A shape that broadcasts to this one."""
        sizes = [1 if self.int(0, 2) == 0 else size for size in shape]
        return sizes[self.pick([0, 0, self.int(0, len(shape))]) :]

    def array(self, shape, low=-4, high=4):
        dtype = self.dtype
        if dtype is DType.STRING:
            words = np.array([b"", b"a", b"bc", b"toucan"], object)
            return np.asarray(words[self.rng.integers(0 if shape else 1, 4, shape)], object)
        if dtype is DType.BOOL:
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.numpy.kind in "iu" and not self.quantization:
            return self._integers(shape, low, high)
        real, imaginary = self.rng.uniform(low, high, (2, *shape))
        if self.quantization:
            return self.quantization.quantize(np.asarray(real), dtype)
        return np.asarray(real + 1j * imaginary if dtype.is_complex else real).astype(dtype.numpy)

    def _integers(self, shape, low, high):
        (least, most), dtype = self.dtype.limits, self.dtype.numpy
        if not self.extreme:
            return np.asarray(self.rng.integers(max(low, least), high + 1, shape), dtype)
        least = least if low < 0 else low
        wide = self.rng.integers(least, most, shape, dtype, endpoint=True)
        wide = wide >> self.rng.integers(0, self.dtype.bits, shape, dtype)
        ends = self.rng.choice(np.array([least, least + 1, most - 1, most], dtype), shape)
        return np.asarray(np.where(self.rng.random(shape) < 0.25, ends, wide), dtype)

    def feed(self, array, fixed=0, *, is_data=True):
        """An input. Its last `fixed` sizes are never left open."""
        sizes = tuple(
            Symbol() if self.open_sizes and axis < array.ndim - fixed and self.flag() else size
            for axis, size in enumerate(array.shape)
        )
        # The interpreter misreads a scalar that is an object.
        is_word = array.dtype == object and not array.ndim
        self.arrays.append(array.astype(bytes) if is_word else array)
        dtype, quantization = (
            (self.dtype, self.quantization) if is_data else (DType.of(array.dtype), None)
        )
        return self.b.graph.add_input(
            TensorType(dtype, sizes, quantization), f"in{len(self.arrays) - 1}"
        )

    def x(self, shape=None, low=-4, high=4, fixed=0):
        return self.feed(self.array(self.shape() if shape is None else shape, low, high), fixed)

    def condition(self, shape):
        return self.feed(np.asarray(self.rng.random(shape) < 0.5), is_data=False)

    def constant(self, array):
        return self.b.constant(array, self.dtype, quantization=self.quantization)

    def parameter(self, array):
        return self.feed(array, array.ndim) if self.computed else self.constant(array)

    def weights(self, *shape):
        if not self.quantization:
            return self.parameter(self.array(shape, -1, 1))
        dtype = DType.INT8 if self.dtype is DType.INT16 else self.dtype
        quantization = _quantization(dtype, 1, 0)
        array = quantization.quantize(self.rng.uniform(-0.99, 0.99, shape), dtype)
        return self.b.constant(array, quantization=quantization)

    def bias(self, count):
        if self.flag():
            return None
        if not self.quantization:
            return self.weights(count)
        quantization = Quantization(self.quantization.scale / 128)
        dtype = DType.INT64 if self.dtype is DType.INT16 else DType.INT32
        array = quantization.quantize(self.rng.uniform(-1, 1, count), dtype)
        return self.b.constant(array, quantization=quantization)

    def index(self, values):
        array = np.array(values, self.indices.numpy)
        if self.computed:
            return self.feed(array, array.ndim, is_data=False)
        return self.b.constant(array)


def _quantization(dtype, extent, shift):
    zero_point = {DType.INT8: shift, DType.UINT8: shift + 128, DType.INT16: 0}[dtype]
    return Quantization(extent / 2 ** (dtype.bits - 1), zero_point)
