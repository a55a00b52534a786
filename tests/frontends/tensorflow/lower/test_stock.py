import numpy as np
import pytest
import tensorflow as tf

from tests.support import random_array, run_tflite, to_tflite
from tests.support.lowering import check, raw
from tests.support.stages import prepare_tflite
from tests.support.tensorflow import import_graph_def, trace


@pytest.mark.parametrize(("window", "stride", "top"), [(64, 20, 4000), (100, 33, 3500.5)])
def test_audio_front_end(window, stride, top):
    def features(x):
        attributes = {"input": x, "window_size": window, "stride": stride}
        power = raw.AudioSpectrogram(**attributes, magnitude_squared=True)
        bank = {"upper_frequency_limit": top, "filterbank_channel_count": 14}
        cepstrum = raw.Mfcc(spectrogram=power, sample_rate=8000, **bank)
        return [power, raw.AudioSpectrogram(**attributes), cepstrum]

    check(features, random_array([300, 2]), tolerance=1e-4)


def test_random_numbers_have_their_distributions():
    def sample(logits):
        uniform, normal = tf.random.uniform([4000], seed=1), tf.random.normal([4000], seed=2)
        return [uniform, normal, tf.random.categorical(logits, 4000, seed=3)]

    logits = np.log(np.float32([[0.25, 0.75]]))
    graph_def, options, expected = trace(sample, logits)
    model = import_graph_def(graph_def, options)
    prepare_tflite(model)
    for got, want in zip(run_tflite(to_tflite(model), [logits]), expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert [got.mean(), got.std()] == pytest.approx([want.mean(), want.std()], abs=0.08)
