import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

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
