"""Strings in the ops whose kernels lack them."""

import numpy as np

from tests.support.kernels import check_built
from tucano.ir import DType

WORDS = np.array([b"a", b"toucan"], object)


def test_strings_that_are_looked_up_can_be_joined():
    def build(b, ids):
        labels = b.gather(b.constant(WORDS), ids)
        chosen = b.select(ids > 0, labels, b.constant(b"none", DType.STRING))
        return b.pad(b.concat([chosen, labels]), [(1, 2)])

    check_built(build, np.int64([1, 0, 1]))
