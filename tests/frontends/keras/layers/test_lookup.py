"""Vocabularies, given and adapted."""

import numpy as np
import pytest

import tucano
from tests.support.keras import both, build, check, saved

NUMBERS = np.int64([[3, 0, 7, -4], [5, 5, 900, 1]])
WORDS = np.array([["b", "", "?", "é"], ["a", "a", "[UNK]", "b"]], object)


@both
def test_integers(K):
    options = [
        {},
        {"mask_token": 0, "num_oov_indices": 3},
        {"mask_token": 0, "output_mode": "count"},
        {"output_mode": "multi_hot", "max_tokens": 7, "pad_to_max_tokens": True},
    ]
    layers = [K.layers.IntegerLookup(vocabulary=[5, 900, 3], **each) for each in options]
    check(K, lambda x: [f(x) for f in layers], (None, 4), dtype="int64", arrays=[NUMBERS])


@both
def test_strings(K):
    given = K.layers.StringLookup(vocabulary=["b", "a"])
    adapted = K.layers.StringLookup(mask_token="")
    adapted.adapt(["é", "a", "é"])
    options = {"dtype": "string", "arrays": [WORDS], "suffixes": [".keras"]}
    check(K, lambda x: [given(x), adapted(x)], (None, 4), **options)


@both
def test_unknown_words_are_not_hashed(K, tmp_path):
    lookup = K.layers.StringLookup(vocabulary=["b", "a"], num_oov_indices=2)
    with pytest.raises(tucano.UnsupportedError, match="hashes unknown tokens"):
        tucano.convert(saved(build(K, lookup, (None, 4), dtype="string"), tmp_path))
