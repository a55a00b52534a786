import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support.arrays import random_array
from tests.support.decompositions import openness, seeds, with_ties
from tests.support.tensorflow import check_against_tensorflow as check

raw = tf.raw_ops


@given(seeds, st.integers(1, 9), st.integers(-2, 1), openness)
def test_greedy_decoding(seed, steps, blank, open_axes):
    def decode(logits, lengths):
        return [
            raw.CTCGreedyDecoder(
                inputs=logits, sequence_length=given, merge_repeated=merge, blank_index=blank
            )
            for merge, given in ((False, lengths), (True, lengths), (True, lengths - lengths))
        ]

    lengths = with_ties(3, "int32", seed, 0, steps + 1)
    check(decode, with_ties((steps, 3, 3), seed=seed), lengths, open_axes=open_axes)


def check_beam_search(width, classes, merge, open_axes, seed=0):
    """With so many sequences, some meet the prefixes that TensorFlow forgets to extend."""

    def decode(logits, lengths):
        options = {"beam_width": width, "top_paths": min(width, 3), "merge_repeated": merge}
        return raw.CTCBeamSearchDecoder(inputs=logits, sequence_length=lengths, **options)

    logits = random_array((14, 24, classes), seed=seed, low=-3, high=3)
    lengths = with_ties(24, "int32", seed, 2, 15)
    check(decode, logits, lengths, open_axes={0: open_axes})


@pytest.mark.parametrize(
    ("width", "classes", "merge", "open_axes"),
    [
        (3, 9, False, (0, 1)),
        pytest.param(1, 3, True, (), marks=pytest.mark.thorough),
        pytest.param(12, 5, True, (), marks=pytest.mark.thorough),
    ],
)
def test_beam_search(width, classes, merge, open_axes):
    check_beam_search(width, classes, merge, open_axes)


@pytest.mark.thorough
@given(seeds, st.sampled_from([(1, 3), (4, 3), (3, 9), (12, 5)]), st.booleans(), openness)
def test_beam_search_on_other_logits(seed, sizes, merge, open_axes):
    check_beam_search(*sizes, merge, [axis for axis in open_axes if axis < 2], seed)
