"""Each refusal's remedy is read from the printed message, and followed."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf

import tucano
from tests.support.command import DIGITS, refusal, succeeds, tucano_command
from tests.support.lite import to_tflite
from tests.support.models import build_model
from tests.support.onnx import parsed
from tests.support.remedies import applied, follow, suggested_command, ways
from tests.support.small_weights import decibels, language_model, stored_types, token_ids
from tests.support.sources import FLOAT, X, node

MODEL = DIGITS / "digits.onnx"
ANY_RANK = node("x", "Placeholder", dtype=FLOAT, shape="shape { unknown_rank: true }")
OWN_OP = node("own", "Own", "x", T=FLOAT, _output_shapes="list { shape { dim { size: 2 } } }")
SHAPELESS_OP = node("own", "Own", "x", T=FLOAT)
TENSORFLOWS_OP = node("text", "AsString", "x", T=FLOAT)
COMPOSITE = """
import tucano

@tucano.Composite("Own", inputs=["x: T"], outputs=["y: T"], derived_attrs=["T: type"])
def own(x):
    return x + x
"""
BLANKS = {"--calibration": "samples.npy", "--composites": "own.py", "SIZE": "3", "SHAPE": "3,3"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (samples,) = np.load(DIGITS / "samples.npz").values()
    np.save("samples.npy", samples[:8].reshape(8, 1, 1, 8, 8))
    (tmp_path / "own.py").write_text(COMPOSITE)


def band_of(operand):
    """Nodes that cannot be converted without its rank."""
    one = node("n", "Const", dtype="type: DT_INT32", value="tensor { dtype: DT_INT32 int_val: 1 }")
    return one + node("band", "MatrixBandPart", operand, "n", "n", T=FLOAT, Tindex="type: DT_INT32")


def graph(*nodes):
    Path("graph.pbtxt").write_text("".join(nodes) + "versions { producer: 1000 }")
    return "graph.pbtxt"


def onnx_file(text):
    onnx.save(parsed(text), "model.onnx")
    return "model.onnx"


def convert(source, flags=""):
    words = flags.split()
    return ["convert", source, *([] if "-o" in words else ["-o", "out.tflite"]), *words]


@pytest.mark.parametrize(
    "flags",
    [
        "--quantize float16 --integer-only --default-range -6,6",
        "--quantize float16 --io-type int8",
        "--input-stats image=0,255 --io-type int16",
        "--quantize int8",
        "--quantize dynamic --target-runtime micro",
        "--max-arena 1M --target-runtime 2.3",
        "--max-arena 1M --target-runtime ethos-u",
        "--max-arena 1M --sparse",
        "--sparse --target-runtime gpu",
        "-o out.pb --integer-only",
        "-o out.pb --max-arena 1M --strip",
        "-o out.pb --quantize int8 --calibration samples.npy --target-runtime 2.3 --description x",
        "-o out.dot --verify --tolerance 0.1",
        "-o out.dot --tolerance 0.1",
        "--weights own.py",
    ],
)
def test_options_that_do_not_fit(flags):
    follow(*convert(MODEL, flags), blanks=BLANKS)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "flags",
    [
        "--integer-only",
        "--io-type int16",
        "--calibration samples.npy --keep-float SOFTMAX --save-plan plan.toml",
        "--numeric-verify layer --quantize int4",
        "--quantize dynamic --min-snr 10",
        "--quantize int8 --io-type int8",
        "--quantize int8 --target-runtime micro",
        "--quantize int4 --target-runtime 2.3",
        "--quantize uint8 --target-runtime ethos-u --calibration samples.npy",
        "--quantize int16x8 --io-type int16 --target-runtime gpu",
        "--calibration samples.npy --min-snr 55 --integer-only --plan plan.toml",
        "--tolerance 0.1",
    ],
)
def test_options_whose_remedies_run_the_model(flags):
    Path("plan.toml").write_text('version = 1\ndefault = "int8"\n')
    follow(*convert(MODEL, flags), blanks=BLANKS | {"--keep-float": "SOFTMAX"})


@pytest.mark.thorough
def test_an_arena_that_is_too_small():
    words = convert(MODEL, "--target-runtime micro --max-arena 1K")
    least, quantized = ways("\n" + refusal(*words).splitlines()[-1])
    succeeds(*applied(applied(words, least, {}), quantized, BLANKS))
    succeeds(*applied(words, least, {}))


def test_a_model_that_is_quantized_already():
    succeeds(*convert(MODEL, "-o int8.tflite --quantize int8 --default-range -6,6"))
    follow(*convert("int8.tflite", "--quantize int8 --calibration samples.npy --io-type int8"))


def test_a_model_without_floats():
    source = onnx_file("(int32[2] x) => (int32[2] y) { y = Add(x, x) }")
    follow(*convert(source, "--quantize int8 --integer-only"))


def test_ops_that_cannot_run_on_integers():
    source = onnx_file("(float[2] x) => (float[2] y) { y = Sin(x) }")
    words = convert(source, "--quantize int8 --default-range -6,6 --integer-only")
    kinds = re.findall(r"^  \d+ (\w+):", refusal(*words), re.MULTILINE)
    follow(*words, blanks={"--keep-float": kinds})


@pytest.mark.parametrize("flags", ["--target-runtime micro", "--feedback b=y"])
def test_every_open_input_is_named_at_once(flags):
    source = onnx_file(
        "(float[1,N] a, float[1,M] b, float[K] c) => (float[1,M] y, float[1,N] z)"
        "{ y = Neg(b) s = ReduceSum(c) z = Mul(a, s) }"
    )
    follow(*convert(source, flags), blanks=BLANKS)


def test_a_node_that_needs_a_rank_names_the_input():
    words = convert(graph(ANY_RANK, band_of("x")))
    (way,) = re.findall("Give --input .*", refusal(*words))
    succeeds(*applied(words, way, BLANKS))


def test_input_shapes_are_not_asked_for_where_all_are_known():
    message = refusal(*convert(graph(X, SHAPELESS_OP, band_of("own")), "--allow-custom-ops"))
    assert "rank" in message and "input shapes" not in message and "Give" not in message


@pytest.mark.parametrize("target", ["", "gpu", "2.3", "1.15", "micro", "ethos-u"])
@pytest.mark.parametrize("nodes", [[OWN_OP], [TENSORFLOWS_OP], [OWN_OP, TENSORFLOWS_OP]])
def test_ops_without_a_builtin(nodes, target):
    source = graph(X, node("kept", "Neg", "x", T=FLOAT), *nodes)
    words = convert(source, target and f"--target-runtime {target}")
    for way in ways(refusal(*words)):
        if "--composites" not in way or nodes == [OWN_OP]:
            succeeds(*applied(words, way, BLANKS | {"--input": "x", "--output": "kept"}))


def test_an_op_that_follows_a_custom_one_needs_both_flags():
    words = convert(graph(X, SHAPELESS_OP, band_of("own")))
    succeeds(*applied(words, ways(refusal(*words))[-1], {}))


@pytest.mark.parametrize("target", ["2.3", "1.15", "micro", "ethos-u"])
def test_ops_that_the_target_lacks(target):
    source = onnx_file("(float[2] x) => (float[2] y) { n = Neg(x) y = Atan(n) }")
    words = convert(source, f"--target-runtime {target}")
    assert "shapes" not in follow(*words, blanks={"--input": "x", "--output": "n"})


def test_a_warning_about_an_app_names_types_that_the_scheme_has():
    words = convert(MODEL, "--quantize int16x8 --default-range -6,6 --io-type int16")
    words += ["--channels-last", "--input-mean", "0", "--input-std", "255"]
    warnings = re.findall(r"quantize the float model with .*", tucano_command(*words).err)
    assert warnings
    for way in warnings:
        code, _, err = tucano_command(*applied(words, way, {}))
        assert code == 0 and "--io-type" not in err


@pytest.mark.parametrize("target", ["micro", "1.15", "2.16"])
def test_a_table_of_four_bits_is_widened_for_a_target_that_lacks_them(target):
    def lookup(b, ids):
        return language_model(b, ids).producer.x

    small = tucano.convert(to_tflite(build_model(lookup, token_ids(1)[0])), quantize="int4").data
    result = tucano.convert(small, target_runtime=target).data
    assert (stored_types(small), stored_types(result)[-1]) == (["int4"], "int8")
    assert decibels(small, result, token_ids(2)) > 100


@pytest.mark.parametrize(
    ("nodes", "flags"),
    [
        ([ANY_RANK, node("y", "Neg", "x", T=FLOAT)], ""),
        ([X, node("y", "Neg", "x", T=FLOAT)], "--const x=-1,2"),
        ([X, OWN_OP], ""),
        ([X, OWN_OP], "--composites own.py"),
        ([X, TENSORFLOWS_OP], ""),
        ([X, OWN_OP, TENSORFLOWS_OP], ""),
    ],
)
def test_the_command_that_inspect_suggests_converts(nodes, flags):
    command = suggested_command(graph(*nodes), *flags.split())
    succeeds(*command)
    assert ("--allow" in " ".join(command)) == (len(flags) == 0 and X in nodes)


def test_inspect_suggests_a_command_for_any_path(tmp_path, monkeypatch):
    shutil.copy(MODEL, "-digits.tflite")
    succeeds(*suggested_command("./-digits.tflite", "--channels-last"))
    monkeypatch.chdir(shutil.copytree(DIGITS / "saved_model", tmp_path / "model"))
    succeeds(*suggested_command(".", "--input", "image=1,8,8,1"))


def test_inspect_suggests_no_command_where_none_would_work():
    assert not suggested_command(
        onnx_file("(string[2] x) => (string[2] y) { y = StringNormalizer(x) }")
    )
    assert tucano.inspect(MODEL.read_bytes()).command is None


@pytest.mark.parametrize(
    "flags",
    [
        "--input imge",
        "--output score",
        "--signature imge",
        "--channels-last imge",
        "--input-stats imge=0,255",
        "--quantize float16 --keep-float imge",
    ],
)
@pytest.mark.parametrize("source", ["digits.onnx", "saved_model", "tflite"])
def test_the_first_name_offered_for_a_wrong_one_is_taken(source, flags):
    if source == "tflite":
        succeeds(*convert(MODEL, "-o digits.tflite"))
    source = "digits.tflite" if source == "tflite" else DIGITS / source
    offered = re.search(r"(?:names|them) are '([^']+)'", refusal(*convert(source, flags)))[1]
    succeeds(*convert(source, re.sub(r"\b(imge|score)\b", offered, flags)))


@pytest.mark.thorough
def test_a_decoder_in_a_later_signature_is_cut_off_or_left_out():
    def traced(function, dtype):
        return tf.function(function, autograph=False).get_concrete_function(
            tf.TensorSpec([2], dtype)
        )

    signatures = {
        "serving_default": traced(lambda x: -x, tf.float32),
        "bytes": traced(lambda x: -tf.io.decode_raw(x, tf.float32), tf.string),
    }
    tf.saved_model.save(tf.Module(), "model", signatures)
    words = convert("model")
    (way,) = re.findall(r"gives with (--input [^,]+)", refusal(*words))
    succeeds(*applied(words, way, {}))
    command = suggested_command("model")
    assert command[-2:] == ["--signature", "serving_default"]
    succeeds(*command)
