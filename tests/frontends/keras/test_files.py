"""Files as they are really saved, and files that are not what they should be."""

import io
import json
import random
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tf_keras

import tucano
from tests.support import assert_close, random_array, run_tflite
from tests.support.keras import SUFFIXES, predict, saved, seed_weights

X = random_array((2, 5, 3))
KERNEL = "model_weights/dense/dense/kernel:0"


def small_model(K):
    L = K.layers
    layers = [
        L.Conv1D(4, 2, name="conv"),
        L.BatchNormalization(),
        L.GRU(3),
        L.Dense(2, name="dense"),
    ]
    model = K.Sequential([K.Input((5, 3)), *layers])
    seed_weights(model)
    return model


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("keras"), small_model(tf_keras)
    return {suffix: saved(model, folder, suffix).read_bytes() for suffix in SUFFIXES}


def edited_h5(data, edit):
    buffer = io.BytesIO(data)
    with h5py.File(buffer, "r+") as file:
        edit(file)
    return buffer.getvalue()


def with_config(data, edit):
    def rewrite(file):
        config = json.loads(file.attrs["model_config"])
        file.attrs["model_config"] = json.dumps(edit(config) or config)

    return edited_h5(data, rewrite)


def repacked(data, compression=zipfile.ZIP_STORED, **edits):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, edits.get(name.split(".")[0], bytes)(old.read(name)))
    return buffer.getvalue()


def convert(data):
    return tucano.convert(data).data


def test_both_containers_and_their_variations_give_the_same_file(files, tmp_path):
    clean = convert(files[".h5"])
    assert convert(files[".keras"]) == clean
    assert convert(repacked(files[".keras"], zipfile.ZIP_DEFLATED)) == clean
    assert convert(repacked(files[".keras"], config=lambda text: b"\xef\xbb\xbf" + text)) == clean
    zipfile.ZipFile(io.BytesIO(files[".keras"])).extractall(tmp_path / "unpacked")
    assert convert(tmp_path / "unpacked") == clean

    def compress_and_cut_names(file):
        array = file[KERNEL][()]
        del file[KERNEL]
        file.create_dataset(KERNEL, data=array.astype(">f4"), compression="gzip")
        attributes = file["model_weights/dense"].attrs
        for index, name in enumerate(attributes.pop("weight_names")):
            attributes[f"weight_names{index}"] = np.array([name], "S")

    def as_keras_2_13_on_windows(data):
        def rename(file):
            for name in list(file["layers"]):
                file.move(f"layers/{name}", f"_layer_checkpoint_dependencies\\{name}")

        return edited_h5(data, rename)

    assert convert(edited_h5(files[".h5"], compress_and_cut_names)) == clean
    assert convert(repacked(files[".keras"], model=as_keras_2_13_on_windows)) == clean


def test_a_file_of_keras_2_0(tmp_path):
    L = tf_keras.layers
    gru = L.GRU(2, reset_after=False, recurrent_activation="hard_sigmoid", input_shape=(5, 3))
    model = tf_keras.Sequential([gru, L.LeakyReLU(0.1)])
    seed_weights(model)

    def as_then(config):
        _, first, last = config["config"]["layers"]
        for key in ("reset_after", "time_major", "return_state"):
            del first["config"][key]
        last["config"]["alpha"] = {"type": "ndarray", "value": 0.1}
        return {"class_name": "Sequential", "config": [first, last]}

    data = with_config(saved(model, tmp_path, ".h5").read_bytes(), as_then)
    data = edited_h5(data, lambda file: file.attrs.create("keras_version", np.bytes_("2.0.2")))
    assert_close(run_tflite(convert(data), [X]), predict(model, [X]))


@pytest.mark.parametrize(("K", "name"), [(keras, "m.weights.h5"), (tf_keras, "m.h5")])
def test_a_weights_only_file_is_named_as_such(K, name, tmp_path):
    small_model(K).save_weights(str(tmp_path / name))
    with pytest.raises(tucano.InvalidModelError, match=r"(?s)weights-only.*model\.save"):
        tucano.convert(tmp_path / name)


def test_a_subclassed_model_is_named_as_such(tmp_path):
    class Mine(keras.Model):
        def call(self, x):
            return x

    with pytest.raises(tucano.UnsupportedError, match="Mine is a subclassed model"):
        tucano.convert(saved(Mine(), tmp_path))


def test_an_unknown_option_is_never_ignored(files):
    data = with_config(files[".h5"], lambda c: c["config"]["layers"][1]["config"].update(spin=2))
    with pytest.raises(tucano.UnsupportedError, match=r"'conv'.*'spin'"):
        convert(data)


def test_a_shape_that_differs_from_the_saved_one_is_refused(tmp_path):
    x = keras.Input((3, 2))
    layer = keras.layers.UpSampling1D(2)
    data = saved(keras.Model(x, keras.layers.ReLU()(layer(x))), tmp_path).read_bytes()
    changed = repacked(data, config=lambda text: text.replace(b'"size": 2', b'"size": 3'))
    with pytest.raises(tucano.UnsupportedError, match="but Keras saved"):
        convert(changed)


def test_weights_in_another_order_are_found_by_name(files):
    def reorder(file):
        attributes = file["model_weights/dense"].attrs
        attributes["weight_names"] = attributes["weight_names"][::-1]

    def rename(file):
        reorder(file)
        attributes = file["model_weights/dense"].attrs
        bias, kernel = attributes["weight_names"]
        file["model_weights/dense"].move(kernel, "other")
        attributes["weight_names"] = [bias, "other"]

    assert convert(edited_h5(files[".h5"], reorder)) == convert(files[".h5"])
    with pytest.raises(tucano.InvalidModelError, match="stands where the kernel"):
        convert(edited_h5(files[".h5"], rename))


@pytest.mark.parametrize("form", ["link", "storage", "virtual", "no data"])
def test_no_weight_comes_from_outside_the_file(files, tmp_path, form):
    other = tmp_path / "other.h5"
    other.write_bytes(files[".h5"])

    def replace(file):
        del file[KERNEL]
        if form == "link":
            file[KERNEL] = h5py.ExternalLink(str(other), KERNEL)
        elif form == "storage":
            file.create_dataset(KERNEL, (3, 2), "f4", external=[(str(other), 0, 24)])
        elif form == "virtual":
            layout = h5py.VirtualLayout((3, 2), "f4")
            layout[:] = h5py.VirtualSource(str(other), KERNEL, (3, 2))
            file.create_virtual_dataset(KERNEL, layout)
        else:
            file.create_dataset(KERNEL, (1 << 21, 1 << 21), "f4", chunks=(8, 8))

    with pytest.raises(
        tucano.InvalidModelError, match=r"'dense': the weight .* (outside|not in|no data)"
    ):
        convert(edited_h5(files[".h5"], replace))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file_is_refused(files, suffix):
    for share in (0.01, 0.5, 0.99):
        with pytest.raises(tucano.InvalidModelError, match="damaged"):
            convert(files[suffix][: int(len(files[suffix]) * share)])


def test_a_changed_weight_fails_the_archives_checksum(files):
    data = bytearray(files[".keras"])
    data[len(data) // 2] ^= 1
    with pytest.raises(tucano.InvalidModelError, match="damaged"):
        convert(data)


@pytest.mark.thorough
def test_a_damaged_configuration_is_an_error_of_ours(tmp_path):
    x = keras.Input((5, 3))
    y = keras.layers.Concatenate()([small_model(keras)(x), keras.layers.Flatten()(x[:, 1:] * 2)])
    data, rng, refused = saved(keras.Model(x, y), tmp_path).read_bytes(), random.Random(0), 0

    def places(item):
        keys = (
            item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ()
        )
        return [place for key in keys for place in [(item, key), *places(item[key])]]

    def damage(text):
        config = json.loads(text)
        for holder, key in rng.sample(places(config), 3):
            holder[key] = rng.choice([None, -1, 0, 1 << 40, "x", [], {}, [[1]], 0.5])
        return json.dumps(config)

    for _ in range(150):
        try:
            convert(repacked(data, config=damage))
        except tucano.TucanoError:
            refused += 1
    assert 30 < refused < 150
