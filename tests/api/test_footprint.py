"""`--max-arena` and `--strip`, and what becomes of a memory plan when its file is used again."""

import re
import subprocess
import sys

import pytest

import tucano
from tests.support import assert_close, build_model, lite_ops, random_array, run_tflite, to_tflite
from tests.support.arena import (
    assert_arena_is_tight,
    assert_same,
    bottlenecks,
    conv,
    offline_offsets,
    random_inputs,
)
from tests.support.files import packed, read_bytes, unpacked
from tests.support.report_models import facts_of
from tests.support.runtimes import run_in_micro
from tests.support.samples import weighted
from tucano import ops
from tucano.cli import main
from tucano.ir import Signature
from tucano.ir.clone import clone
from tucano.ops.work import multiply_adds

MODEL = bottlenecks(32)
SOURCE, INPUTS = to_tflite(MODEL), random_inputs(MODEL)
X = random_array((4, 256))
FLOATS = to_tflite(build_model(lambda b, x: b.tanh(b.tanh(x) * x) + X, X))


def for_micro(source, target=None, **options):
    return tucano.convert(source, target, target_runtime="micro", **options)


def cost(conversion):
    line = next(notice for notice in conversion.notices if "patches cost" in notice)
    return [int(number.replace(",", "")) for number in re.findall(r"([\d,]+) more", line)]


def test_a_tighter_bound_costs_more_and_changes_no_output(tmp_path):
    whole, costs = for_micro(SOURCE), []
    for bound in whole.arena - 1, whole.arena * 3 // 5:
        fitted = for_micro(SOURCE, max_arena=bound)
        assert fitted.arena <= bound
        assert_arena_is_tight(fitted, INPUTS)
        assert_same(run_in_micro(fitted.data, INPUTS, 1), run_in_micro(SOURCE, INPUTS, 1))
        assert_same(run_tflite(fitted.data, INPUTS), run_tflite(SOURCE, INPUTS))
        work = [
            sum(map(multiply_adds, m.ops())) for m in (read_bytes(fitted.data, tmp_path), MODEL)
        ]
        assert cost(fitted) == [work[0] - work[1], len(fitted.data) - len(whole.data)]
        costs.append(cost(fitted)[0] / work[1])
    assert costs[0] < costs[1] < 0.1


def conditioned(b, x, code):
    y = conv(b, x, 24, 3)
    return y * b.reshape(b.tanh(code), [1, 1, 1, 24])


@pytest.mark.parametrize(
    "layers",
    [
        conditioned,
        lambda b, x, _: b.add(ops.Prelu(conv(b, x, 24), b.constant(random_array((32, 32, 24))))),
        lambda b, x, _: conv(b, x, 24)[:, 1:-2, 3:],
        lambda b, x, _: (y := conv(b, x, 24)) - b.mean(y, 3, True),
        lambda b, x, _: weighted(
            b, ops.TransposeConv, x, (24, 3, 3, 1), output_shape=b.constant([1, 34, 34, 24])
        ),
    ],
    ids=["a side branch", "slopes", "a crop", "a norm", "a transposed convolution"],
)
def test_what_ends_no_run_of_patches(layers):
    inputs = [random_array((1, 32, 32, 1)), random_array((1, 24))]
    source = to_tflite(build_model(lambda b, *xs: conv(b, b.tanh(layers(b, *xs)), 1), *inputs))
    fitted = for_micro(source, max_arena="64K")
    expected = run_in_micro(for_micro(source).data, inputs, 1)
    assert_same(run_in_micro(fitted.data, inputs, 1, fitted.arena), expected)


def test_a_bound_that_is_met_changes_nothing():
    whole = for_micro(SOURCE)
    assert for_micro(SOURCE, max_arena=whole.arena).data == whole.data


def test_the_command_takes_kibibytes_and_verifies(tmp_path, capsys):
    (source := tmp_path / "in.tflite").write_bytes(for_micro(SOURCE).data)
    flags = ["--target-runtime", "micro", "--max-arena", "48K", "--verify", "--strip"]
    assert main(["convert", str(source), "-o", str(tmp_path / "out.tflite"), *flags]) == 0
    printed = capsys.readouterr()
    assert int(re.search(r"about (\d+)", printed.out.replace(",", ""))[1]) <= 48 * 1024
    assert "patches cost" in printed.out and not printed.err


def test_a_bound_that_cannot_be_met_names_the_least_and_the_peak(tmp_path):
    with pytest.raises(tucano.UnsupportedError) as refusal:
        for_micro(FLOATS, tmp_path / "out.tflite", max_arena="2k")
    assert f"the least arena is {for_micro(FLOATS).arena:,} bytes" in refusal.value.cause
    assert "4,096  'in0': float32[4,256]" in refusal.value.cause
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bound", [0, -1, "", "1.5", "lots", "5G", True, 2.5])
def test_a_bound_is_a_number_of_bytes(bound):
    with pytest.raises(tucano.UsageError, match="number of bytes"):
        for_micro(FLOATS, max_arena=bound)


def test_options_that_do_not_apply():
    with pytest.raises(tucano.UsageError, match="target_runtime='micro'"):
        tucano.convert(FLOATS, max_arena=1 << 20)
    with pytest.raises(tucano.UsageError, match="applies only to"):
        tucano.convert(FLOATS, to="graphdef", strip=True)
    model = clone(MODEL)
    model.signatures.append(Signature("other", clone(MODEL).main, ["in0"], ["out0"]))
    with pytest.raises(tucano.UsageError, match="`signatures`"):
        tucano.convert(to_tflite(model), strip=True)


@pytest.mark.parametrize("runtime", [None, "micro"])
def test_a_stripped_file_has_no_names_and_the_same_outputs(runtime):
    named, bare = (tucano.convert(FLOATS, target_runtime=runtime, strip=s) for s in (False, True))
    stored = unpacked(bare.data)
    assert not stored.signatureDefs and not any(t.name for t in stored.subgraphs[0].tensors)
    assert len(bare.data) < len(named.data) and bare.result.signatures[0].key is None
    expected = run_tflite(named.data, [X])
    assert_same(run_tflite(bare.data, [X]), expected)
    assert_close(run_in_micro(bare.data, [X], 1), expected)
    assert_close(list(tucano.run(bare.data, [X]).values()), expected)


def test_a_stripped_file_with_several_inputs_and_outputs_is_read_again():
    source = to_tflite(build_model(lambda b, x, y: [x - y, y * 2], X, X))
    bare, inputs = tucano.convert(source, strip=True).data, [X, X[::-1].copy()]
    expected = run_tflite(source, inputs)
    assert_close(list(tucano.run(bare, inputs).values()), expected)
    assert_close(run_tflite(tucano.convert(bare).data, inputs), expected)
    assert tucano.verify(source, bare).passed


@pytest.mark.parametrize(
    "options", [{}, {"target_runtime": "2.3"}, {"quantize": "float16"}, {"strip": True}]
)
def test_a_rewrite_drops_the_plan(options):
    assert offline_offsets(planned := for_micro(FLOATS).data) is not None
    assert offline_offsets(tucano.convert(planned, **options).data) is None


def test_a_change_for_micro_plans_anew():
    conversion = for_micro(for_micro(FLOATS).data, quantize="int8", calibration=[[X]])
    assert not conversion.warnings and "QUANTIZE" in lite_ops(conversion.data)
    assert_arena_is_tight(conversion, [X])
    assert_close(run_in_micro(conversion.data, [X], 1), run_tflite(conversion.data, [X]), 0.02)


@pytest.mark.thorough
@pytest.mark.parametrize("source", [SOURCE, FLOATS], ids=["on the NPU", "on the CPU"])
def test_a_plan_that_vela_has_made_stale_is_refused(source, tmp_path):
    """Vela numbers the tensors anew and keeps the plan, even where it changes no operator."""
    pytest.importorskip("ethosu.vela")
    for_micro(source, tmp_path / "m.tflite", max_arena="48K")
    command = [sys.executable, "-m", "ethosu.vela", "m.tflite", "--output-dir", "."]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    compiled = (tmp_path / "m_vela.tflite").read_bytes()
    assert len(offline_offsets(compiled)) > len(unpacked(compiled).subgraphs[0].tensors)
    with pytest.raises(tucano.InvalidModelError, match="ethos-u"):
        tucano.convert(compiled, tmp_path / "model.cc")


def test_a_stale_plan_is_refused_even_with_the_right_number_of_tensors(tmp_path):
    """Vela's result has as many as its source if four lone operators go to the NPU."""
    stored = unpacked(for_micro(FLOATS, strip=True).data)
    graph = stored.subgraphs[0]
    graph.tensors[-1] = graph.tensors[graph.outputs[0]]
    graph.outputs = graph.operators[-1].outputs = [len(graph.tensors) - 1]
    with pytest.raises(RuntimeError):
        run_in_micro(packed(stored), [X], 1)
    with pytest.raises(tucano.InvalidModelError, match="ethos-u"):
        tucano.convert(packed(stored), tmp_path / "model.cc")


def test_the_report_has_the_memory_at_each_operator(tmp_path):
    conversion = for_micro(FLOATS, report=(page := tmp_path / "page.html"))
    memory = facts_of(page)["memory"]
    assert memory["arena"] == conversion.arena
    assert [step[1] // X.nbytes for step in memory["steps"]] == [2, 2, 1, 1]
    assert memory["peak"][0] == [0, "float32[4,256]", X.nbytes]


def test_a_file_for_vela_has_no_plan():
    planned = for_micro(SOURCE, max_arena="48K").data
    for source in SOURCE, planned:
        assert offline_offsets(tucano.convert(source, target_runtime="ethos-u").data) is None
    with pytest.raises(tucano.UsageError, match="arena-cache-size"):
        tucano.convert(SOURCE, target_runtime="ethos-u", max_arena="48K")
