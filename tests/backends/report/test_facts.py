"""What the page is given to show, and that the flags which it offers do what it says."""

import shlex

import numpy as np
import pytest

import tucano
from tests.support import networks, random_array, report_models
from tests.support.command import tucano_command
from tests.support.report_models import ROW, facts_of
from tucano import ops, pipeline
from tucano.backends.report import advice


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


def converted(folder, source, *flags):
    (folder / "source.tflite").write_bytes(source)
    paths = [folder / "source.tflite", "-o", folder / "result.tflite", "--report", folder / "page"]
    outcome = tucano_command("convert", *paths, *flags)
    assert outcome.code == 0, outcome.err
    return facts_of(folder / "page")


def offered(facts, flag):
    return next((shlex.split(x["flags"]) for x in facts["advice"] if flag in x["flags"]), None)


def total(facts, field):
    return sum(node.get(field, 0) for node in facts["nodes"])


def save_samples(path, shape, count=12):
    np.savez(path, in0=random_array((count, *shape)))
    return path


def test_weights_that_signatures_share_count_once(page):
    source = report_models.shared_weights()
    for write in (
        lambda: tucano.inspect(source, html=page),
        lambda: tucano.convert(source, report=page),
    ):
        write()
        facts = facts_of(page)
        assert total(facts, "bytes") == total(facts, "sharedBytes") == 4 * (64 * 64 + 64)
        assert total(facts, "bytes") < facts["file"]["bytes"]


def test_weights_of_one_size_count_apart_if_they_differ(page):
    def function(b, x):
        return networks.dense(b, b.tanh(networks.dense(b, x, 64)), 64, seed=9)

    tucano.convert(networks.tflite_of(function, random_array((1, 64))), report=page)
    assert total(facts_of(page), "bytes") == 2 * 4 * (64 * 64 + 64)


@pytest.mark.parametrize("scheme", ["float16", "dynamic", "int4", "int8", "int16x8"])
def test_a_layer_has_the_precision_that_its_flag_names(scheme, page):
    source = networks.tflite_of(lambda b, x: networks.dense(b, x, 64), random_array((1, 256)))
    samples = [random_array((1, 256))] if scheme in ("int8", "int16x8") else None
    tucano.inspect(tucano.convert(source, quantize=scheme, calibration=samples).data, html=page)
    (layer,) = (node for node in facts_of(page)["nodes"] if node["op"] == "FULLY_CONNECTED")
    assert layer["precision"] == scheme
    assert layer["bytes"] > 0.9 * total(facts_of(page), "bytes")
    assert layer["time"] == max(node.get("time", 0) for node in facts_of(page)["nodes"])


def test_the_offered_scheme_shrinks_the_file(tmp_path):
    source = report_models.image_layers()
    before = converted(tmp_path, source)
    after = converted(tmp_path, source, *offered(before, "--quantize"))
    assert after["file"]["bytes"] < 0.4 * before["file"]["bytes"]
    assert not offered(after, "--quantize")


def test_the_offered_bound_is_met(tmp_path):
    source, micro = report_models.image_layers(), ("--target-runtime", "micro")
    before = converted(tmp_path, source, *micro)
    after = converted(tmp_path, source, *micro, *offered(before, "--max-arena"))
    assert after["memory"]["arena"] <= 0.75 * before["memory"]["arena"]
    assert not offered(after, "--max-arena")


def test_the_gpu_target_is_offered_only_where_it_helps(tmp_path):
    def left(facts):
        return next(x["left"] for x in facts["placements"] if "GPU" in x["engine"])

    source = report_models.loop()
    before = converted(tmp_path, source)
    assert left(before) and not left(converted(tmp_path, source, *offered(before, "gpu")))
    source = networks.tflite_of(lambda b, x: b.add(ops.Where(x > 0)), random_array((8,)))
    hopeless = converted(tmp_path, source)
    assert left(hopeless) and not offered(hopeless, "gpu")


def test_the_offered_layers_are_kept_in_float(tmp_path):
    source = report_models.weak_spot("-it's a/")
    samples = save_samples(tmp_path / "samples.npz", (16,))
    flags = "--quantize", "int8", "--calibration", samples, "--min-snr", "none"
    before = converted(tmp_path, source, *flags)
    after = converted(tmp_path, source, *flags, *offered(before, "--keep-float"))
    (offer,) = (x for x in before["advice"] if "--keep-float" in x["flags"])
    names = {before["nodes"][node]["name"] for node in offer["nodes"]}
    kept = [x["precision"] for x in after["quantization"]["layers"] if x["node"] in names]
    assert names and set(kept) == {"float"}


def test_integer_inputs_are_offered_for_micro(tmp_path):
    source, samples = report_models.image_layers(), save_samples(tmp_path / "s.npz", (24, 24, 1))
    flags = "--target-runtime", "micro", "--quantize", "int8", "--calibration", samples
    after = converted(
        tmp_path, source, *flags, *offered(converted(tmp_path, source, *flags), "--io")
    )
    assert after["interface"][0]["ends"][0][1].startswith("int8")


def test_a_kind_that_xnnpack_leaves_in_int8_is_offered_in_float(tmp_path):
    source = networks.tflite_of(lambda b, x: b.add(ops.Gelu(networks.dense(b, x, 256))), ROW)
    flags = "--quantize", "int8", "--calibration", save_samples(tmp_path / "s.npz", (16,))
    before = converted(tmp_path, source, *flags)
    after = converted(tmp_path, source, *flags, *offered(before, "--keep-float GELU"))
    assert before["placements"][0]["left"] and not after["placements"][0]["left"]


def test_the_scales_of_blocks_count_as_constants(page):
    source = networks.tflite_of(lambda b, x: networks.dense(b, x, 64), random_array((1, 256)))
    tucano.convert(source, quantize="int4", report=page)
    assert total(facts_of(page), "bytes") == 64 * 256 // 2 + 2 * 64 * 256 // 32 + 4 * 64


def test_a_result_for_tensorflow_has_no_figures_of_litert(tmp_path, page):
    tucano.convert(report_models.image_layers(), tmp_path / "result.pb", report=page)
    facts = facts_of(page)
    assert (facts["placements"], facts["memory"], facts["processor"]) == ([], None, None)


def test_int8_is_offered_with_ends_that_it_can_have(tmp_path):
    source = networks.tflite_of(lambda b, x: networks.dense(b, x, 8), ROW)
    samples = save_samples(tmp_path / "s.npz", (16,))
    flags = "--quantize", "int16x8", "--io-type", "int16", "--calibration", samples
    offer = offered(converted(tmp_path, source, *flags), "--quantize")
    assert converted(tmp_path, source, *flags, *offer)["interface"][0]["ends"][0][1][:4] == "int8"


def test_a_plan_is_offered_until_it_is_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = report_models.weak_spot()
    flags = "--quantize", "int8", "--calibration", save_samples(tmp_path / "s.npz", (16,))
    offer = offered(converted(tmp_path, source, *flags), "--save-plan")
    assert not offered(converted(tmp_path, source, *flags, *offer), "--save-plan")
    assert (tmp_path / offer[1]).exists()


def test_the_offer_of_the_gpu_says_that_sparse_has_to_go(tmp_path):
    def function(b, x):
        return b.add(ops.FullyConnected(x, b.constant(np.eye(256, dtype=np.float32)), None))

    facts = converted(tmp_path, networks.tflite_of(function, random_array((1, 256))), "--sparse")
    (offer,) = (x for x in facts["advice"] if "gpu" in x["flags"])
    assert offer["effect"].endswith("Leave --sparse out.")


def test_the_trial_counts_a_loop_as_unrolled(tmp_path, monkeypatch):
    # The file has 6 operators, and three trips of the loop's body make 9.
    monkeypatch.setattr(advice, "_MOST_TRIED", 8)
    assert not offered(converted(tmp_path, report_models.loop()), "gpu")


def test_a_fault_in_the_trial_is_told_and_spares_the_result(page, monkeypatch):
    monkeypatch.setattr(pipeline, "try_stages", lambda *_: {}["key"])
    conversion = tucano.convert(report_models.loop(), report=page)
    for notices in conversion.notices, [note["text"] for note in facts_of(page)["notes"]]:
        assert any("internal error: KeyError" in notice for notice in notices)
