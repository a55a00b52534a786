import keras
import numpy as np
import pytest

from tests.support import lite_ops
from tests.support.keras import both, check

L = keras.layers
IDS = np.int32([[0, 3, -1], [-7, 6, -2]])


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32"])
def test_negative_ids_count_from_the_end(dtype):
    check(keras, L.Embedding(7, 2), (None, 3), dtype=dtype, arrays=[IDS.astype(dtype)])


def test_negative_ids_cost_micro_four_operators():
    data = check(
        keras, L.Embedding(7, 2), (2, 3), dtype="int32", arrays=[IDS], target_runtime="micro"
    )
    assert lite_ops(data) == dict.fromkeys(["LESS", "CAST", "MUL", "ADD", "GATHER"], 1)


@pytest.mark.parametrize(
    "options", [{"mask_zero": True}, {"tie_weights": False, "logit_soft_cap": 0.5}]
)
def test_reversible_embedding(options):
    def there_and_back(ids):
        embedding = L.ReversibleEmbedding(7, 4, **options)
        return embedding(L.GlobalAveragePooling1D()(embedding(ids)), reverse=True)

    check(keras, there_and_back, (None, 3), dtype="int32", arrays=[IDS])


@pytest.mark.thorough
@both
@pytest.mark.parametrize("blank", [np.nan, np.inf, -np.inf])
def test_masking_on_what_is_not_finite(K, blank):
    """Nothing equals NaN, so Keras masks nothing then."""

    def masked(x):
        x = K.layers.Masking(blank)(x)
        return [x, K.layers.GlobalAveragePooling1D()(x), K.layers.SimpleRNN(2)(x)]

    x = np.linspace(-1, 1, 18, dtype=np.float32).reshape(3, 3, 2)
    x[0, 1:] = x[1, 0] = blank
    check(K, masked, (None, 3, 2), arrays=[x], suffixes=[".h5"])


def test_masked_steps_may_hold_anything():
    def masked(x):
        mask = keras.ops.all(keras.ops.isfinite(x), -1)
        layers = [L.GlobalAveragePooling1D(), L.GRU(2, unroll=True)]
        normalized = L.BatchNormalization()(x, mask=mask, training=True)[:, 0]
        return [normalized, *(layer(x, mask=mask) for layer in layers)]

    x = np.linspace(-1, 1, 12, dtype=np.float32).reshape(2, 3, 2)
    x[0, 1], x[1, 2] = np.nan, np.inf
    check(keras, masked, (None, 3, 2), arrays=[x], suffixes=[".keras"])
