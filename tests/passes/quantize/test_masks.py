"""Attention masks in every spelling, on integers."""

import numpy as np
import pytest

import tucano
from tests.support import lite_ops, run_tflite
from tests.support.arrays import least_decibels
from tests.support.lite import interpreter, invoke, to_tflite
from tests.support.marks import thorough
from tests.support.models import build_model
from tests.support.networks import dense, tflite_of
from tests.support.runtimes import run_in_micro
from tucano import ops
from tucano.ir import DType, Symbol, TensorType

LENGTH, LOWEST = 12, float(np.finfo(np.float32).min)
CAUSAL = np.tri(LENGTH, dtype=np.float32)


def batches(count, seed, shortest=4, dtype=np.float32):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(shortest, LENGTH + 1, count)
    masks = (np.arange(LENGTH) < lengths[:, None, None, None]).astype(dtype)
    return [[rng.normal(size=(1, LENGTH, 16)).astype(np.float32), mask] for mask in masks]


def softmax(b, logits):
    return b.add(ops.Softmax(logits))


def attention(shares):
    def build(b, x, mask):
        scores = b.matmul(dense(b, x, 16, seed=1) * 0.25, dense(b, x, 16, seed=2), adj_y=True)
        return b.matmul(shares(b, scores, mask), dense(b, x, 16, seed=3))

    return build


def both_ways(b, mask):
    """Padding hides queries too, so that their rows are all masked."""
    return mask * b.reshape(mask, [1, LENGTH, 1])


def without_nan(b, shares):
    return b.select(b.not_equal(shares, shares), 0, shares)


def by_heads(b, scores, mask):
    heads = b.reshape(scores, [1, 2, LENGTH // 2, LENGTH])
    masked = b.transpose(heads + b.reshape((mask - 1) * 1e9, [1, 1, 1, LENGTH]), [0, 2, 1, 3])
    shares = softmax(b, b.reshape(masked, [LENGTH, LENGTH]) * 0.7 + 1e-9)
    return b.reshape(shares, [1, LENGTH, LENGTH])


def hiding(b, mask, depth):
    return b.select(mask > 0.5, b.constant(0.0), depth)


FORMS = {
    "added": lambda b, s, m: softmax(b, s + (1 - m) * -1e4),
    "shallow": lambda b, s, m: softmax(b, s + (1 - m) * -100),
    "subtracted": lambda b, s, m: softmax(b, s - (1 - m) * 1e9),
    "lowest": lambda b, s, m: softmax(b, s + (1 - m) * LOWEST),
    "twice": lambda b, s, m: softmax(b, s + (1 - m) * LOWEST + (1 - CAUSAL) * LOWEST),
    "multiplied": lambda b, s, m: softmax(b, s * m - (1 - m) * 1e4),
    "selected": lambda b, s, m: softmax(b, b.select(m > 0.5, s, -np.inf)),
    "infinite": lambda b, s, m: softmax(b, s + hiding(b, m, -np.inf)),
    "reshaped": by_heads,
    "absorbed rows": lambda b, s, m: softmax(b, s + (1 - both_ways(b, m)) * -1e9),
    "shifted rows": lambda b, s, m: softmax(b, s + (1 - both_ways(b, m)) * -1e4),
    "NaN rows selected": lambda b, s, m: without_nan(
        b, softmax(b, b.select(both_ways(b, m) > 0.5, s, -np.inf))
    ),
    "NaN rows added": lambda b, s, m: without_nan(
        b, softmax(b, s + hiding(b, both_ways(b, m), -np.inf))
    ),
}


def decibels(source, data, held_out):
    """The least of both kernel sets."""

    def results(model, xnnpack):
        lite = interpreter(model, xnnpack)
        return np.concatenate([invoke(lite, inputs)[0].ravel() for inputs in held_out])

    wanted = results(source, True)  # the builtin ADD would clamp an infinity
    return least_decibels(wanted, results(data, False), results(data, True))


def quantize(source, samples, scheme="int8", **options):
    return tucano.convert(
        source, quantize=scheme, calibration=samples, min_snr=None, **options
    ).data


def check(source, samples, held_out, scheme="int8", integer_only=True):
    data = quantize(source, samples, scheme, integer_only=integer_only)
    assert decibels(source, data, held_out) > (24 if scheme == "int8" else 40)
    if integer_only:
        floats = [t for t in interpreter(data).get_tensor_details() if t["dtype"] == np.float32]
        assert len(floats) == 1 + sum(x.dtype == np.float32 for x in samples[0])
    return data


QUICK = "lowest", "selected", "reshaped", "absorbed rows", "shifted rows"
HARD = "twice", "shifted rows", "NaN rows selected"
EVERY_WAY = pytest.mark.parametrize(
    ("scheme", "integer_only"), [("int8", True), *thorough(("int16x8", True), ("int8", False))]
)


@pytest.mark.parametrize(
    ("form", "scheme", "integer_only"),
    [
        *((form, "int8", True) for form in QUICK),
        *thorough(*((form, "int8", True) for form in FORMS if form not in QUICK)),
        *thorough(*((form, "int16x8", True) for form in HARD)),
        *thorough(("infinite", "int8", False), ("NaN rows added", "int8", False)),
    ],
)
def test_a_mask_leaves_the_scores_their_steps(form, scheme, integer_only):
    samples = batches(12, 0)
    source = tflite_of(attention(FORMS[form]), *samples[0])
    check(source, samples, batches(6, 1), scheme, integer_only)


@pytest.mark.parametrize("form", ["reshaped", *thorough(["added"], ["selected"])])
def test_a_mask_that_no_sample_used_still_masks(form):
    samples = batches(12, 0, shortest=LENGTH)
    check(tflite_of(attention(FORMS[form]), *samples[0]), samples, batches(6, 1))


def test_an_open_length():
    length = Symbol()
    types = [TensorType(DType.FLOAT32, shape) for shape in [(1, length, 16), (1, 1, length)]]
    source = to_tflite(build_model(attention(FORMS["added"]), *types))
    check(source, batches(12, 0), [[x[:, :9], m[..., :9]] for x, m in batches(6, 1)])


@EVERY_WAY
def test_the_apps_own_mask_of_minus_infinity_with_empty_rows(scheme, integer_only):
    def given(rows):
        return [
            [x, np.where(m * m.reshape(1, -1, 1), 0, -np.inf).astype(np.float32)] for x, m in rows
        ]

    samples = given(batches(12, 0))
    source = tflite_of(attention(lambda b, s, m: without_nan(b, softmax(b, s + m))), *samples[0])
    check(source, samples, given(batches(6, 1)), scheme, integer_only)


@pytest.mark.parametrize("integer_only", [True, *thorough([False])])
def test_a_nan_that_a_selection_drops_is_no_fault_of_the_sample(integer_only):
    def function(b, x, mask):
        y = dense(b, x, 16)
        return dense(b, b.select(y > 0, b.sqrt(y), 0), 8)

    samples = batches(12, 0)
    source = tflite_of(function, *samples[0])
    data = quantize(source, samples, integer_only=integer_only)
    assert decibels(source, data, batches(6, 1)) > 24


@pytest.mark.thorough
def test_a_test_for_nan_stays_in_float_or_is_refused():
    def function(b, x, mask):
        root = b.sqrt(dense(b, x, 16))
        return dense(b, b.select(b.not_equal(root, root), 1, root), 8)

    samples = batches(12, 0)
    source = tflite_of(function, *samples[0])
    assert decibels(source, quantize(source, samples), batches(6, 1)) > 15
    with pytest.raises(tucano.UnsupportedError, match="it tests for NaN"):
        quantize(source, samples, integer_only=True)


@EVERY_WAY
def test_a_masked_mean_divides_on_integers(scheme, integer_only):
    def function(b, x, mask):
        return b.matmul(mask, dense(b, x, 16)) / b.sum(mask, -1, True)

    samples = batches(12, 0)
    source = tflite_of(function, *samples[0])
    data = check(source, samples, batches(6, 1), scheme, integer_only)
    assert ("DIV" in lite_ops(data)) != integer_only


def masked_logits(b, x, mask):
    return dense(b, x, LENGTH) + (1 - mask) * -1e9


def test_masked_logits_that_are_given_out_stay_in_float_or_are_refused():
    samples = batches(12, 0)
    source = tflite_of(lambda *args: masked_logits(*args) * 0.5, *samples[0])
    (found,), (wanted,) = (run_tflite(x, samples[0]) for x in (quantize(source, samples), source))
    np.testing.assert_allclose(found, wanted, atol=0.05, rtol=0.01)
    with pytest.raises(tucano.UnsupportedError, match="a mask dwarfs the scores"):
        quantize(source, samples, integer_only=True)


@pytest.mark.thorough
def test_a_mask_ahead_of_an_argmax():
    def function(b, x, mask):
        return b.add(ops.ArgMax(masked_logits(b, x, mask), b.constant(2), DType.INT32))

    samples = batches(12, 0)
    source = tflite_of(function, *samples[0])
    data = quantize(source, samples, integer_only=True)
    agreed = [run_tflite(data, x)[0] == run_tflite(source, x)[0] for x in batches(6, 1)]
    assert np.mean(agreed) > 0.9


@pytest.mark.thorough
def test_a_mask_inside_a_loop():
    def function(b, x, mask):
        def step(count, y):
            return [count + 1, y + attention(FORMS["lowest"])(b, y, mask)]

        return b.while_loop(lambda count, _: count < 2, step, [b.constant(0), x])[1]

    samples = batches(12, 0)
    check(tflite_of(function, *samples[0]), samples, batches(6, 1), integer_only=False)


@pytest.mark.thorough
@pytest.mark.parametrize("runtime", ["ethos-u", "gpu", "2.5"])
def test_a_mask_on_other_targets(runtime):
    samples = batches(12, 0)
    source = tflite_of(attention(FORMS["shifted rows"]), *samples[0])
    data = quantize(source, samples, target_runtime=runtime, io_type="float32")
    assert decibels(source, data, batches(6, 1)) > 24


def test_divisors_of_unlike_sizes_in_16_bits():
    def function(b, x, mask):
        sizes = np.geomspace(1, 0.002, LENGTH, dtype=np.float32)[:, None]
        return x * sizes / ((b.sigmoid(x) + 1) * sizes)

    samples = batches(12, 0)
    data = check(tflite_of(function, *samples[0]), samples, batches(6, 1), "int16x8")
    assert "DIV" in lite_ops(data)


@pytest.mark.parametrize(
    ("form", "scheme"), [("shifted rows", "int16x8"), *thorough(("NaN rows added", "int8"))]
)
def test_rows_that_are_all_masked_need_no_kernel_that_micro_lacks(form, scheme):
    samples = batches(12, 0)
    source = tflite_of(attention(FORMS[form]), *samples[0])
    data = quantize(source, samples, scheme, target_runtime="micro", integer_only=True)
    (found,), (wanted,) = run_in_micro(data, samples[0], 1), run_tflite(source, samples[0], True)
    np.testing.assert_allclose(found, wanted, atol=0.1 if scheme == "int8" else 0.02)


@pytest.mark.thorough
def test_a_large_factor_keeps_its_size_for_the_finer_steps_of_16_bits():
    samples = batches(12, 0)
    source = tflite_of(lambda b, x, mask: b.sigmoid(x * 2000), *samples[0])
    assert decibels(source, quantize(source, samples, "int16x8"), batches(40, 1)) > 45


@pytest.mark.thorough
def test_a_mask_keeps_its_depth_through_a_log_softmax():
    samples = batches(12, 0)
    source = tflite_of(
        lambda b, *inputs: b.exp(b.add(ops.LogSoftmax(masked_logits(b, *inputs)))), *samples[0]
    )
    check(source, samples, batches(6, 1), integer_only=False)
