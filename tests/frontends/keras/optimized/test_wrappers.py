"""The files and their results are tensorflow-model-optimization's: see tools/."""

import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import tucano
from tests.support.arrays import assert_close
from tests.support.lite import lite_ops, run_tflite

ARCHIVE = zipfile.ZipFile(Path(__file__).with_name("models.zip"))
FILES = [name for name in ARCHIVE.namelist() if not name.endswith(".npz")]


def stored(name, folder):
    """The model's path, its input and its output."""
    arrays = np.load(ARCHIVE.extract(Path(name).with_suffix(".npz").name, folder))
    return ARCHIVE.extract(name, folder), arrays["x"], arrays["y"]


@pytest.mark.parametrize("name", FILES)
def test_each_file_gives_the_results_of_the_library(name, tmp_path):
    path, x, y = stored(name, tmp_path)
    assert_close(run_tflite(tucano.convert(path).data, [x]), [y], 1e-5)


@pytest.mark.parametrize("name", ["quantized.h5", "four_bits.keras", "partly_quantized.h5"])
def test_the_ranges_of_training_make_it_wholly_integer(name, tmp_path):
    path, x, y = stored(name, tmp_path)
    data = tucano.convert(path, quantize="int8", integer_only=True).data
    assert "MUL" not in lite_ops(data)
    for xnnpack in False, True:
        np.testing.assert_allclose(run_tflite(data, [x], xnnpack)[0], y, atol=0.01)


@pytest.mark.thorough
def test_a_live_layer_that_updates_its_weights_does_so_once():
    import tf_keras

    class Clustered(tf_keras.layers.Dense):
        """With the method that the library's wrapper calls in each call."""

        def update_clustered_weights_associations(self):
            self.kernel.assign(tf_keras.backend.round(self.kernel * 2) / 2)

        def call(self, x):
            self.update_clustered_weights_associations()
            return super().call(x)

    model, x = tf_keras.Sequential([Clustered(3, input_shape=(4,))]), np.eye(4, dtype=np.float32)
    data = tucano.convert(model).data
    assert lite_ops(data) == {"FULLY_CONNECTED": 1}
    assert_close(run_tflite(data, [x]), [model(x).numpy()], 1e-6)
    assert "update_clustered_weights_associations" not in vars(model.layers[0])


def edited(name, folder, old, new):
    path = stored(name, folder)[0]
    with h5py.File(path, "r+") as file:
        config = json.dumps(json.loads(file.attrs["model_config"]))
        assert old in config
        file.attrs["model_config"] = config.replace(old, new)
    return path


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("quantized.h5", "Default8BitConvQuantizeConfig", "Mine", "Mine is a class of your own"),
        ("quantized.h5", "AllValuesQuantizer", "Mine", "Mine is a class of your own"),
        ("quantized.h5", "Default8BitConvQuantizeConfig", "NoOpQuantizeConfig", "more ranges"),
        ("quantized.h5", '"quantize_output": false', '"quantize_output": true', "fewer ranges"),
        ("pruned.h5", '"SeparableConv2D"', '"Mine"', "no definition of these layers"),
    ],
)
def test_what_the_file_does_not_tell_is_refused(name, old, new, cause, tmp_path):
    with pytest.raises(tucano.TucanoError, match=cause):
        tucano.convert(edited(name, tmp_path, old, new))
