import numpy as np
import pytest
import tensorflow as tf

from tests.support.arrays import random_array
from tests.support.tensorflow import check_against_tensorflow as check
from tucano.errors import UnsupportedError

WORDS = np.array([[b"a", b""], [b"toucan", b"b"]], object)


@pytest.mark.parametrize("buckets", [1, 1000, 2**63 - 5])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_hashing_integers_of_every_length(dtype, buckets):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    powers = [10**n for n in range(len(str(limits.max)))]
    sizes = [*powers, *(n - 1 for n in powers), *(int(rng.integers(n)) for n in powers)]
    ids = np.array([[*sizes, limits.max], [*(-n for n in sizes), limits.min]], dtype)
    check(lambda x: tf.strings.to_hash_bucket_fast(tf.as_string(x), buckets), ids, open_axes=[0])


def test_one_bucket_for_unknown_words():
    check(lambda x: tf.strings.to_hash_bucket_fast(x, 1), WORDS, open_axes=[0])
    with pytest.raises(UnsupportedError, match="no kernel hashes strings"):
        check(lambda x: tf.strings.to_hash_bucket_fast(x, 2), WORDS)


def test_class_numbers_as_text():
    def head(x):
        numbers = [
            tf.argmax(x, 1)[:, None],
            tf.math.top_k(x, 2)[1],
            tf.cast(x > 0, tf.int32),
            tf.range(-2, 3),
        ]
        return [tf.as_string(n) for n in numbers]

    check(head, random_array((3, 12)), open_axes=[0])


@pytest.mark.parametrize(
    "text",
    [
        lambda x: tf.as_string(tf.argmax(x) - 1),
        lambda x: tf.as_string(tf.argmax(x), width=3),
        lambda x: tf.as_string(x > 0),
        lambda x: tf.as_string(tf.cast(x, tf.int32)),
    ],
)
def test_other_numbers_as_text_are_refused(text):
    with pytest.raises(UnsupportedError, match="no kernel writes numbers as text"):
        check(text, random_array((3, 12)))
