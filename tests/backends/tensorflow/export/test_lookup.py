import numpy as np
import pytest

from tests.support import assert_close, build_model, evaluate, random_array, run_tflite, to_tflite
from tests.support.decomposed_samples import weights
from tests.support.export import check_export
from tucano import ops


def test_sorted_and_sparse_lookups():
    def build(b, ids, indices, scales):
        table, shape = weights(b, 4, 3, 2), b.constant([2, 3, 4])
        return [
            *b.add_all(ops.HashtableLookup(ids, b.constant([-7, 0, 3, 50]), table)),
            *(
                b.add(ops.EmbeddingLookupSparse(ids, indices, shape, scales, table, c))
                for c in range(3)
            ),
        ]

    indices = np.array([[0, 0, 0], [0, 0, 2], [0, 2, 1], [1, 1, 0]], "int32")
    inputs = np.array([3, 1, 0, 3], "int32"), indices, random_array((4,), low=0.5)
    model = build_model(build, *inputs)
    assert_close(evaluate(model, inputs), run_tflite(to_tflite(model), inputs))
    check_export(build, *inputs)


def test_lsh_projection():
    def build(b, x, scales):
        seeds = weights(b, 5, 6)
        return [b.add(ops.LshProjection(seeds, x, w, t)) for t in (1, 2) for w in ([], [scales])]

    check_export(build, random_array((7, 3), "int32", high=1000), random_array((7,)))


@pytest.mark.parametrize(
    "text", [b"the quick\tbrown  fox jumps ", b" a b c d", b" one", b"a b", b""]
)
def test_skip_grams(text):
    def build(b, x):
        options = (1, 0, False), (2, 1, False), (3, 2, True), (3, 0, False)
        return [b.add(ops.SkipGram(x, *option)) for option in options]

    check_export(build, np.array([text], object))
