"""Models that TensorFlow.js and its converter wrote. See write_files.js and write_graphs.py."""

import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import json_format

import tucano
from tests.support.arrays import assert_close
from tests.support.lite import lite_ops, run_tflite
from tucano.formats.tensorflow.schema.graph_pb2 import GraphDef
from tucano.formats.tfjs.manifest import Manifest

DATA = Path(__file__).parent / "data"


def check(source, name, tolerance=2e-5, **options):
    x, outputs = json.loads((DATA / name / "sample.json").read_text())
    conversion = tucano.convert(source, **options)
    inputs = [np.array(x, conversion.result.signatures[0].inputs[0].dtype)]
    expected = [np.array(y, "f") for y in outputs]
    assert_close(run_tflite(conversion.data, inputs), expected, tolerance)
    return conversion


def copied(name, folder, edit=lambda model: None):
    path = shutil.copytree(DATA / name, folder / name) / "model.json"
    edit(model := json.loads(path.read_text()))
    path.write_text(json.dumps(model))
    return path


@pytest.mark.parametrize(
    "name", ["images", "sequences", "unlike", "chain", "loop_v1", "loop_v2", "table"]
)
def test_a_model_gives_its_recorded_outputs(name):
    assert check(DATA / name / "model.json", name).source.format == "tfjs"


def test_a_mask_of_another_length_is_refused(tmp_path):
    def edit(model):
        model["modelTopology"]["config"]["layers"][-2]["config"]["padding"] = "valid"

    with pytest.raises(tucano.UnsupportedError, match="no mask reaches this layer"):
        tucano.convert(copied("chain", tmp_path, edit))


def test_fused_ops_are_fused_again():
    conversion = check(DATA / "fused", "fused")
    counts = lite_ops(conversion.data)
    del counts["RESHAPE"]
    assert counts == {
        "CONV_2D": 2, "DEPTHWISE_CONV_2D": 2, "PRELU": 2, "LEAKY_RELU": 1, "MAX_POOL_2D": 1,
    }  # fmt: skip
    (signature,) = conversion.result.signatures
    assert [x.name for x in (*signature.inputs, *signature.outputs)] == ["x", "output_0"]


def test_quantized_weights_across_shards():
    """The outputs were recorded before the variances were rounded to 8 bits."""
    assert len(list((DATA / "quantized").glob("*.bin"))) > 1
    check(DATA / "quantized" / "model.json", "quantized", 2e-3)


def test_each_encoding_of_a_weight(tmp_path):
    affine = {"scale": 0.5, "min": -1.25}
    entries = [
        ("bool", None, b"\1\0", [True, False]),
        ("float32", {"dtype": "uint16", **affine}, b"\0\1\3\0", [126.75, 0.25]),
        ("float32", {"dtype": "float16"}, b"\0\x3c\0\xc1", [1, -2.5]),
        ("int32", {"dtype": "uint8", **affine}, b"\0\4", [-1, 1]),
        ("string", None, b"\2\0\0\0hi\0\0\0\0", [b"hi", b""]),
    ]
    data = b"".join(entry[2] for entry in entries)
    for index in range(0, len(data), 3):
        (tmp_path / str(index)).write_bytes(data[index : index + 3])
    weights = [{"name": "w", "shape": [2], "dtype": e[0], "quantization": e[1]} for e in entries]
    group = {"paths": [str(index) for index in range(0, len(data), 3)], "weights": weights}
    manifest = Manifest([group], tmp_path / "model.json")
    assert [x.numpy().tolist() for _, x in manifest.weights] == [entry[3] for entry in entries]


def test_the_forms_of_older_converters(tmp_path):
    def edit(model):
        del model["signature"], model["modelTopology"]["versions"]
        for node in model["modelTopology"]["node"]:
            if padding := node.get("attr", {}).get("padding"):
                padding["s"] = list(base64.b64decode(padding["s"]))

    check(path := copied("fused", tmp_path, edit), "fused")
    model = json.loads((DATA / "fused" / "model.json").read_text())
    graph = json_format.ParseDict(model["modelTopology"], GraphDef(), ignore_unknown_fields=True)
    (binary := path.with_name("tensorflowjs_model.pb")).write_bytes(graph.SerializeToString())
    path.with_name("weights_manifest.json").write_text(json.dumps(model["weightsManifest"]))
    check(binary, "fused")


def test_a_renamed_shard_is_named_and_is_not_replaced(tmp_path):
    path = copied("images", tmp_path)
    shard = path.with_name("weights.bin").rename(tmp_path / "weights (1).bin")
    with pytest.raises(tucano.InvalidModelError, match=r"weights\.bin: this shard"):
        tucano.convert(path)
    assert str(shard) in tucano.inspect(path, weights=shard).command
    with pytest.raises(tucano.UsageError, match="not replaced"):
        tucano.convert(path, shard, to="tflite", weights=shard)


@pytest.mark.parametrize("name", ["images", "fused"])
@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda group: group["weights"].pop(), "longer than"),
        (lambda group: group["weights"][0].update(shape=[10**6]), "shorter than"),
        (lambda group: group["weights"][0].update(shape=[-1]), "damaged"),
        (lambda group: group["weights"][0].update(dtype="float8"), "float8"),
        (lambda group: group["weights"][0].update(name="other"), "no one layer|no weight for"),
        (lambda group: group.update(paths=["../weights.bin"]), "outside the model"),
        (lambda group: group.pop("paths"), "damaged"),
    ],
)
def test_a_manifest_that_does_not_fit(name, edit, words, tmp_path):
    path = copied(name, tmp_path, lambda model: edit(model["weightsManifest"][0]))
    with pytest.raises(tucano.TucanoError, match=words):
        tucano.convert(path)


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "words"), [("fused", "TensorFlow"), ("quantized", "evaluator")])
def test_verification_names_its_reference(name, words):
    verification = tucano.convert(DATA / name, verify=True).verification
    assert verification.passed
    assert words in verification.reference
    assert ("evaluator" in verification.reference) == (words == "evaluator")
