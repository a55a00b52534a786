"""What other releases of Keras write or compute differently, made from today's files."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tucano
from tests.frontends.keras.test_files import edited_h5, repacked, with_config
from tests.support import assert_close, random_array, run_tflite
from tests.support.keras import build, check, predict, saved, seed_weights

IDS = np.float32([[3, 1, 0, 0], [0, 2, 0, 4]])


def written_by(version, model, folder, suffix=".h5"):
    data = saved(model, folder, suffix).read_bytes()
    if suffix == ".keras":
        return repacked(data, metadata=lambda _: json.dumps({"keras_version": version}))
    return edited_h5(data, lambda file: file.attrs.create("keras_version", version))


def outputs(data, *arrays):
    return run_tflite(tucano.convert(data).data, arrays)


def test_keras_2_13_counts_a_layer_with_weights_twice(tmp_path):
    L, x = tf_keras.layers, random_array((2, 3))
    model = tf_keras.Sequential([L.Input(3), L.Dense(3), L.ReLU(), L.Dense(3), L.Dense(3)])
    seed_weights(model)

    def renumber(file):
        file.move("layers/dense_2", "layers/dense_4")
        file.move("layers/dense_1", "layers/dense_2")
        file.move("layers", "_layer_checkpoint_dependencies")

    data = written_by("2.13.1", model, tmp_path, ".keras")
    data = repacked(data, model=lambda weights: edited_h5(weights, renumber))
    assert_close(outputs(data, x), predict(model, [x]))


def test_weights_of_a_frozen_model_that_is_not_marked_as_such(tmp_path):
    frozen = build(tf_keras, tf_keras.layers.Dense(3), (None, 3))
    frozen.trainable = False
    inner = build(tf_keras, lambda x: tf_keras.layers.Dense(3)(frozen(x)), (None, 3))
    model, x = build(tf_keras, inner, (None, 3)), random_array((2, 3))
    seed_weights(model)

    def forget(config):
        return json.loads(json.dumps(config).replace('"trainable": false', '"trainable": true'))

    data = with_config(written_by("2.2.4", model, tmp_path), forget)
    assert_close(outputs(data, x), predict(model, [x]))


def test_standalone_keras_upsamples_from_the_corners(tmp_path):
    model = build(tf_keras, tf_keras.layers.UpSampling2D(interpolation="bilinear"), (1, 3, 4, 2))
    x = random_array((1, 3, 4, 2))
    corners = tf.compat.v1.image.resize_bilinear(x, (6, 8)).numpy()
    assert_close(outputs(written_by("2.2.4", model, tmp_path), x), [corners])
    assert_close(outputs(written_by("2.3.0-tf", model, tmp_path), x), predict(model, [x]))


def test_standalone_keras_repeats_the_outputs_of_masked_steps(tmp_path):
    L = tf_keras.layers
    paired = L.Bidirectional(L.GRU(2, return_sequences=True))
    model = build(tf_keras, lambda x: paired(L.Embedding(5, 3, mask_zero=True)(x)), (None, 4))
    seed_weights(model)
    data = written_by("2.2.4", model, tmp_path)
    paired.forward_layer.zero_output_for_mask = paired.backward_layer.zero_output_for_mask = False
    assert_close(outputs(data, IDS), predict(model, [IDS]))


def test_keras_3_3_loses_masks_where_it_merges(tmp_path):
    def make(mask_zero):
        def model(x):
            rows = keras.layers.Embedding(5, 3, mask_zero=mask_zero)(x)
            return keras.layers.GlobalAveragePooling1D()(keras.layers.Add()([rows, rows]))

        seed_weights(made := build(keras, model, (None, 4)))
        return made

    data = written_by("3.3.3", make(True), tmp_path, ".keras")
    assert_close(outputs(data, IDS), predict(make(False), [IDS]))


def test_an_h5_of_keras_3_does_not_mark_its_ops():
    def model(x):
        rows = keras.layers.Embedding(5, 3, mask_zero=True)(x)
        return [keras.layers.GRU(2)(rows), keras.layers.Add()([rows + rows, rows[:, :1] * 2])]

    check(keras, model, (None, 4), arrays=[IDS])


def test_a_custom_layer_is_not_taken_for_the_op_of_its_name(tmp_path):
    class Square(keras.Layer):
        def call(self, x):
            return x + 1

        def get_config(self):
            return {}

    with pytest.raises(tucano.UnsupportedError, match="Square"):
        tucano.convert(saved(build(keras, Square(), (1, 2)), tmp_path, ".h5"))


def test_keras_3_8_records_that_an_augmentation_trains(tmp_path):
    model = build(keras, lambda x: keras.layers.RandomFlip()(x, training=True), (None, 4, 4, 3))
    x = random_array((2, 4, 4, 3))
    assert_close(outputs(written_by("3.8.0", model, tmp_path), x), [x])
    with pytest.raises(tucano.UnsupportedError, match="training=True"):
        tucano.convert(saved(model, tmp_path))


def test_locally_connected_layers():
    L = tf_keras.layers

    def model(x):
        return [L.LocallyConnected2D(3, (2, 3), (2, 1))(x), L.LocallyConnected1D(2, 3, 2)(x[:, 0])]

    check(tf_keras, model, (None, 6, 5, 2))


@pytest.mark.parametrize(("mode", "kind"), [("sum", "Add"), ("max", "Maximum"), ("ave", "Average")])
def test_the_merge_layer_of_keras_2_0(mode, kind, tmp_path):
    model = build(tf_keras, lambda x, y: getattr(tf_keras.layers, kind)()([x, y]), (2, 3), (2, 3))
    arrays = [random_array((2, 3), seed=seed) for seed in (0, 1)]

    def as_then(config):
        entry = config["config"]["layers"][-1]
        entry["class_name"] = "Merge"
        entry["config"].update(mode=mode, mode_type="raw", concat_axis=-1, dot_axes=-1)

    data = with_config(written_by("2.0.8", model, tmp_path), as_then)
    assert_close(outputs(data, *arrays), predict(model, arrays))


def test_the_states_of_an_old_stack_of_cells_are_refused(tmp_path):
    L = tf_keras.layers
    model = build(tf_keras, L.RNN([L.GRUCell(2), L.GRUCell(2)], return_state=True), (1, 3, 2))
    with pytest.raises(tucano.UnsupportedError, match="states of stacked cells"):
        tucano.convert(written_by("2.2.2", model, tmp_path))


def test_floor_division_rounded_its_quotient_first_before_3_16(tmp_path):
    model, x = build(keras, lambda x: x // 0.1, (1, 3)), np.float32([[1, 2, 0.25]])
    data = written_by("3.15.1", model, tmp_path, ".keras")
    assert_close(outputs(data, x), [tf.floor(x / 0.1).numpy()])


def test_grouped_query_attention_under_the_name_that_keras_3_10_exports(tmp_path):
    model = build(keras, lambda x: keras.layers.GroupQueryAttention(2, 2, 1)(x, x), (None, 3, 2))
    seed_weights(model)
    old = repacked(
        saved(model, tmp_path).read_bytes(),
        config=lambda text: text.replace(b'"GroupedQueryAttention"', b'"GroupQueryAttention"'),
    )
    x = random_array((2, 3, 2))
    assert_close(outputs(old, x), predict(model, [x]), 2e-5)
