import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tucano
from tests.support.arrays import assert_close
from tests.support.compiled import check_compiled, needs_gpu
from tests.support.lite import interpreter, invoke, lite_ops, run_tflite, to_tflite
from tests.support.marks import mostly_thorough
from tests.support.models import build_model
from tests.support.runtimes import run_in_tensorflow_2_3
from tucano import ops
from tucano.compat import lite
from tucano.formats.tflite.sparsity import sparse_form
from tucano.ir import ArrayTensor, DType, constant

SAMPLES = np.random.default_rng(0).normal(size=(8, 4, 4, 32)).astype(np.float32)
SCHEMES = [None, "float16", "dynamic", "int8", "int16x8"]


def pruned(*shape, share=0.1, block=1):
    rng = np.random.default_rng(sum(shape))
    kept = (rng.random((*shape[:-1], shape[-1] // block)) < share).repeat(block, -1)
    return (rng.normal(size=shape) * 0.2 * kept).astype(np.float32)


def network(b, x, share=0.1):
    def bias(size):
        return b.constant(np.linspace(-1, 1, size, dtype=np.float32))

    x = b.add(ops.Conv2D(x, b.constant(pruned(48, 3, 3, 32, share=share, block=4)), bias(48)))
    x = b.reshape(b.relu(x), [-1, 192])
    x = b.relu(b.add(ops.FullyConnected(x, b.constant(pruned(96, 192, share=share)), bias(96))))
    return b.add(ops.FullyConnected(x, b.constant(pruned(100, 96, share=share))))


def converted(source, scheme, **options):
    """The dense and the sparse file."""
    if scheme in ("int8", "int16x8", "uint8"):
        options = {"calibration": SAMPLES, **options}
    if scheme:
        options |= {"quantize": scheme, "min_snr": None}
    return [tucano.convert(source, sparse=sparse, **options).data for sparse in (False, True)]


def tolerance(scheme):
    """A hybrid layer no longer rounds its input, and an integer one may round another way."""
    return {"dynamic": 0.02, "int8": 0.02}.get(scheme, 1e-5)


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([1, 3, 4, 16, 300]), min_size=1, max_size=2),
    st.sampled_from([0, 0.1, 0.9]),
    st.sampled_from([1, 4]),
    st.booleans(),
)
def test_the_kernel_expands_each_layout(sizes, share, block, is_transposed):
    weights = pruned(*sizes, 8, share=share, block=block)
    weights = weights.T if is_transposed else weights
    sparse = sparse_form(ArrayTensor(weights), np.inf)
    model = build_model(lambda b, x: b.add(ops.Densify(constant(sparse))) + x, np.float32(0))
    np.testing.assert_array_equal(run_tflite(to_tflite(model), [np.float32(0)])[0], weights)


def test_weights_that_were_pruned_in_runs_need_an_index_for_each_run():
    weights = pruned(64, 64, block=16)
    assert sparse_form(ArrayTensor(weights), np.inf).nbytes < 4.2 * np.count_nonzero(weights) + 65


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_is_smaller_and_gives_the_same(scheme):
    dense, sparse = converted(to_tflite(build_model(network, SAMPLES, open_axes=[0])), scheme)
    assert lite_ops(sparse)["DENSIFY"] == 3
    assert len(sparse) < len(dense) * {None: 0.15, "float16": 0.22}.get(scheme, 0.42)
    for xnnpack in False, True:
        runs = interpreter(dense, xnnpack), interpreter(sparse, xnnpack)
        for batch in 1, 5, 2:
            expected, outputs = (invoke(run, [SAMPLES[:batch]]) for run in runs)
            assert_close(outputs, expected, tolerance(scheme))


@needs_gpu
@pytest.mark.thorough
@pytest.mark.parametrize("scheme", SCHEMES[:4])
def test_each_scheme_is_right_on_the_gpu(scheme):
    # It computes in floats, and so may end on the next step of an integer result.
    options, steps = ({"io_type": ("float32", "int8")}, 1) if scheme == "int8" else ({}, 0)
    dense, sparse = converted(to_tflite(build_model(network, SAMPLES[:1])), scheme, **options)
    call, bound = [SAMPLES[:1]], max(tolerance(scheme), 1e-3)
    expected = run_tflite(dense, call)
    check_compiled(sparse, [call], [expected], gpu=True, tolerance=bound, steps=steps)


def table(b, x):
    ids = b.cast(b.minimum(b.abs(x[:, 0, 0]) * 20, 127), DType.INT32)
    return b.gather(b.constant(pruned(128, 64)), ids)


def batched(b, x):
    return b.add(ops.BatchMatMul(x, b.constant(pruned(4, 32, 64))))


def loop(b, x):
    weights, start = b.constant(pruned(256, 256)), b.cast(b.sum(x, range(4)) > 1e9, DType.INT32)

    def step(i, h):
        return [i + 1, b.tanh(b.add(ops.FullyConnected(h, weights)))]

    return b.while_loop(lambda i, h: i < 2, step, [start, b.reshape(x, [2, 256])])[1]


@pytest.mark.parametrize("scheme", mostly_thorough("float16", None, "dynamic", "int8"))
@pytest.mark.parametrize("function", [table, batched, loop])
def test_tables_products_and_loops(function, scheme):
    dense, sparse = converted(to_tflite(build_model(function, SAMPLES[:1])), scheme)
    assert len(sparse) < len(dense) or (function, scheme) == (table, "int8")  # it has a zero point
    for xnnpack in False, True:
        expected, run = run_tflite(dense, [SAMPLES[:1]], xnnpack), interpreter(sparse, xnnpack)
        for _ in range(2):
            assert_close(invoke(run, [SAMPLES[:1]]), expected, 2 * tolerance(scheme))


@pytest.mark.thorough
def test_an_old_release_gets_the_forms_that_it_has():
    source = to_tflite(build_model(network, SAMPLES[:1]))
    pairs = [converted(source, scheme, target_runtime="2.3") for scheme in SCHEMES[:4]]
    results = run_in_tensorflow_2_3([(sparse, [SAMPLES[:1]]) for _, sparse in pairs])
    for scheme, (dense, sparse), outputs in zip(SCHEMES, pairs, results, strict=False):
        assert len(sparse) < len(dense)
        assert_close(outputs, run_tflite(dense, [SAMPLES[:1]]), tolerance(scheme))


def test_a_rewrite_keeps_the_readers_that_hold_densify_on_the_cpu():
    _, sparse = converted(to_tflite(build_model(network, SAMPLES[:1])), "float16")
    assert lite_ops(sparse)["RANK"] == 3
    assert lite_ops(tucano.convert(sparse).data) == lite_ops(sparse)


def test_dense_weights_stay_as_they_are_with_a_warning():
    source = to_tflite(build_model(lambda b, x: network(b, x, share=0.9), SAMPLES[:1]))
    conversion = tucano.convert(source, sparse=True)
    assert conversion.data == tucano.convert(source).data
    assert "no weights have enough zeros" in conversion.warnings[0]


@pytest.mark.parametrize("runtime", ["micro", "ethos-u", "gpu", "2.1"])
def test_a_target_without_densify_is_refused(runtime):
    with pytest.raises(tucano.UsageError, match="cannot expand sparse weights"):
        tucano.convert(b"", sparse=True, target_runtime=runtime)


def test_the_drop_in_option_quantizes_nothing_by_itself():
    source = to_tflite(build_model(network, SAMPLES[:1]))
    converter = lite.TFLiteConverter._of(source)
    converter.optimizations = [lite.Optimize.EXPERIMENTAL_SPARSITY]
    assert converter.convert() == tucano.convert(source, sparse=True).data
    converter.optimizations = [lite.Optimize.DEFAULT, lite.Optimize.EXPERIMENTAL_SPARSITY]
    assert converter.convert() == tucano.convert(source, sparse=True, quantize="dynamic").data


def _sparse_file(function, x):
    """As other tools write it: a DENSIFY, a DEQUANTIZE and no RANK."""

    def model(b, x):
        sparse = sparse_form(ArrayTensor(pruned(128, 32).astype(np.float16)), np.inf)
        return function(b, x, b.add(ops.Dequantize(b.add(ops.Densify(constant(sparse))))))

    return to_tflite(build_model(model, x))


def test_a_rewrite_gives_another_tools_file_such_readers():
    def layer(b, x, weights):
        bias = b.add(
            ops.Dequantize(b.constant(np.linspace(-1, 1, 128, dtype=np.float16))), folding=False
        )
        return b.add(ops.FullyConnected(x, weights, bias))

    source = _sparse_file(layer, x := SAMPLES[0, 0])
    data = tucano.convert(source).data
    assert lite_ops(data)["RANK"] == 1
    assert_close(run_tflite(data, [x], xnnpack=True), run_tflite(source, [x]), 1e-5)


def test_a_lookup_in_another_tools_file_is_right_beside_xnnpack():
    ids = np.arange(9, dtype=np.int32)
    source = _sparse_file(lambda b, ids, rows: b.tanh(b.gather(rows, ids)) + 1, ids)
    data = tucano.convert(source).data
    assert_close(run_tflite(data, [ids], xnnpack=True), run_tflite(source, [ids]), 1e-5)


@pytest.mark.parametrize("scheme", [None, "float16", "dynamic"])
def test_a_tied_table_is_stored_once(scheme):
    def model(b, ids):
        rows = b.constant(pruned(512, 64))
        return b.add(ops.FullyConnected(b.tanh(b.gather(rows, ids)), rows))

    ids = np.arange(9, dtype=np.int32)
    dense, sparse = converted(to_tflite(build_model(model, ids)), scheme)
    assert len(sparse) < 21_000
    assert_close(run_tflite(sparse, [ids], True), run_tflite(dense, [ids]), tolerance(scheme))


def test_weights_that_another_op_needs_dense_are_not_stored_twice():
    def model(b, x):
        weights = b.constant(pruned(128, 32))
        return b.add(ops.FullyConnected(x, weights)), weights * x[0]

    dense, sparse = converted(to_tflite(build_model(model, SAMPLES[0, 0])), None)
    assert sparse == dense
