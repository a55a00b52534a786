import numpy as np
import tensorflow as tf
from hypothesis import given

from tests.support import random_array
from tests.support.lowering import check, open_axes, raw, shapes


@given(shapes(2, 2, most=6), open_axes)
def test_softmax_and_its_losses(shape, axes):
    def function(logits, labels, classes):
        return [
            tf.nn.softmax(logits),
            tf.nn.log_softmax(logits),
            *raw.SoftmaxCrossEntropyWithLogits(features=logits, labels=labels),
            *raw.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=classes),
        ]

    classes = random_array(shape[:1], np.int64, low=0, high=shape[1])
    logits, labels = random_array(shape, low=-50, high=50), random_array(shape, low=0, high=1)
    check(function, logits, labels, classes, open_axes=axes)
