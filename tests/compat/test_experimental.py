"""`lite.experimental`, used as TensorFlow's guides use it."""

import csv
import io

import numpy as np
import pytest

import tucano
from tests.support import assert_close, build_model, random_array, run_tflite, to_tflite
from tests.support.lite import lite_ops
from tucano import ops
from tucano.compat import convert, lite, v1

Debugger, Options = (
    lite.experimental.QuantizationDebugger,
    lite.experimental.QuantizationDebugOptions,
)
SAMPLES = random_array((12, 1, 32), low=-1, high=1)


def network(b, x):
    """The weights of `coarse` have an outlier on an input that is always zero."""
    for name, activation in ("fine", "RELU"), ("coarse", "NONE"), ("out0", "NONE"):
        b.origins = (name,)
        weights = random_array((32, 32), seed=len(name), low=-0.3, high=0.3)
        weights[0] *= name != "fine"
        weights[:, 0] = 40 if name == "coarse" else weights[:, 0]
        x = b.add(ops.FullyConnected(x, b.constant(weights), activation=ops.Activation[activation]))
        x.name = name
    return x


FLOAT = to_tflite(build_model(network, SAMPLES[0]))


def dataset():
    return ([x] for x in SAMPLES)


def converter():
    made = lite.TFLiteConverter.from_saved_model(FLOAT)
    made.optimizations, made.representative_dataset = [lite.Optimize.DEFAULT], dataset
    return made


def rows(debugger):
    debugger.run()
    debugger.layer_statistics_dump(file := io.StringIO())
    return {row["tensor_name"]: row for row in csv.DictReader(io.StringIO(file.getvalue()))}


def steps(row):
    return float(row["mean_squared_error"]) ** 0.5 / float(row["scale"])


def test_the_debugger_takes_the_datasets_that_a_converter_takes():
    def keyed():
        return (("serving_default", {"in0": x}) for x in SAMPLES)

    model = Debugger(converter=converter()).get_debug_quantized_model()
    plain, wrapped = (
        rows(Debugger(quant_debug_model_content=model, debug_dataset=samples))
        for samples in (dataset, lite.RepresentativeDataset(keyed))
    )
    assert len(plain) == 3 and wrapped == plain


def test_the_debugger_finds_the_layer_that_loses_most_and_leaves_it_in_float():
    options = Options(
        layer_debug_metrics={"largest": lambda errors: np.abs(errors).max()},
        layer_direct_compare_metrics={"direct": lambda f, q, s, z: np.abs((q - z) * s - f).max()},
        model_debug_metrics={"distance": lambda f, q: np.abs(f[0] - q[0]).max()},
    )
    debugger = Debugger(converter=converter(), debug_dataset=dataset, debug_options=options)
    found = rows(debugger)
    assert [row["op_name"] for row in found.values()] == ["FULLY_CONNECTED"] * 3
    assert steps(found["fine"]) < 0.7 < steps(found["coarse"]) and steps(found["out0"]) < 0.7
    for row in found.values():
        expected = pytest.approx(float(row["max_abs_error"]), rel=1e-3)
        assert float(row["largest"]) == expected and float(row["direct"]) == expected

    debugger.options = Options(denylisted_nodes=["coarse"])
    selective = debugger.get_nondebug_quantized_model()
    assert "NumericVerify" not in lite_ops(selective)
    errors = [np.subtract(run_tflite(selective, [x]), run_tflite(FLOAT, [x])) for x in SAMPLES]
    assert np.abs(errors).max(axis=(1, 2, 3)).mean() < debugger.model_statistics["distance"] / 2


@pytest.mark.thorough
def test_a_calibrated_model_is_quantized_and_verified_as_a_whole():
    calibrating = converter()
    calibrating._experimental_calibrate_only = True
    calibrated = calibrating.convert()
    assert_close(run_tflite(calibrated, [SAMPLES[0]]), run_tflite(FLOAT, [SAMPLES[0]]))
    data = convert.mlir_quantize(
        calibrated, enable_numeric_verify=True, enable_whole_model_verify=True
    )
    options = Options(model_debug_metrics={"distance": lambda f, q: np.abs(f[0] - q[0]).max()})
    debugger = Debugger(None, data, None, FLOAT, dataset, options)
    last = rows(debugger)["out0"]
    assert float(last["max_abs_error"]) == pytest.approx(
        debugger.model_statistics["distance"], 1e-3
    )
    integers = convert.mlir_quantize(calibrated, fully_quantize=True)
    assert tucano.inspect(integers).signatures[0].inputs[0].dtype == "int8"
    floats = convert.mlir_quantize(calibrated, denylisted_ops=["FULLY_CONNECTED"])
    assert_close(run_tflite(floats, [SAMPLES[0]]), run_tflite(FLOAT, [SAMPLES[0]]))


@pytest.mark.thorough
def test_tensorflows_debugger_reads_our_debug_model():
    import tensorflow as tf

    data = Debugger(converter=converter()).get_debug_quantized_model()
    kinds = Debugger, tf.lite.experimental.QuantizationDebugger
    ours, theirs = (kind(quant_debug_model_content=data, debug_dataset=dataset) for kind in kinds)
    ours.run(), theirs.run()
    assert ours.layer_statistics.keys() == theirs.layer_statistics.keys()
    for name, metrics in ours.layer_statistics.items():
        for metric in "num_elements", "stddev", "mean_squared_error":  # theirs is with XNNPACK
            assert metrics[metric] == pytest.approx(theirs.layer_statistics[name][metric], 0.05)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (Debugger, "no model"),
        (lambda: Debugger(converter=lite.TFLiteConverter.from_saved_model(FLOAT)), "optimizations"),
        (lambda: Debugger(None, FLOAT, debug_dataset=dataset).run(), "no NumericVerify"),
        (lambda: Debugger(None, FLOAT).get_nondebug_quantized_model(), "no converter"),
        (lambda: Options({"a": len}, {"a": len}), "two metrics"),
        (lambda: convert.mlir_quantize(FLOAT), "_experimental_calibrate_only"),
        (lambda: tucano.convert(FLOAT, numeric_verify="layer"), "only integer"),
        (lite.experimental.Analyzer.analyze, "no model"),
        (lambda: lite.experimental.authoring.compatible(len), "only a tf.function"),
    ],
)
def test_what_is_missing_is_named(function, words):
    with pytest.raises(tucano.UsageError, match=words):
        function()


def test_the_analyzer_lists_the_file_and_what_the_gpu_leaves(capsys, tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(FLOAT)
    v1.lite.experimental.Analyzer.analyze(path, gpu_compatibility=True)
    text = capsys.readouterr().out
    assert "Op#0 FULLY_CONNECTED(T#0, T#1, T#-1) -> [T#2]" in text
    assert "T#0(in0) shape:[1, 32], type:FLOAT32" in text and "input 'in0': T#0" in text
    assert "looks compatible" in text and "WARNING" not in text
    unique = build_model(lambda b, x: b.add_all(ops.Unique(x[0])), SAMPLES[0])
    lite.experimental.Analyzer.analyze(model_content=to_tflite(unique), gpu_compatibility=True)
    assert "GPU COMPATIBILITY WARNING: 1 x UNIQUE" in capsys.readouterr().out


@pytest.mark.thorough
def test_authoring_tells_what_does_not_convert_and_where(capsys):
    import tensorflow as tf

    compatible, x = lite.experimental.authoring.compatible, tf.constant([[2.0, 1], [0, 3]])
    fine = compatible(tf.function(tf.cosh), raise_exception=True)
    assert_close([fine(x).numpy()], [np.cosh(x)])
    assert fine.get_compatibility_log() == []

    class Printer(tf.Module):
        @compatible
        @tf.function
        def text(self, x):
            return tf.strings.regex_replace(tf.strings.as_string(x), "0", "o")

    printer = Printer()
    assert printer.text(x).shape == printer.text(x).shape == (2, 2)
    warning, *places = printer.text.get_compatibility_log()
    assert "COMPATIBILITY WARNING" in warning and "SELECT_TF_OPS" in warning
    assert f"{__file__}:" in places[0] and capsys.readouterr().out.count(warning) == 1

    function = tf.function(lambda x: tf.strings.as_string(x))
    with pytest.raises(lite.experimental.authoring.CompatibilityError, match="AsString"):
        compatible(raise_exception=True)(function)(x)
    spec = lite.TargetSpec([lite.OpsSet.TFLITE_BUILTINS, lite.OpsSet.SELECT_TF_OPS])
    compatible(converter_target_spec=spec, raise_exception=True)(function)(x)
    spec.experimental_supported_backends = ["GPU"]
    on_gpu = compatible(converter_target_spec=spec)(function)
    on_gpu(x)
    assert "GPU" in on_gpu.get_compatibility_log()[0]
