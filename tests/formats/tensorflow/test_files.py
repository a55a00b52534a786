import shutil

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2

from tests.support import assert_close, evaluate, random_array
from tests.support.sources import FLOAT, X, check_saved_model, imported, node, save, session, v1
from tucano.errors import InvalidModelError, UsageError
from tucano.formats.tensorflow.loading import load
from tucano.ir import MappedTensor

WEIGHTS, INPUT = random_array((3, 2)), random_array((1, 3))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A v1 model as a SavedModel with two graphs, and as a checkpoint."""
    folder = tmp_path_factory.mktemp("modèle v1")
    with session() as opened:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        weights = v1.Variable(WEIGHTS * 0, name="w", use_resource=False)
        y = tf.matmul(x, weights, name="y")
        opened.run(weights.assign(WEIGHTS))
        saver = v1.train.Saver({"renamed": weights})
        saver.save(opened, str(folder / "run"), global_step=5)
        builder = v1.saved_model.Builder(str(folder / "model"))
        for tags, result in (["serve"], y), (["serve", "gpu"], -y):
            signature = v1.saved_model.predict_signature_def({"in": x}, {"out": result})
            arguments = {"signature_def_map": {"serving_default": signature}}
            if tags == ["serve"]:
                builder.add_meta_graph_and_variables(opened, tags, **arguments)
            else:
                builder.add_meta_graph(tags, **arguments)
        builder.save()
    return folder


def check(path, sign=1, **options):
    assert_close(evaluate(imported(path, **options), [INPUT]), [sign * INPUT @ WEIGHTS])


def test_a_saved_model_by_its_folder_or_its_file(saved):
    check(saved / "model")
    check(saved / "model" / "saved_model.pb")


def test_a_signatures_output_may_be_cut_at_by_its_node(saved):
    model = imported(saved / "model", tags=["gpu", "serve"], inputs={"y": None})
    assert model.signatures[0].input_keys == ["y"]
    assert_close(evaluate(model, [WEIGHTS]), [-WEIGHTS])


def test_tags_choose_the_graph(saved):
    check(saved / "model", -1, tags=["gpu", "serve"])
    with pytest.raises(UsageError, match="'serve', 'gpu,serve'"):
        load(saved / "model", ["train"])


def test_a_saved_model_in_text(saved, tmp_path):
    folder = shutil.copytree(saved / "model", tmp_path / "model")
    message = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    (folder / "saved_model.pb").unlink()
    (folder / "saved_model.pbtxt").write_text(text_format.MessageToString(message))
    check(folder)


def test_a_meta_graph_finds_its_checkpoint(saved, tmp_path):
    check(saved / "run-5.meta")
    folder = shutil.copytree(saved, tmp_path / "copy")
    check(shutil.move(folder / "run-5.meta", folder / "run.meta"))
    (folder / "run-5.index").unlink()
    with pytest.raises(InvalidModelError, match=r"run-5\.index: .*the checkpoint's index"):
        imported(folder / "run.meta")


@pytest.mark.parametrize("name", ["run-5.index", "run-5.data-00000-of-00001", "checkpoint"])
def test_a_checkpoint_is_named_as_such(saved, name):
    with pytest.raises(InvalidModelError, match="part of a checkpoint"):
        load(saved / name)


def test_a_folder_without_a_model_says_what_it_holds(saved):
    with pytest.raises(InvalidModelError, match=r"'model/saved_model\.pb'"):
        load(saved)
    with pytest.raises(InvalidModelError, match="holds a checkpoint"):
        load(saved / "model" / "variables")


@pytest.mark.parametrize("name", ["run-5.meta", "model/saved_model.pb"])
def test_a_truncated_file(saved, tmp_path, name):
    (tmp_path / "cut").write_bytes((saved / name).read_bytes()[:900])
    with pytest.raises(InvalidModelError, match="cut short"):
        load(tmp_path / "cut")


def test_text_with_a_bom_comments_and_crlf(tmp_path):
    text = f"\ufeff# né\n\n{X}# more\n{node('y', 'Neg', 'x:0', T=FLOAT)}"
    (tmp_path / "graph.PB").write_bytes(text.replace("\n", "\r\n").encode())
    assert evaluate(imported(tmp_path / "graph.PB"), [np.float32([1, 2])])[0].tolist() == [-1, -2]


def test_a_misspelt_field_in_text_is_not_skipped(tmp_path):
    constant = node("c", "Const", value="tensor { dtype: DT_FLOAT flaot_val: 1 }")
    (tmp_path / "graph.pbtxt").write_text(X + constant)
    with pytest.raises(InvalidModelError, match=r"2:\d+ .*flaot_val"):
        load(tmp_path / "graph.pbtxt")


def test_large_constants_stay_in_the_file(tmp_path):
    weights = random_array((100, 100))
    with session() as opened:
        tf.constant(weights, name="c")
        (tmp_path / "graph.pb").write_bytes(opened.graph_def.SerializeToString())
        original = opened.graph_def
    (constant,) = imported(tmp_path / "graph.pb", outputs=["c"]).main.outputs
    assert isinstance(constant.constant, MappedTensor)
    np.testing.assert_array_equal(constant.array, weights)
    whole = load(tmp_path / "graph.pb").library.whole_graph()
    assert type(original).FromString(whole.SerializeToString()) == original


def test_large_constants_in_a_saved_models_functions(tmp_path):
    weights, spec = random_array((100, 100)), tf.TensorSpec([1, 100], name="x")
    path = save(tmp_path, {"f": (lambda x: x @ weights, spec)})
    check_saved_model(path, ("f", {"x": random_array((1, 100))}))


def test_keras_3_keeps_its_weights(tmp_path):
    import keras

    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2)])
    model.set_weights([WEIGHTS, np.zeros(2)])
    tf.saved_model.save(model, str(tmp_path))
    check(tmp_path)


def test_links_into_a_download_cache_are_followed(saved, tmp_path):
    (tmp_path / "blobs").mkdir()
    shutil.copytree(saved / "model", tmp_path / "model")
    for number, file in enumerate(sorted((tmp_path / "model").rglob("*.*"))):
        file.symlink_to(file.rename(tmp_path / "blobs" / str(number)))
    check(tmp_path / "model")


@pytest.mark.parametrize("pattern", ["variables", "variables/*.index", "variables/*.data-*"])
def test_no_other_link_leads_outside_the_model(saved, tmp_path, pattern):
    shutil.copytree(saved / "model", tmp_path / "model")
    file = next((tmp_path / "model").glob(pattern))
    file.symlink_to(file.rename(tmp_path / "elsewhere"))
    with pytest.raises(InvalidModelError, match="leads outside the model"):
        check(tmp_path / "model")
