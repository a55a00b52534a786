"""A verification must fail on wrong models and pass right ones."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import tucano
from tests.support import build_model, networks, random_array, run_tflite
from tests.support.command import tucano_command
from tests.support.corruptions import CORRUPTIONS, corrupted
from tests.support.lite import to_tflite
from tests.support.networks import classifier, conv, dense, tflite_of
from tests.support.random_graphs import Backend, RandomGraph, random_inputs
from tucano import ops
from tucano.backends.tensorflow.write import write_graph_def
from tucano.ir import DType
from tucano.runtime.runners import CompiledRunner, LiteRunner

ROW = random_array((1, 16))
IMAGE = random_array((1, 8, 8, 3))


class InProcess:
    """Spares the start of five processes for each verification."""

    def __init__(self, name, kind, *arguments):
        self._target = kind(*arguments)

    def call(self, method, *arguments):
        try:
            return getattr(self._target, method)(*arguments)
        except (RuntimeError, ValueError) as error:
            raise tucano.VerificationError(str(error)) from None

    def close(self):
        pass


@pytest.fixture(autouse=True)
def _without_processes_or_tensorflow(monkeypatch):
    monkeypatch.setattr("tucano.runtime.runners.Remote", InProcess)
    monkeypatch.setattr("tucano.frontends.tensorflow.runner.find_spec", lambda _: None)


def verify(first, second, *inputs, **options):
    inputs = inputs or [ROW]
    return tucano.verify(tflite_of(first, *inputs), tflite_of(second, *inputs), **options)


def graph_def_of(function, *inputs):
    with TemporaryDirectory() as folder:
        options = {"text": False, "fake_quant": True, "allow_custom_ops": False}
        write_graph_def(build_model(function, *inputs), path := Path(folder, "model"), **options)
        return path.read_bytes()


def verdicts(verification):
    return [difference.verdict for difference in verification.differences]


def calibrated(source, like, scheme="int8", **options):
    samples = [random_array(like.shape, seed=i, low=-1, high=1) for i in range(32)]
    options |= {"calibration": samples} if scheme.startswith("int") else {}
    return tucano.convert(source, quantize=scheme, verify=True, **options)


def best_class(b, scores):
    return b.add(ops.ArgMax(scores, b.constant(np.int32(1))))


def with_mask(b, x, seed):
    return dense(b, x, 4, seed=seed) * 0.01 + b.constant(np.float32([0, -1e9, 0, 0]))


HARD_TO_TELL = {
    "tiny": lambda b, x, seed: dense(b, x, 2, seed=seed) * 1e-9,
    "offset": lambda b, x, seed: dense(b, x, 2, seed=seed) * 0.01 + 1000,
    "masked": with_mask,
    "many classes": lambda b, x, seed: b.add(ops.Softmax(dense(b, x, 1000, seed=seed) * 0.01)),
    "NaN": lambda b, x, seed: b.log(x - 50) * seed,
    "dead": lambda b, x, seed: b.relu(x - 50) * seed,
    "saturated": lambda b, x, seed: b.tanh(b.square(x) * (1e5 * seed)),
    "one class": lambda b, x, seed: best_class(b, dense(b, x, 2, seed=seed)),
    "rarely true": lambda b, x, seed: b.add(ops.Equal(x, b.constant(np.float32(seed)))),
    "clamp": lambda b, x, seed: b.relu6(x) if seed == 1 else b.relu(x),
}  # fmt: skip


@pytest.mark.parametrize("name", HARD_TO_TELL)
@pytest.mark.parametrize("data", [None, ROW * 0], ids=["seeded", "zeros"])
def test_outputs_that_hide_a_difference(name, data):
    if name == "clamp" and data is not None:
        data = ROW * 100
    one, other = (lambda b, x, seed=seed: HARD_TO_TELL[name](b, x, seed) for seed in (1, 2))
    assert verdicts(verify(one, other, data=data)) == ["DIFFERENT"]
    assert verdicts(verify(one, one, data=data)) == ["same"]


@pytest.mark.parametrize(
    ("function", "flaw"),
    [
        (lambda b, x: b.log(-1 - b.square(x)), "all NaN"),
        (lambda b, x: b.relu(-b.square(x)), "all zero"),
        (lambda b, x: dense(b, b.relu(-b.square(x)), 4), "constant"),
        (lambda b, x: b.tanh(b.square(x) + 20), "constant"),
        (lambda b, x: b.add(ops.Where(b.square(x) < -1)), "empty"),
    ],
)
def test_what_no_inputs_prove_fails_and_the_remedy_works(function, flaw):
    verification = verify(function, function)
    assert verdicts(verification) == ["UNPROVEN"] and not verification.passed
    assert flaw in verification.differences[0].mismatch
    assert not verify(function, function, data=ROW).passed
    assert verify(function, function, data=ROW, tolerance=1e-4).passed == (flaw != "all NaN")


def test_another_batch_size_is_no_proof():
    def dead(b, x):
        return dense(b, b.relu(-b.square(x)), 4)

    model = to_tflite(build_model(dead, ROW, open_axes=[0]))
    assert verdicts(tucano.verify(model, model)) == ["UNPROVEN"]


def test_an_unproven_result_is_not_written(tmp_path):
    source = tflite_of(lambda b, x: [b.relu(-b.square(x)), b.tanh(x)], ROW)
    with pytest.raises(tucano.VerificationError, match="UNPROVEN   out0") as raised:
        tucano.convert(source, tmp_path / "out.tflite", verify=True)
    assert "`data`" in raised.value.remedy and not list(tmp_path.iterdir())


def test_outputs_that_no_input_could_change_need_no_proof():
    def model(seed):
        return lambda b, x: [b.add(ops.ZerosLike(x)), b.tanh(networks.weights(b, 2, 2, seed=seed))]

    assert verify(model(1), model(1)).passed
    assert verdicts(verify(model(1), model(2))) == ["same", "DIFFERENT"]
    constant = tflite_of(lambda b: b.constant(np.float32([1, 1])))
    assert tucano.verify(constant, constant).passed


def test_a_constant_decision_passes_beside_scores_that_vary():
    def function(b, x):
        return [y := dense(b, x, 4), b.square(y) < -1]

    verification = verify(function, function)
    assert verification.passed and "all zero" in verification.differences[1].remark


def test_noise_around_zero_is_no_difference_but_a_small_signal_is():
    def residue(factor, signal=0):
        return lambda b, x: b.tanh(x) * factor / factor - b.tanh(x) + x * signal

    assert not np.array_equal(*(run_tflite(tflite_of(residue(f), ROW), [ROW]) for f in (3, 7.7)))
    assert verify(residue(3), residue(7.7)).passed
    assert verify(residue(3), residue(7.7), tolerance=1e-3).passed
    assert not verify(residue(3), residue(3, signal=5e-5)).passed


def test_rounding_does_not_excuse_a_floor_that_falls_the_other_way():
    def floor(less):
        return lambda b, x: b.floor(x - less)

    whole = np.arange(1, 17, dtype=np.float32)[None]
    assert not verify(floor(0), floor(1e-7), data=whole).passed


def test_the_input_of_a_root_is_not_made_negative():
    source = graph_def_of(lambda b, x: b.cast(b.sqrt(x), DType.INT32), ROW)
    assert tucano.convert(source, verify=True).verification.passed


def test_a_tolerance_is_a_share_of_the_size():
    def scaled(factor):
        return lambda b, x: x * (1e-6 * factor)

    assert verify(scaled(1), scaled(1.01), tolerance=0.011).passed
    assert not verify(scaled(1), scaled(1.01), tolerance=0.009).passed


def test_every_row_of_a_table_may_be_read():
    def lookup(last):
        table = np.float32([*range(7), last])
        return lambda b, ids: b.add(ops.Gather(b.constant(table), ids))

    assert not verify(lookup(7), lookup(8), np.zeros(32, np.int32)).passed


def test_rows_of_an_open_batch_are_told_apart():
    plain, mixed = (
        to_tflite(build_model(function, ROW, open_axes=[0]))
        for function in (lambda b, x: b.tanh(x), lambda b, x: b.tanh(x[::-1]))
    )
    assert not tucano.verify(plain, mixed).passed


def test_random_numbers_are_not_called_a_difference():
    def function(b, x):
        noise = networks.named(b, "noise", ops.RandomUniform(b.constant(np.int32([1, 16]))))
        return networks.named(b, "y", ops.Add(x, noise))

    source = graph_def_of(function, ROW)
    with pytest.raises(tucano.VerificationError, match=r"UNPROVEN.*random") as raised:
        tucano.convert(source, verify=True)
    node = raised.value.remedy.split("'")[1]
    assert tucano.convert(source, inputs=["in0", node], verify=True).verification.passed


@pytest.mark.parametrize("scheme", ["float16", "dynamic", "int8", "int16x8"])
def test_a_quantized_model_is_told_from_another(scheme):
    def model(seed):
        return tflite_of(lambda b, x: b.add(ops.Softmax(dense(b, x, 100, seed=seed) * 3)), ROW)

    result = calibrated(model(1), ROW, scheme)
    assert result.verification.passed and tucano.verify(model(1), result.data).passed
    assert not tucano.verify(model(2), result.data).passed


def test_a_quantized_output_must_follow_its_inputs():
    def function(b, x):
        return dense(b, x, 4) * 0.01 + b.constant(np.float32([0, 100, 200, 300]))

    source = tflite_of(function, ROW)
    with pytest.raises(tucano.VerificationError, match=r"UNPROVEN.*within a step"):
        calibrated(source, ROW, min_snr=None)
    # By default the layer is widened, and the output then follows.
    assert calibrated(source, ROW).quantization.widening


def test_a_quantized_class_may_flip_at_a_tie():
    def model(seed):
        return tflite_of(lambda b, x: best_class(b, dense(b, x, 50, seed=seed)), rows)

    rows = random_array((64, 16))
    result = calibrated(model(1), rows)
    assert result.verification.differences[0].error > 0
    assert not tucano.verify(model(2), result.data).passed


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_is_held_to_its_own_rounding(tmp_path, monkeypatch, policy):
    import keras

    from tests.support.keras import saved, seed_weights

    monkeypatch.setattr("tucano.frontends.tensorflow.runner.find_spec", lambda _: True)
    hidden = [keras.layers.Dense(16, "tanh", dtype=policy) for _ in range(3)]
    model = keras.Sequential([keras.Input([6]), *hidden, keras.layers.Dense(4)])
    seed_weights(model)
    verification = tucano.convert(saved(model, tmp_path), verify=True).verification
    assert verification.reference == "Keras" and verification.differences[0].error > 1e-4


def test_a_half_output_may_be_float32_where_the_target_cannot_cast(tmp_path, monkeypatch):
    import keras

    from tests.support.keras import saved, seed_weights

    monkeypatch.setattr("tucano.frontends.tensorflow.runner.find_spec", lambda _: True)
    model = keras.Sequential([keras.Input([6]), keras.layers.Dense(4, dtype="mixed_float16")])
    seed_weights(model)
    done = tucano.convert(path := saved(model, tmp_path), target_runtime="micro", verify=True)
    assert done.verification.reference == "Keras"
    assert done.result.signatures[0].outputs[0].dtype == "float32"
    model.set_weights([weight * 1.1 for weight in model.get_weights()])
    assert saved(model, tmp_path) == path and not tucano.verify(path, done.data).passed


def test_keras_is_called_as_predict_calls_it(tmp_path, monkeypatch):
    import keras

    from tests.support.keras import saved

    monkeypatch.setattr("tucano.frontends.tensorflow.runner.find_spec", lambda _: True)
    model = keras.Sequential([keras.Input([6, 6, 3], dtype="uint8"), keras.layers.Resizing(4, 5)])
    assert tucano.convert(saved(model, tmp_path), verify=True).verification.reference == "Keras"


@pytest.mark.parametrize("form", [{}, {"narrow_range": True}, {"num_bits": 12}])
def test_fake_quant_excuses_no_more_than_its_rounding(form):
    def model(gain):
        def function(b, x):
            x = b.add(ops.FakeQuant(x, -1.5, 1.5, **form))
            return b.add(ops.FakeQuant(dense(b, x, 8), -8.0, 8.0, 12)) * gain

        return graph_def_of(function, ROW)

    assert tucano.convert(model(1), verify=True).verification.passed
    assert tucano.convert(model(1), fake_quant=False, verify=True).verification.passed
    assert not tucano.verify(model(1), tucano.convert(model(1.05)).data).passed


def two_signatures(factor, keys=("first", "second"), shape=(2,)):
    inputs = np.ones(2, np.float32), np.ones(shape, np.float32)
    functions = (lambda b, x: x + 1), (lambda b, x: x * factor)
    model, other = map(build_model, functions, inputs)
    both = model.signatures + other.signatures
    model.signatures = [s._replace(key=key) for s, key in zip(both, keys, strict=False)]
    return to_tflite(model)


def test_every_signature_is_covered():
    x = np.float32([1, 2])
    for shape in (2,), (3,):
        found = tucano.verify(
            two_signatures(2, shape=shape), two_signatures(3, shape=shape), data=x
        )
        assert [d.name for d in found.differences if not d.passed] == ["second/out0"]
    data = {"first/in0": x, "second/in0": x * 100}
    assert (
        tucano.verify(two_signatures(2), two_signatures(3), data=data).differences[1].error == 200
    )

    whole, part = two_signatures(2), two_signatures(2, ["first"])
    assert [d.name for d in tucano.verify(whole, part).differences if not d.passed] == ["second"]
    assert tucano.verify(whole, part, signatures=["first"]).passed
    assert "'second'" in tucano.verify(part, whole).skipped[0]


def sharing_a_variable(keys, factor):
    x = np.float32([1, 2])

    def signature(key):
        def function(b, y):
            def initialize():
                return b.add_all(ops.AssignVariable(b.add(ops.VarHandle("v")), b.constant(x)))

            b.add_all(ops.CallOnce(b.trace(initialize, []).graph))
            handle = b.add(ops.VarHandle("v"))
            if key == "get":
                return y + b.add(ops.ReadVariable(handle, y.type))
            b.add_all(ops.AssignVariable(handle, y * factor if key == "put" else b.constant(x)))
            return -y

        return build_model(function, x).signatures[0]._replace(key=key)

    model = build_model(lambda b, y: y, x)
    model.signatures = list(map(signature, keys))
    return to_tflite(model)


@pytest.mark.parametrize("keys", [("get", "put"), ("put", "reset", "get")])
def test_what_one_signature_writes_is_read_by_another(keys):
    right, wrong = (sharing_a_variable(keys, factor) for factor in (2, 3))
    assert tucano.convert(right, verify=True).verification.passed
    assert [d.name for d in tucano.verify(right, wrong).differences if not d.passed] == ["get/out0"]


@pytest.mark.parametrize(
    ("kind", "engine", "place"),
    [
        (LiteRunner, "interpreter", "only with XNNPACK"),
        (LiteRunner, "without XNNPACK", "only without XNNPACK"),
        (CompiledRunner, "CompiledModel", "only in CompiledModel"),
    ],
)
def test_a_fault_of_one_runtime_is_found(monkeypatch, kind, engine, place):
    def faulty(self, signature, inputs, run=kind.run):
        return [y * (not self.engine.endswith(engine)) for y in run(self, signature, inputs)]

    source = graph_def_of(classifier, IMAGE)
    monkeypatch.setattr(kind, "run", faulty)
    with pytest.raises(tucano.VerificationError, match=place):
        tucano.convert(source, verify=True)


@pytest.mark.parametrize(
    ("function", "x", "reason"),
    [
        (lambda b, x: networks.lstm(b, x, 4), random_array((1, 3, 2)), "variable tensors"),
        (lambda b, x: b.cast(x * 100, DType.INT16), ROW, "no int16"),
        (lambda b, x: b.add(ops.Where(x > 0.5)), ROW, "known only during"),
    ],
)
def test_what_compiled_model_cannot_run_is_said(tmp_path, function, x, reason):
    (path := tmp_path / "model.tflite").write_bytes(tflite_of(function, x))
    code, out, _ = tucano_command("verify", path, path)
    assert code == 0 and "skipped    CompiledModel" in out and reason in out
    assert "and CompiledModel" not in out


def test_open_sizes_run_in_compiled_model():
    model = to_tflite(build_model(lambda b, x: conv(b, x, 4), IMAGE, open_axes=[0, 1, 2]))
    verification = tucano.verify(model, model)
    assert verification.passed and verification.candidate.endswith("and CompiledModel")


def two_heads(b, x):
    y = conv(b, x, 4)
    return [b.tanh(conv(b, y, 2, seed=4)), conv(b, y, 2, seed=5)]


def right_model(number):
    """A source and its conversion: first two networks, in float and int8, then random graphs."""
    if number < 4:
        source = tflite_of([classifier, two_heads][number % 2], IMAGE)
        source = calibrated(source, IMAGE).data if number > 1 else source
        # The samples lie within 1, and an integer model is not made for more.
        return source, tucano.convert(source).data, [IMAGE / 4 if number > 1 else IMAGE]
    inputs = random_inputs(number)

    def function(b, x, y):
        results = RandomGraph(Backend(b), number).build([x, y], 6)
        # Each is a tensor of its own, and varies even if the graph cancels itself.
        return [
            each + b.add(ops.Sin(x + y))[(0,) * x.rank] * (i + 2) for i, each in enumerate(results)
        ]

    source = graph_def_of(function, *inputs)
    return source, tucano.convert(source).data, inputs


MODELS = range(int(os.environ.get("TUCANO_EXAMPLES", "6")) * 4)


@pytest.mark.parametrize("number", MODELS)
def test_right_conversions_pass_and_corrupted_ones_fail(number):
    source, result, inputs = right_model(number)
    verification = tucano.verify(source, result)
    assert verification.passed, verification.lines()
    wanted = run_tflite(result, inputs)
    for corruption in CORRUPTIONS:
        if bad := corrupted(result, corruption, number):
            try:
                found = run_tflite(bad, inputs)
            except RuntimeError:  # a kernel refuses it
                with pytest.raises(tucano.VerificationError):
                    tucano.verify(source, bad)
                continue
            harms = corruption.__name__ == "swapped_outputs" or any(
                np.abs(a - b).max() > 0.02 * np.abs(a).max()
                for a, b in zip(wanted, found, strict=True)
            )
            assert not (harms and tucano.verify(source, bad).passed), corruption.__name__


def test_a_result_for_micro_is_not_held_to_what_xnnpack_makes_of_it():
    source = graph_def_of(lambda b, x: b.cast(b.equal(b.sqrt(x), 7), DType.FLOAT32) + x, ROW)
    squares = np.square(np.arange(16, dtype=np.float32))[None]
    done = tucano.convert(source, target_runtime="micro", verify=True, data=[squares])
    assert done.verification.passed
    assert done.verification.candidate.endswith(" without XNNPACK")
    assert "with and without" not in done.verification.candidate
