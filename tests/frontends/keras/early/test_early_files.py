"""Files of Keras 1 and of Theano, against the outputs that those gave. See write_files.py."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import tucano
from tests.support.arrays import assert_close
from tests.support.lite import run_tflite

DATA = Path(__file__).parent / "data"


def sample(path):
    with h5py.File(path) as file:
        arrays = {name: array[()] for name, array in file["sample"].items()}
    return [
        [arrays[f"{side}{i}"] for i in range(sum(name.startswith(side) for name in arrays))]
        for side in ("in", "out")
    ]


def check(source, recorded, **options):
    inputs, outputs = sample(recorded)
    conversion = tucano.convert(source, **options)
    assert_close(run_tflite(conversion.data, inputs), [y.astype("f") for y in outputs], 2e-5)
    return conversion


def edited(name, folder, edit):
    path = shutil.copy(DATA / name, folder)
    with h5py.File(path, "a") as file:
        config = json.loads(file.attrs["model_config"])
        edit(file, config)
        file.attrs["model_config"] = json.dumps(config)
    return path


@pytest.mark.parametrize("path", sorted(DATA.glob("*.h5")), ids=lambda path: path.stem)
def test_a_file_computes_as_on_its_backend(path):
    is_told_by_weights = "1.2.2-theano" in path.name and "cosine" not in path.name
    notices = check(path, path).notices
    assert any("Theano" in notice for notice in notices) == is_told_by_weights


@pytest.mark.parametrize("name", ["branches-1.2.2-theano.h5", "windows-1.2.2-tensorflow.h5"])
def test_layers_and_weights_apart_and_named_differently(name, tmp_path):
    with h5py.File(DATA / name) as whole, h5py.File(tmp_path / "w.h5", "w") as weights:
        config = json.loads(whole.attrs["model_config"]) | {"keras_version": "1.2.2"}
        names = [x.decode() for x in whole["model_weights"].attrs["layer_names"].astype("S")]
        weights.attrs["layer_names"] = [f"other_{x}" for x in names]
        for layer in names:
            whole.copy(f"model_weights/{layer}", weights, f"other_{layer}")
    (tmp_path / "model.json").write_text(json.dumps(config))
    check(tmp_path / "model.json", DATA / name)


def test_the_deviation_that_early_releases_kept(tmp_path):
    """Up to 1.0.5, the input is divided by the stored deviation plus epsilon."""

    def edit(file, config):
        file.attrs["keras_version"] = "1.0.5"
        stored = file["model_weights/batchnormalization_1/batchnormalization_1_running_std"]
        stored[...] = np.sqrt(stored[()] + 1e-3) - 1e-3

    check(edited(name := "windows-1.2.2-theano.h5", tmp_path, edit), DATA / name)


def test_a_dimension_order_that_nothing_tells_is_refused(tmp_path):
    def edit(file, config):
        image = config["config"][0]["config"]["layers"][0]["config"]
        image[2] = {"class_name": "Activation", "config": {"name": "a", "activation": "relu"}}

    with pytest.raises(tucano.UnsupportedError, match="dim_ordering"):
        tucano.convert(edited("branches-1.2.2-theano.h5", tmp_path, edit))


@pytest.mark.thorough
def test_verification_says_that_keras_is_not_the_reference():
    verification = tucano.convert(DATA / "cosine-1.2.2-theano.h5", verify=True).verification
    assert verification.passed
    assert "Keras 1" in verification.reference
