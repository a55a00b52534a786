import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import assert_close, build_model, evaluate, op_counts, random_array
from tests.support.lowering import check, check_operands, open_axes, raw
from tucano.frontends.tensorflow.lower.registry import tf_op


@pytest.mark.parametrize("training", [False, True])
@given(st.sampled_from(["NHWC", "NCHW", "NDHWC", "NCDHW"]), st.sampled_from([1, 0.3]), open_axes)
def test_batch_norm(training, layout, rate, axes):
    shape = [2, 3, 4, 2, 5][: len(layout)]
    versions = [raw.FusedBatchNormV3, raw.FusedBatchNormV2, raw.FusedBatchNorm]
    attributes = {"is_training": training, "data_format": layout, "exponential_avg_factor": rate}

    def normalize(x, scale, offset, mean, variance):
        return [
            op(x=x, scale=scale, offset=offset, mean=mean, variance=variance, **attributes)[:3]
            for op in versions[: 3 if len(layout) == 4 else 1]
        ]

    vectors = [random_array([shape[layout.index("C")]], seed=seed, low=0.1) for seed in range(4)]
    check_operands(normalize, random_array(shape), operands=vectors, open_axes=axes)


def test_batch_norm_folds_into_the_convolution():
    weights, vector = random_array([3, 3, 2, 4]), random_array([4], low=0.1)

    def function(x):
        y = tf.nn.conv2d(x, weights, 1, "SAME")
        return tf.compat.v1.nn.fused_batch_norm(y, *[vector] * 4, is_training=False)[0]

    assert op_counts(check(function, random_array([1, 4, 4, 2]))) == {"CONV_2D": 1}


@pytest.mark.parametrize("scaled", [False, True])
def test_global_batch_norm(scaled):
    m, v, beta, gamma = (random_array([3], seed=seed, low=0.1) for seed in range(4))

    x, attributes = random_array([2, 3]), {"scale_after_normalization": scaled}

    def retired(b, x):  # TensorFlow no longer builds this op
        operands = x, *map(b.constant, (m, v, beta, gamma))
        op = "BatchNormWithGlobalNormalization"
        return tf_op(b, op, *operands, variance_epsilon=0.01, **attributes)

    expected = tf.nn.batch_normalization(x, m, v, beta, gamma if scaled else None, 0.01)
    assert_close(evaluate(build_model(retired, x), [x]), [expected])


@given(st.integers(0, 5), st.sampled_from([1, 0.3, -0.1]), st.sampled_from([0.5, 0.75, 1, 2]))
def test_local_response_normalization(radius, bias, beta):
    x = random_array([2, 2, 3, 4])
    check(lambda x: tf.nn.lrn(x, radius, bias, 2, beta), x, tolerance=1e-4)
    check(lambda x: tf.nn.lrn(x, radius, -1, 0.1, beta), x / 10)
