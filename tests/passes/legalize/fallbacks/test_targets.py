import numpy as np
import pytest

import tucano
from tests.support import (
    assert_close,
    build_model,
    lite_ops,
    networks,
    random_array,
    run_tflite,
    to_tflite,
)
from tests.support.files import read_bytes, unpacked
from tests.support.runtimes import for_target, run_in_micro, run_in_tensorflow_2_3
from tests.support.samples import TYPES, lstm, runnable_samples, sample_model, weighted
from tests.support.stages import as_stored, prepare_tflite
from tucano import ops
from tucano.backends.tflite.writer import write_tflite
from tucano.errors import UnsupportedError, UsageError
from tucano.ir import DType, Quantization
from tucano.passes.memory.arena import arena_bytes
from tucano.passes.quantize import Quantizer, Settings
from tucano.targets.litert import LiteRT
from tucano.targets.micro_resolver import resolver_lines
from tucano.targets.registry import find_target
from tucano.targets.releases import parse_release
from tucano.targets.requirements import required_runtime

X = random_array((2, 3))
# The samples in float32 or int8 that a target may refuse.
REFUSED = {
    "1.15": {
        "ATAN2", "DEPTH_TO_SPACE", "DIV", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR",
        "SCATTER_ND",
    },
    "2.3": {"ATAN2"},
    "micro": {
        "ATAN2", "LOCAL_RESPONSE_NORMALIZATION", "MATRIX_DIAG", "POW", "SCATTER_ND",
        "TOPK_V2", "WHERE",
    },
}  # fmt: skip


def hybrid(cls, shape, dtype=DType.INT8, **fields):
    return lambda b, x: weighted(b, cls, x, shape, dtype=dtype, **fields)


def half_weights(b, x):
    return x * b.add(ops.Dequantize(b.constant(random_array((4,), "f2"))))


def indexed_in_a_loop(b, x):
    def step(i, rows):
        update = b.expand_dims(x[0, i - 4], 0) * 2
        return [i + 1, b.add(ops.DynamicUpdateSlice(rows, update, b.vector([i, 0, 0])))]

    return b.while_loop(lambda i, _: i < 4, step, [b.constant(0), b.fill([4, 6, 4], 0)])[1]


def short_bounds(b, x):
    return b.add(ops.StridedSlice(x, *map(b.constant, ([0, 1], [1, 3], [1, 1]))))


def composite(b, x):
    definition = b.trace(lambda y: [b.tanh(y) * 2], [x.type]).graph
    return b.add(ops.StableHloComposite([x], definition, "twice"))


# Models on one float image, and the error that a change of their weights may cause.
FEATURES = {
    "hybrid dense": (hybrid(ops.FullyConnected, (8, 4), asymmetric_quantize_inputs=True), 0.03),
    "hybrid conv": (hybrid(ops.Conv2D, (3, 2, 2, 4)), 0.03),
    "hybrid int4": (hybrid(ops.FullyConnected, (8, 4), DType.INT4), 0.03),
    "float16 weights": (half_weights, 1e-5),
    "loop": (indexed_in_a_loop, 1e-5),
    "short bounds": (short_bounds, 0),
    "all indices batched": (lambda b, x: b.gather(x, [2], 2, batch_dims=1), 0),
    "products of rank 5": (
        lambda b, x: b.matmul(*[b.reshape(x, [2, 2, 2, 3, 4])] * 2, adj_y=True),
        1e-5,
    ),
    "composite": (composite, 1e-5),
    "lstm": (lambda b, x: lstm(b, b.reshape(x, [1, 24, 4])), 1e-5),
    "powers": (lambda b, x: [b.pow(x, 3), b.pow(x * x + 1, -1.5), b.pow(2, x)], 1e-5),
    "wide integers": (lambda b, x: b.transpose(b.cast(x * 5e8, DType.INT32), [3, 2, 1, 0]), 0),
    "narrowed index": (
        lambda b, x: b.cast(b.add(ops.ArgMax(x, b.constant(3), DType.INT64)), DType.FLOAT32),
        0,
    ),
}


def converted_cases(runtime):
    """(name, bytes for the runtime, inputs, what today's LiteRT gives before, tolerance)."""
    for name, kind in runnable_samples():
        model, inputs = sample_model(name, kind)
        expected = run_tflite(to_tflite(model), inputs)
        try:
            data = for_target(as_stored(model), runtime)
        except UnsupportedError:
            assert kind not in ("f32", "q8") or name.split()[0] in REFUSED[runtime], (name, kind)
            continue
        steps = {"q8": 2, "qu8": 2, "q16": 40}.get(kind, 0)
        assert runtime == "micro" or parse_release(required_runtime(model)[0]) <= parse_release(
            runtime
        )
        yield f"{name} {kind}", data, inputs, expected, steps
    for name, (function, tolerance) in FEATURES.items():
        model = build_model(function, *(inputs := [random_array((1, 4, 6, 4))]))
        expected = run_tflite(to_tflite(model), inputs)
        yield name, for_target(as_stored(model), runtime), inputs, expected, tolerance


def assert_agrees(name, results, expected, tolerance):
    """Quantized results may differ by `tolerance` steps."""
    assert not isinstance(results, str), f"{name}: {results}"
    for got, want in zip(results, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        bound = tolerance * (want.dtype.kind != "b")
        if want.dtype.kind == "f":
            bound = max(tolerance, 1e-5) * max(np.abs(want[np.abs(want) < 1e38]).max(initial=1), 1)
        assert np.abs(got.astype(float) - want).max(initial=0) <= bound, name


@pytest.mark.thorough
def test_micro_runs_what_is_made_for_it():
    for name, data, inputs, expected, tolerance in converted_cases("micro"):
        if name.endswith("i64") and name.startswith(("CAST", "BUCKETIZE")):
            inputs = [x.astype("i4") for x in inputs]
        assert_agrees(name, run_in_micro(data, inputs, len(expected)), expected, tolerance)


@pytest.mark.thorough
def test_tensorflow_2_3_runs_what_is_made_for_it():
    cases = []
    jobs = (cases.append(case) or case[1:3] for case in converted_cases("2.3"))
    results = run_in_tensorflow_2_3(jobs)
    for (name, _, _, expected, tolerance), result in zip(cases, results, strict=True):
        assert_agrees(name, result, expected, tolerance)


@pytest.mark.thorough
def test_the_fallbacks_for_a_very_old_release_keep_the_values():
    for name, data, inputs, expected, tolerance in converted_cases("1.15"):
        assert_agrees(name, run_tflite(data, inputs), expected, tolerance)


def test_what_a_target_has_is_left_alone():
    model, _ = sample_model("GELU", "q8")
    assert lite_ops(for_target(model, "2.9")) == {"GELU": 1}


def test_a_dense_layer_keeps_its_scales_and_its_integers_in_2_3():
    model, inputs = sample_model("FULLY_CONNECTED per channel", "q8")
    expected = run_tflite(to_tflite(model), inputs)
    assert required_runtime(model) == ("2.10.0", "FULLY_CONNECTED with a scale per channel")
    data = for_target(as_stored(model), "2.3")
    assert set(lite_ops(data)) == {"RESHAPE", "CONV_2D"}
    assert_close(run_tflite(data, inputs), expected)


def test_weights_that_lose_their_scales_are_reported():
    model = build_model(FEATURES["hybrid dense"][0], random_array((2, 4)))
    assert [code.version for code in unpacked(for_target(model, "2.3")).operatorCodes] == [3]
    assert ["accuracy may drop" in n.message for n in model.notes if n.kind == "warning"] == [True]


def test_dynamic_range_for_2_3_runs_there_and_keeps_the_scales_of_convolutions():
    def function(b, x):
        y = networks.conv(b, x, 32, spread=1000)
        return y * np.geomspace(1, 1000, 32, dtype=np.float32)

    x = random_array((1, 8, 8, 16))
    source = networks.tflite_of(function, x)
    direct = tucano.convert(source, quantize="dynamic", target_runtime="2.3", optimize=False).data
    hybrid = tucano.convert(source, quantize="dynamic", optimize=False).data
    later = tucano.convert(hybrid, target_runtime="2.3").data
    assert max(len(direct), len(later)) < 0.4 * len(source)
    for result in run_in_tensorflow_2_3([(direct, [x]), (later, [x])]):
        assert_agrees("dynamic", result, run_tflite(source, [x]), 0.01)


def test_kernels_that_are_wrong_in_2_3_are_left_in_float():
    def function(b, x):
        return [b.sum(x * x, [2]), b.tanh(x), b.sigmoid(x), networks.dense(b, x, 8)]

    x = random_array((2, 2, 16), low=-1, high=3)
    source = networks.tflite_of(function, x)
    results = [
        tucano.convert(source, quantize=scheme, calibration=[x], target_runtime="2.3").data
        for scheme in ("int8", "int16x8")
    ]
    for result in run_in_tensorflow_2_3([(data, [x]) for data in results]):
        assert_agrees("in float", result, run_tflite(source, [x]), 0.02)


@pytest.mark.parametrize(("release", "integer"), [("2.10", False), ("2.13", True)])
def test_the_int8_lstm_waits_for_the_release_that_computes_it_rightly(release, integer):
    x = random_array((1, 3, 8))
    options = {"quantize": "int8", "calibration": [x], "target_runtime": release}
    result = tucano.convert(networks.tflite_of(networks.lstm, x), **options)
    assert any("LSTM on int8 needs 2.13" in notice for notice in result.notices) != integer


def test_16x8_layers_stay_on_integers_in_a_release_that_does_not_know_their_bias_type():
    x = random_array((1, 8, 8, 3), low=-1, high=1)
    source = networks.tflite_of(networks.classifier, x)
    options = {"calibration": [x], "integer_only": True, "target_runtime": "2.3"}
    data = tucano.convert(source, quantize="int16x8", **options).data
    (result,) = run_in_tensorflow_2_3([(data, [x])])
    assert_agrees("16x8", result, run_tflite(source, [x]), 0.005)


def test_gelu_is_quantized_for_micro_and_a_polynomial_never():
    def function(b, x):
        return networks.named(b, "gelu", ops.Gelu(networks.dense(b, x, 32)))

    x = random_array((8, 32), low=-4, high=4)
    source = networks.tflite_of(function, x)
    options = {"quantize": "int8", "calibration": [x], "target_runtime": "micro"}
    result = run_in_micro(tucano.convert(source, **options).data, [x], 1)
    assert_agrees("gelu", result, run_tflite(source, [x]), 0.02)
    assert tucano.convert(source, integer_only=True, **options).result.operators["LOGISTIC"] == 1
    model = build_model(lambda b, x: b.add(ops.Erf(x)), x)
    quantizer = Quantizer(Settings("int8", integer_only=True).plan(), [x], LiteRT(), write_tflite)
    with pytest.raises(UnsupportedError, match="polynomial"):
        prepare_tflite(model, quantizer=quantizer)


def test_micro_multiplies_no_int16_by_int8_matrices():
    x, matrices = random_array((2, 4, 8)), random_array((2, 8, 3), seed=1)
    source = networks.tflite_of(lambda b, x: b.matmul(x, b.constant(matrices)), x)
    data = tucano.convert(source, quantize="int16x8", calibration=[x], target_runtime="micro").data
    assert_agrees("product", run_in_micro(data, [x], 1), [x @ matrices], 0.01)


def test_dynamic_range_warns_where_the_target_has_one_scale():
    source = networks.tflite_of(lambda b, x: networks.dense(b, x, 32), random_array((1, 32)))
    (warning,) = tucano.convert(source, quantize="dynamic", target_runtime="2.3").warnings
    assert "accuracy may drop" in warning


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
def test_relu6_is_rescaled_for_micro(scheme):
    x = random_array((1, 64), low=-20, high=20)
    source = networks.tflite_of(lambda b, x: b.add(ops.Relu6(x)), x)
    options = {"calibration": [x], "integer_only": True, "target_runtime": "micro"}
    data = tucano.convert(source, quantize=scheme, **options).data
    assert_agrees(scheme, run_in_micro(data, [x], 1), run_tflite(source, [x]), 0.03)


def test_weights_that_are_quantized_anew_cause_no_warning_about_their_old_form():
    x = random_array((1, 4, 6, 4))
    options = {"quantize": "int8", "calibration": [x], "target_runtime": "micro"}
    assert not tucano.convert(networks.tflite_of(half_weights, x), **options).warnings


def test_uint8_layers_become_int8_from_end_to_end():
    def function(b, x):
        return weighted(b, ops.Conv2D, weighted(b, ops.Conv2D, x, (4, 1, 1, 4)), (2, 1, 1, 4))

    model = build_model(function, TYPES["qu8"].with_shape((1, 2, 2, 4)))
    assert lite_ops(for_target(as_stored(model), "micro")) == {"QUANTIZE": 2, "CONV_2D": 2}


def test_the_error_names_every_op_and_the_release_that_it_needs():
    def function(b, x):
        b.origins = ("angle",)
        return [b.atan2(x, x + 1), b.atan2(x, x), b.add(ops.RandomUniform(b.constant([2])))]

    with pytest.raises(UnsupportedError) as caught:
        for_target(build_model(function, X), "2.3")
    assert "ATAN2 version 1 needs 2.10, at 'angle' and 1 more" in str(caught.value)
    assert "RANDOM_UNIFORM version 1 needs 2.8" in str(caught.value)


@pytest.mark.parametrize("runtime", ["", "2", "1.2", "3.0", "latest", "Micro", "2.x"])
def test_an_unknown_runtime_is_refused(runtime):
    with pytest.raises(UsageError, match="is not a runtime"):
        find_target(runtime).has(ops.Add)


def test_what_the_quantizer_may_ask():
    old, new, micro = find_target("2.3"), find_target("2.17"), find_target("micro")
    dense = ops.FullyConnected
    assert [t.has(ops.Gelu) for t in (old, new, micro)] == [False, True, False]
    assert [t.has_hybrid(dense) for t in (old, new, micro)] == [True, True, False]
    assert [t.has_per_channel(dense, hybrid=False) for t in (old, new, micro)] == [
        False,
        True,
        True,
    ]
    assert [t.has_per_channel(dense, hybrid=True) for t in (old, new, micro)] == [
        False,
        True,
        False,
    ]
    assert [t.reads_bias_type for t in (old, new, LiteRT())] == [False, True, True]
    (op,) = sample_model("EXP", "q8")[0].main
    assert micro.objection(op) == "EXP has no kernel for quantized int8"
    assert new.objection(op) is None


@pytest.mark.parametrize("is_cast", [False, True])
def test_micro_takes_int64_ids_as_int32(is_cast):
    def function(b, ids, compared):
        flat = b.reshape(ids, [-1])
        rows = b.gather(b.constant(X), b.cast(flat, DType.INT32) if is_cast else flat)
        return [rows, b.equal(ids, 0), b.equal(compared, 1 << 40)]

    ids, compared = np.int64([[1, 0, 1]]), np.int64([0, 1 << 40])
    model = build_model(function, ids, compared)
    results = run_in_micro(for_target(model, "micro"), [ids.astype("i4"), compared], 3)
    assert_close(results, [X[ids[0]], ids == 0, compared > 0])
    assert sum("becomes int32" in note.message for note in model.notes) == 1


def test_micro_gets_a_batch_of_one_also_inside_loops(tmp_path):
    def function(b, x):
        step = lambda i, y: [i + 1, b.tanh(y + b.full_like(y, 1))]  # noqa: E731
        y = b.while_loop(lambda i, _: i < 3, step, [b.constant(0), x])[1]
        return [y, b.add(ops.ArgMax(y, b.constant(1), DType.INT64))]

    model = build_model(function, X, open_axes=[0])
    y, index = run_tflite(to_tflite(model), [X[:1]])
    data = for_target(model, "micro")
    assert not any(
        t.shapeSignature is not None for g in unpacked(data).subgraphs for t in g.tensors
    )
    assert_close(run_in_micro(data, [X[:1]], 2), [y, index.astype("i4")])
    assert any("'out1' becomes int32" in note.message for note in model.notes)
    assert read_bytes(data, tmp_path).main.inputs[0].shape == (1, 3)


def test_micro_refuses_other_open_sizes():
    with pytest.raises(UnsupportedError, match="--input in0="):
        for_target(build_model(lambda b, x: x + 1, X, open_axes=[1]), "micro")
    sliced = build_model(lambda b, x, n: b.slice(x, [0, 0], [n, 1]), X, np.int32(1))
    with pytest.raises(UnsupportedError, match="shapes must be static"):
        for_target(sliced, "micro")


def test_the_resolver_lines_and_an_arena_that_is_enough_but_not_lavish():
    def function(b, x):
        y = b.add(ops.Quantize(x), x.type.with_dtype(DType.INT8, Quantization(1 / 16)))
        y = weighted(b, ops.Conv2D, y, (16, 3, 3, 4))
        return b.add(ops.Dequantize(b.pad(y, [[0, 0], [1, 1], [0, 0], [0, 0]])))

    model = build_model(function, x := random_array((1, 32, 32, 4)))
    data = for_target(model, "micro")
    assert resolver_lines(model) == [
        "tflite::MicroMutableOpResolver<4> resolver;",
        "resolver.AddConv2D();",
        "resolver.AddDequantize();",
        "resolver.AddPad();",
        "resolver.AddQuantize();",
    ]
    arena = arena_bytes(model)
    run_in_micro(data, [x], 1, arena)
    with pytest.raises(RuntimeError):
        run_in_micro(data, [x], 1, arena * 4 // 5)


def test_micro_reaches_uint8_from_float_by_way_of_int8():
    model = build_model(lambda b, x: b.add(ops.Quantize(x), TYPES["qu8"].with_shape(X.shape)), X)
    expected = run_tflite(to_tflite(model), [X])
    assert_close(run_in_micro(for_target(as_stored(model), "micro"), [X], 1), expected)


def test_an_int16_dense_layer_above_rank_2_stays_on_integers_in_2_3():
    def function(b, x):
        return weighted(b, ops.FullyConnected, x, (3, 4), per_channel=False, keep_num_dims=True)

    model = build_model(function, TYPES["q16"].with_shape((2, 2, 4)))
    inputs = [random_array((2, 2, 4), "int16", low=-9000, high=9000)]
    expected = run_tflite(to_tflite(model), inputs)
    data = for_target(as_stored(model), "2.3")
    assert set(lite_ops(data)) == {"FULLY_CONNECTED", "RESHAPE"}
    assert_agrees("dense", *run_in_tensorflow_2_3([(data, inputs)]), expected, 2)
