"""Random graphs on the accelerator, rich in the forms and the merges that it gets wrong."""

import os

import numpy as np
import pytest

from tests.support.compiled import check_compiled, gpu_fault, needs_gpu
from tests.support.lite import to_tflite
from tests.support.models import build_model, evaluate
from tests.support.random_graphs import Backend, RandomGraph, random_inputs
from tests.support.stages import prepare_tflite
from tucano import ops
from tucano.ops import Padding

GRAPHS = 40 * int(os.environ.get("TUCANO_EXAMPLES", "6"))


class GraphForGpu(RandomGraph):
    def step_pole(self, x, shape):
        f, p = self.f, self.f.abs(x) + (np.abs(self.weights(shape[-1])) + 0.5)
        functions = [f.log, f.sqrt, f.rsqrt, lambda p: x / p, lambda p: f.pow(p, -1.5)]
        return self.pick([*functions, lambda p: f.pow(p, f.tanh(x)), lambda p: f.atan2(x, p)])(p)

    def step_where(self, x, shape):
        mask = np.asarray(self.rng.random(np.shape(self.constant(shape))) < 0.5)
        other = self.pick([x * 2, self.f.constant(self.constant(shape))])
        return self.f.select(self.f.constant(mask), x, other)

    def step_along_axis(self, x, shape):
        f, axis = self.f, int(self.rng.integers(len(shape)))
        steps = [
            lambda: f.gather(x, self.rng.integers(0, shape[axis], self.pick([1, 3, 5])), axis),
            lambda: f.reverse(x, axis),
            lambda: f.add(ops.Cumsum(x, f.constant(axis), self.chance(0.3))),
            lambda: f.concat([x, f.constant(self.weights(*shape))], axis),
        ]
        return self.pick(steps)()

    def step_transposed_convolution(self, x, shape):
        if len(shape) != 4:
            return None
        size = self.pick([2, 3, 4])
        sizes = self.f.vector([shape[0], shape[1] * 2 - self.chance(), shape[2] * 2, 3])
        filters = self.f.constant(self.weights(3, size, size, shape[3]))
        return self.f.add(ops.TransposeConv(sizes, filters, x, None, Padding.SAME, 2, 2))

    def step_as_image(self, x, shape):
        if len(shape) > 4:
            return None
        ones = [1] * (4 - len(shape))
        sizes = [*ones, *shape] if self.chance() else [shape[0], *ones, *shape[1:]]
        return self.step_window(self.f.reshape(x, sizes), sizes)

    def step_padded_layer(self, x, shape):
        if len(shape) < 3:
            return None
        margins = [(0, 0), *[(1, 1)] * (len(shape) - 2), (0, 0)]
        y = self.f.pad(x, margins, self.pick([None, None, 1.5]))
        return self.pick([self.step_as_image, self.step_dense])(y, list(y.shape))


def _random_model(seed):
    inputs = random_inputs(seed)
    length = 3 + seed % 14
    model = build_model(lambda b, *xs: GraphForGpu(Backend(b), seed).build(xs, length), *inputs)
    return model, inputs


def _faults(model):
    return [reason for op in model.ops() if (reason := gpu_fault(op))]


def test_the_checks_fire_before_and_none_after():
    faulty = 0
    for seed in range(GRAPHS):
        model, _ = _random_model(seed)
        faulty += bool(_faults(model))
        prepare_tflite(model, optimize=seed % 4 != 0)
        assert not _faults(model), seed
    assert faulty > GRAPHS // 4


@needs_gpu
@pytest.mark.parametrize("seed", range(GRAPHS))
def test_graph(seed):
    model, inputs = _random_model(seed)
    expected = evaluate(model, inputs)
    prepare_tflite(model, optimize=seed % 4 != 0)
    check_compiled(to_tflite(model), [inputs], [expected], gpu=True)
