import pytest

from tests.support import random_array
from tests.support.lowering import check, raw


@pytest.mark.parametrize(("window", "stride", "top"), [(64, 20, 4000), (100, 33, 3500.5)])
def test_audio_front_end(window, stride, top):
    def features(x):
        attributes = {"input": x, "window_size": window, "stride": stride}
        power = raw.AudioSpectrogram(**attributes, magnitude_squared=True)
        bank = {"upper_frequency_limit": top, "filterbank_channel_count": 14}
        cepstrum = raw.Mfcc(spectrogram=power, sample_rate=8000, **bank)
        return [power, raw.AudioSpectrogram(**attributes), cepstrum]

    check(features, random_array([300, 2]), tolerance=1e-4)
