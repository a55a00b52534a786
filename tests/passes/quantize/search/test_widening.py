"""The search, on networks with one known weak spot. Results are checked on inputs it never saw."""

import numpy as np
import pytest

import tucano
from tests.passes.quantize.search.test_judged import suppressed
from tests.passes.quantize.test_schemes import float_tensors, samples, signal_to_noise
from tests.support import build_model, run_tflite, to_tflite
from tests.support.command import DIGITS, tucano_command
from tests.support.networks import dense, named, spoiled, tflite_of, weights
from tucano import ops
from tucano.compat import lite
from tucano.frontends.tflite.reader import read_tflite
from tucano.ir import DType
from tucano.passes.quantize.samples import SampleFile

ROW = 1, 32
thorough = pytest.mark.thorough


def mildly_spoiled(b, x):
    return spoiled(b, x, offset=50.0)


def convert(function, scheme="int8", count=24, **options):
    source = tflite_of(function, samples(ROW)[0])
    data = samples(ROW, count)
    return source, tucano.convert(
        source, quantize=scheme, calibration=data, optimize=False, **options
    )


def widened(result):
    widening = result.quantization.widening
    return {op.node: op.after for op in widening.ops} if widening else {}


@pytest.fixture(scope="module")
def rescued(tmp_path_factory):
    return convert(spoiled, report=tmp_path_factory.mktemp("search") / "report.html")


def test_only_the_weak_spot_is_widened(rescued):
    source, result = rescued
    report = result.quantization
    assert widened(result)["lift"] == "float" and len(widened(result)) <= 3
    assert not {"first", "first/tanh"} & widened(result).keys()
    assert (
        report.widening.signal_to_noise["out0"]
        < 10
        < 20
        < signal_to_noise(source, result.data, ROW)
    )
    assert report.signal_to_noise["out0"] == pytest.approx(
        signal_to_noise(source, result.data, ROW), abs=2
    )
    assert max(report.widening.ops, key=lambda op: op.effect).node in ("lift", "drop")
    assert not result.warnings


def test_the_bytes_of_widening_are_near_those_of_the_file():
    def function(b, x):
        for i in range(6):
            x = dense(b, b.tanh(x), 128, f"layer{i}", seed=i)
        return x

    narrow, wide = (convert(function, min_snr=goal)[1] for goal in ("none", 60))
    extra = len(wide.data) - len(narrow.data)
    assert wide.quantization.widening.extra_bytes == pytest.approx(extra, abs=3000)


def test_what_was_widened_is_printed_with_its_cost(rescued):
    text = "\n".join(rescued[1].quantization.lines())
    assert "judged     on 6 that the fitting did not use" in text
    assert "% agreement (before widening: " in text
    assert " bytes and an estimated" in text and "ADD to float, at 'lift'" in text


def test_each_layer_is_tied_to_its_operators(rescued, tmp_path):
    (tmp_path / "m.tflite").write_bytes(rescued[1].data)
    operators = list(read_tflite(tmp_path / "m.tflite").main)
    layers = {layer.node: layer for layer in rescued[1].quantization.layers}
    for layer in layers.values():
        assert layer.op in [operators[position].name for _, position in layer.operators]
    assert sum(layer.effect for layer in layers.values()) == pytest.approx(1)
    assert (layers["lift"].precision, layers["lift"].widened_from) == ("float", "int8")
    first = operators[layers["first"].operators[-1][1]]
    scales = first.weights.type.quantization.scale
    assert layers["first"].weight_scales == (scales.min(), scales.max())
    assert layers["first"].scale == first.output.type.quantization.scale


def test_a_model_that_meets_the_aim_stays_wholly_int8():
    _, result = convert(lambda b, x: dense(b, b.relu(dense(b, x, 32)), 8, "last", 7))
    assert result.quantization.widening is None and len(float_tensors(result.data)) == 2


def test_a_ruined_result_is_refused_with_its_cause(tmp_path):
    source, target = tflite_of(spoiled, samples(ROW)[0]), tmp_path / "m.tflite"
    options = {"calibration": samples(ROW), "optimize": False, "widen": False}
    with pytest.raises(tucano.UnsupportedError, match=r"'out0' is only .* where 10 dB") as raised:
        tucano.convert(source, target, quantize="int8", **options)
    assert "of the noise is from ADD 'lift'" in raised.value.cause
    assert not target.exists()


def test_without_a_goal_it_is_only_warned_of():
    _, result = convert(spoiled, min_snr=None)
    assert not widened(result) and "dB above its noise" in result.warnings[0]
    assert any(line.startswith("noise ") and "lift" in line for line in result.quantization.lines())


def test_a_warning_of_noise_names_the_lost_winners_too():
    _, result = convert(lambda b, x: spoiled(b, x, 80.0), count=60, widen=False)
    assert "dB above its noise and keeps only" in result.warnings[0]


def test_integer_only_widens_to_16_bits_to_rescue():
    source, result = convert(lambda b, x: spoiled(b, x, 150.0), integer_only=True)
    assert set(widened(result).values()) == {"int16x8"} and len(float_tensors(result.data)) == 2
    assert signal_to_noise(source, result.data, ROW) > 19


@thorough
def test_integer_only_widens_a_passable_model_only_when_asked():
    _, result = convert(mildly_spoiled, integer_only=True)
    assert not widened(result) and "ops are widened to 16 bits" in result.warnings[0]
    source, result = convert(mildly_spoiled, integer_only=True, min_snr=25)
    assert signal_to_noise(source, result.data, ROW) > 24


@thorough
@pytest.mark.parametrize(
    ("target", "precisions"),
    [
        ("micro", {"int16x8", "float"}),
        ("ethos-u", {"int16x8"}),
        ("gpu", {"float"}),
        ("2.3", {"float"}),
    ],
)
def test_each_target_gets_what_it_runs(target, precisions):
    _, result = convert(mildly_spoiled, target_runtime=target)
    assert {"lift", "drop"} <= widened(result).keys()
    assert set(widened(result).values()) <= precisions
    assert result.quantization.signal_to_noise["out0"] >= 20


@pytest.mark.parametrize(
    ("scheme", "min_snr", "wider"),
    [("dynamic", 30, "float16"), pytest.param("int4", 14, None, marks=thorough)],
)
def test_weights_that_round_badly_are_stored_more_finely(scheme, min_snr, wider):
    def function(b, x):
        """A huge weight sets the scale of each row, and mostly meets a zero."""
        matrix = np.array(weights(b, 64, 64).array)
        matrix[:, 0] = 100 * np.sign(matrix[:, 0])
        y = b.relu(dense(b, x, 64, "first")) * np.float32([0, *[1] * 63])
        return dense(
            b, named(b, "coarse", ops.FullyConnected(y, b.constant(matrix))), 32, "last", 7
        )

    source, result = convert(function, scheme, min_snr=min_snr)
    assert signal_to_noise(source, result.data, ROW) > min_snr - 1
    assert widened(result).keys() <= {"coarse"} or not wider


def test_winners_are_kept_where_decibels_would_do():
    def function(b, x):
        return named(
            b,
            "logits",
            ops.Add(dense(b, b.relu(dense(b, x, 32)), 80, "last", 7), b.constant(-300.0)),
        )

    source, result = convert(function, count=60)
    before = result.quantization.widening
    assert before.signal_to_noise["out0"] > 40 and before.agreement["out0"] < 0.9
    unseen = samples(ROW, 40, seed=500)
    wanted, got = ([run_tflite(m, [x])[0].argmax() for x in unseen] for m in (source, result.data))
    assert np.mean(np.equal(wanted, got)) >= 0.9


def test_ids_are_judged_by_the_scores_before_them():
    _, result = convert(lambda b, x: b.add(ops.ArgMax(spoiled(b, x), b.constant(1))))
    assert result.quantization.judged_by == {"out0": ["last"]}
    assert "lift" in widened(result) and result.quantization.agreement["out0"] >= 0.95


def test_a_clipped_mask_is_not_blamed(tmp_path):
    def function(b, x):
        mask = named(b, "mask", ops.Mul(b.cast(x < -0.5, x.dtype), b.constant(-1e9)))
        scores = named(b, "masked", ops.Add(dense(b, x, 32), mask))
        return mildly_spoiled(b, b.add(ops.Softmax(scores)) * 16)

    _, result = convert(function, min_snr=None)
    layers = {layer.node: layer for layer in result.quantization.layers}
    assert result.quantization.noisiest()[0].node in ("lift", "drop")
    assert layers["mask"].effect < 0.001 and layers["masked"].effect < 0.05
    assert layers["mask"].loss < 1


@thorough
def test_a_weak_spot_inside_a_loop_is_found():
    def function(b, x):
        def body(i, y):
            return i + 1, spoiled(b, y)

        return b.while_loop(lambda i, _: i < 2, body, [b.constant(0), dense(b, x, 32, "outer")])[1]

    source, result = convert(function)
    assert "lift" in widened(result) and "outer" not in widened(result)
    assert signal_to_noise(source, result.data, ROW) > 19


def test_a_loop_that_gives_only_ids_is_judged_by_its_first_pass():
    def function(b, x):
        def body(i, _, last):
            scores = spoiled(b, x + b.gather(weights(b, 32, 32, seed=9), last))
            return i + 1, last, b.cast(b.add(ops.ArgMax(scores, b.constant(1))), DType.INT32)

        start = b.constant([0])
        return b.while_loop(lambda i, *_: i < 3, body, [b.constant(0), start, start])[1]

    _, result = convert(function, count=12)
    report = result.quantization
    assert report.widening.signal_to_noise["out0"] < 10 < 20 < report.signal_to_noise["out0"]
    assert report.judged_by == {"out0": ["last"]} and "lift" in widened(result)


def test_layers_that_no_figure_covers_are_warned_of():
    _, result = convert(suppressed, count=4, widen=False)
    assert any("the 1 layer behind a suppression" in each for each in result.warnings)
    _, result = convert(suppressed, count=4)
    assert "FULLY_CONNECTED" in {each.op for each in result.quantization.widening.ops}


@pytest.mark.parametrize("is_first", [True, False])
def test_layers_behind_a_random_op_are_widened_unmeasured(is_first):
    def function(b, x):
        x = x if is_first else dense(b, x, 32, "outer")
        return spoiled(b, x + b.add(ops.RandomUniform(b.constant([1, 32]))) * 1e-3)

    source, result = convert(function, count=12)
    assert "lift" in widened(result) and "outer" not in widened(result)
    assert signal_to_noise(source, result.data, ROW) > 19


@thorough
def test_a_model_with_state_is_ranked():
    def function(b, x):
        handle = b.add(ops.VarHandle("sum", ""))
        b.add_all(ops.AssignVariable(handle, dense(b, x, 32, "outer")))
        return spoiled(b, b.add(ops.ReadVariable(handle, x.type)))

    _, result = convert(function)
    assert "lift" in widened(result) and "first" not in widened(result)


def test_a_metric_judges_instead():
    def cosine(expected, actual, inputs):
        assert inputs["in0"].shape == ROW
        a, b = expected["out0"].ravel(), actual["out0"].ravel()
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    source, result = convert(mildly_spoiled, metric=cosine, min_metric=0.999)
    assert result.quantization.widening.metric < 0.999 <= result.quantization.metric
    assert signal_to_noise(source, result.data, ROW) > 26


@thorough
@pytest.mark.parametrize(
    ("metric", "error", "message"),
    [
        (lambda *_: float("nan"), tucano.UnsupportedError, "`metric` gives only nan"),
        (lambda expected, _: expected["y"], tucano.UsageError, "`metric` failed on calibration"),
    ],
)
def test_a_metric_that_cannot_be_met_or_run_is_an_error(metric, error, message):
    with pytest.raises(error, match=message):
        convert(lambda b, x: dense(b, x, 4), metric=metric, min_metric=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_snr": "high"}, "no signal-to-noise ratio"),
        ({"min_snr": float("nan")}, "no signal-to-noise ratio"),
        ({"metric": min}, "Give both"),
        ({"metric": min, "min_metric": 1, "min_snr": 20}, "in place of"),
        ({"min_snr": 20, "calibration": None}, "only on samples"),
        ({"min_snr": 20, "quantize": None, "calibration": None}, "without a scheme"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(tucano.UsageError, match=message):
        tucano.convert(b"", **{"quantize": "dynamic", "calibration": samples(ROW)} | options)


@pytest.mark.parametrize(("count", "held_out"), [(1, 0), (3, 0), (4, 1), (64, 16), (1000, 100)])
def test_samples_are_held_out_unless_they_are_too_few(tmp_path, count, held_out):
    x = np.zeros((1, 1), np.float32)
    file = SampleFile(tmp_path / "samples", [x] * count, build_model(lambda b, x: x, x))
    fitting, judging = file.split(in_order=False)
    assert len(fitting) == count - held_out and len(judging) == (held_out or count)
    assert {*fitting, *judging} == set(range(count))
    assert file.split(in_order=True)[0] == list(range(count - held_out))


@thorough
def test_samples_that_the_others_do_not_cover_are_named_as_the_cause(tmp_path):
    data, source = samples(ROW, 4), tflite_of(lambda b, x: dense(b, x, 8), samples(ROW)[0])
    file = SampleFile(tmp_path / "samples", data, build_model(lambda b, x: x, data[0]))
    (unseen,) = file.split(in_order=False)[1]
    data[unseen] = data[unseen] * 100
    with pytest.raises(tucano.UnsupportedError, match="held out lie far beyond the others"):
        tucano.convert(source, quantize="int8", calibration=data, widen=False)


@thorough
def test_the_command_takes_decibels(tmp_path):
    flags = "--quantize", "int8", "--calibration", DIGITS / "samples.npz", "--min-snr", "55"
    done = tucano_command("convert", DIGITS / "saved_model", "-o", tmp_path / "m.tflite", *flags)
    assert "\nwidened " in done.out and "% agreement" in done.out


def digits_converter(**attributes):
    converter = lite.TFLiteConverter.from_saved_model(str(DIGITS / "saved_model"))
    converter.optimizations = [lite.Optimize.DEFAULT]
    images = np.load(DIGITS / "samples.npz")["image"][:20]
    converter.representative_dataset = lambda: ([image[None]] for image in images)
    for name, value in attributes.items():
        setattr(converter, name, value)
    return converter


@thorough
def test_the_drop_in_converter_widens_too():
    assert len(float_tensors(digits_converter(min_snr=65).convert())) > 2


def test_the_integer_op_set_never_widens():
    converter = digits_converter(min_snr=65)
    converter.target_spec.supported_ops = [lite.OpsSet.TFLITE_BUILTINS_INT8]
    with pytest.raises(tucano.UnsupportedError, match="are needed\n") as raised:
        converter.convert()
    assert "`min_snr = None`" in raised.value.remedy


def test_integers_that_lose_most_answers_are_rescued_whatever_the_decibels():
    def offset_logits(b, x):
        """All classes share a large offset, which counts as signal."""
        peak = b.max(x, [1], keep_dims=True) * 600
        return named(b, "logits", ops.Add(dense(b, x, 32, "layer"), peak))

    def converted(**options):
        model = build_model(offset_logits, samples(ROW)[0])
        model.signatures[0] = model.signatures[0]._replace(output_keys=["logits"])
        options |= {"quantize": "int8", "integer_only": True, "calibration": samples(ROW, 100)}
        return tucano.convert(to_tflite(model), optimize=False, **options).quantization

    plain = converted(min_snr=None)
    assert plain.signal_to_noise["logits"] > 30 and plain.agreement["logits"] < 0.5
    with pytest.raises(tucano.UnsupportedError, match=r"keeps only \d+% of its clear winners"):
        converted(widen=False)
    assert converted().agreement["logits"] > 0.9
