import numpy as np
import pytest
import tensorflow as tf

from tests.support import run_tflite
from tests.support.lite import interpreter, invoke, to_tflite
from tests.support.lowering import check, raw
from tests.support.stages import prepare_tflite
from tests.support.tensorflow import import_graph_def, trace
from tucano import convert

random = tf.random
SEEDS = [np.int32([3, -7]), np.int64([2**40 + 5, -(2**62)])]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "draw",
    [
        random.stateless_uniform,
        random.stateless_normal,
        random.stateless_truncated_normal,
        lambda *a: random.stateless_uniform(*a, dtype=tf.float16),
        lambda *a: random.stateless_uniform(*a, dtype=tf.float64),
        lambda *a: random.stateless_uniform(*a, -(2**31), 2**31 - 9, tf.int32),
        lambda *a: random.stateless_uniform(*a, -5, 1000, tf.int64),
        lambda *a: random.stateless_uniform(*a, 0, 2**63 - 3, tf.int64),
        lambda *a: random.stateless_uniform(*a, None, None, tf.int64),
        lambda *a: random.stateless_uniform(*a, None, None, tf.uint32),
        lambda shape, seed: raw.StatelessRandomNormal(shape=shape, seed=seed),
    ],
)
def test_stateless_ops_draw_tensorflows_numbers(draw, seed):
    def function(x, fed):
        return [draw(tf.shape(x), fed), draw([5], seed), draw([], seed)]

    check(function, np.zeros((7, 19), "f4"), seed, open_axes={0: [0]})


def test_a_generator_goes_on_as_in_tensorflow(tmp_path):
    module = tf.Module()
    module.generator = random.Generator.from_seed(2**33 + 1, "philox")
    module.f = tf.function(lambda x: {"y": x + module.generator.normal([3])})
    tf.saved_model.save(module, tmp_path, module.f.get_concrete_function(tf.TensorSpec([3])))
    lite, x = interpreter(convert(tmp_path).data), np.zeros(3, "f4")
    for _ in range(3):
        np.testing.assert_allclose(invoke(lite, [x])[0], module.f(x)["y"], atol=1e-5)


def _two_draws(function):
    x = np.arange(4000, dtype="f4")
    model = import_graph_def(*trace(function, x)[:2])
    prepare_tflite(model)
    lite = interpreter(to_tflite(model), xnnpack=True)
    (first,), (second,) = invoke(lite, [x]), invoke(lite, [x])
    assert (first != second).mean() > 0.5
    return first


def test_truncated_normal():
    sample = _two_draws(lambda x: random.truncated_normal(tf.shape(x), seed=1))
    assert 1.95 < np.abs(sample).max() <= 2
    assert abs(sample.mean()) < 0.05
    assert abs(sample.std() - 0.8796) < 0.03


@pytest.mark.parametrize(("dtype", "step"), [(tf.int32, 1), (tf.int64, 2**45)])
def test_uniform_integers(dtype, step):
    sample = _two_draws(lambda x: random.uniform(tf.shape(x), -3 * step, 2 * step, dtype, seed=1))
    counts = np.bincount(sample // step + 3)
    assert len(counts) == 5
    assert np.abs(counts - 800).max() < 100


def test_shuffle():
    assert sorted(_two_draws(lambda x: random.shuffle(x, seed=1))) == list(range(4000))


def test_random_numbers_have_their_distributions():
    def sample(logits):
        uniform, normal = tf.random.uniform([4000], seed=1), tf.random.normal([4000], seed=2)
        return [uniform, normal, tf.random.categorical(logits, 4000, seed=3)]

    logits = np.log(np.float32([[0.25, 0.75]]))
    graph_def, options, expected = trace(sample, logits)
    model = import_graph_def(graph_def, options)
    prepare_tflite(model)
    for got, want in zip(run_tflite(to_tflite(model), [logits]), expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert [got.mean(), got.std()] == pytest.approx([want.mean(), want.std()], abs=0.08)
