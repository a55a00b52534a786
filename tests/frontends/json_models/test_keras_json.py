"""The JSON of `to_json`, with each kind of file that `save_weights` writes."""

import json
from functools import cache

import h5py
import keras
import pytest
import tf_keras

import tucano
from tests.support.arrays import assert_close
from tests.support.keras import predict, samples, seed_weights
from tests.support.lite import run_tflite


def network(K, units=3):
    L = K.layers
    inner = K.Sequential([K.Input((4, 3)), L.Conv1D(3, 2), L.BatchNormalization(), L.Dense(3)])
    inner.layers[0].trainable = False
    x = K.Input((4, 3))
    paired = L.Bidirectional(L.SimpleRNN(2, unroll=True))(inner(L.Dense(3)(x)))
    model = K.Model(x, L.Dense(units)(paired))
    seed_weights(model)
    return model


shared = cache(network)


def described(model, folder):
    (path := folder / "model.json").write_text(model.to_json())
    return path


def check(model, source, **options):
    conversion, arrays = tucano.convert(source, **options), samples(model)
    assert_close(run_tflite(conversion.data, arrays), predict(model, arrays), 2e-5)
    return conversion


@pytest.mark.parametrize(
    ("K", "name"),
    [(keras, "w.weights.h5"), (tf_keras, "w.h5"), (tf_keras, "w.weights.h5"), (tf_keras, "w")],
    ids=["keras3", "lists", "tree", "checkpoint"],
)
def test_the_only_weights_are_found(K, name, tmp_path):
    (model := shared(K)).save_weights(str(tmp_path / name))
    with h5py.File(tmp_path / "samples.h5", "w") as file:
        file["x"] = [1, 2]
    conversion = check(model, described(model, tmp_path))
    assert any(name in notice for notice in conversion.notices)
    assert conversion.source.bytes > (tmp_path / "model.json").stat().st_size


def test_shards(tmp_path):
    (model := shared(keras)).save_weights(tmp_path / "w.weights.json", max_shard_size=1e-7)
    shards = sorted(tmp_path.glob("*.h5"))
    assert len(shards) > 3
    check(model, path := described(model, tmp_path))
    check(model, path, weights=shards[0])
    with pytest.raises(tucano.InvalidModelError, match="`weights`"):
        tucano.convert(tmp_path / "w.weights.json")
    shards[1].unlink()
    with pytest.raises(tucano.InvalidModelError, match=f"{shards[1].name}.* is missing"):
        tucano.convert(path)


@pytest.mark.parametrize("K", [keras, pytest.param(tf_keras, marks=pytest.mark.thorough)])
def test_several_files_need_a_choice(K, tmp_path):
    path = described(model := shared(K), tmp_path)
    with pytest.raises(tucano.UsageError, match=r"(?s)layers alone.*`weights`"):
        tucano.convert(path)
    model.save_weights(str(best := tmp_path / "best.weights.h5"))
    network(K, units=5).save_weights(str(other := tmp_path / "other.weights.h5"))
    with pytest.raises(tucano.UsageError, match=r"(?s)'best.*'other.*`weights`"):
        tucano.convert(path)
    check(model, path, weights=best)
    with pytest.raises(tucano.InvalidModelError, match="does not fit"):
        tucano.convert(path, weights=other)
    with pytest.raises(tucano.UsageError, match="not replaced"):
        tucano.convert(path, best, to="tflite", weights=best)


def test_weights_go_by_order_if_their_layers_have_other_names(tmp_path):
    first, second = shared(tf_keras), network(tf_keras)
    seed_weights(second, 1)
    second.save_weights(str(weights := tmp_path / "w.h5"))
    check(second, described(first, tmp_path))
    first.save(str(whole := tmp_path / "whole.h5"))
    check(second, whole, weights=weights)


def test_the_weights_of_a_sequential_go_by_order_whatever_their_names(tmp_path):
    L = tf_keras.layers
    first, second = (
        tf_keras.Sequential([L.InputLayer((3,)), *(L.Dense(3, "tanh", name=x) for x in names)])
        for names in ("ab", "ba")
    )
    first.save_weights(str(tmp_path / "w.h5"))
    check(first, described(second, tmp_path))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_that_is_encoded_twice(encoding, tmp_path):
    (model := shared(keras)).save_weights(tmp_path / "w.weights.h5")
    (path := tmp_path / "layers.txt").write_text(json.dumps(model.to_json(indent=2)), encoding)
    check(model, path)


def test_the_weights_of_keras_2_do_not_make_the_layers_those_of_keras_2(tmp_path):
    """The two have different slopes for this activation."""
    new, old = (
        K.Sequential([K.Input((3,)), K.layers.Dense(2, "hard_sigmoid")]) for K in (keras, tf_keras)
    )
    old.save_weights(str(tmp_path / "w.h5"))
    new.set_weights(old.get_weights())
    check(new, described(new, tmp_path))


def test_only_keras_takes_weights(tmp_path):
    (model := shared(keras)).save_weights(weights := tmp_path / "w.weights.h5")
    with pytest.raises(tucano.UsageError, match="Leave `weights` out"):
        tucano.convert(tucano.convert(described(model, tmp_path)).data, weights=weights)


@pytest.mark.thorough
def test_keras_is_the_reference(tmp_path):
    (model := shared(keras)).save_weights(tmp_path / "w.weights.json", max_shard_size=1e-7)
    verification = tucano.convert(described(model, tmp_path), verify=True).verification
    assert verification.passed
    assert "evaluator" not in verification.reference
