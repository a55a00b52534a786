import keras
import pytest

from tests.support.keras import build, check_model

L = keras.layers


def _check(layers, shape, **options):
    check_model(build(keras, lambda x: [layer(x) for layer in layers], shape), **options)


@pytest.mark.parametrize("batch", [None, pytest.param(2, marks=pytest.mark.thorough)])
def test_mel_spectrogram(batch):
    small = {"fft_length": 64, "sequence_stride": 24, "num_mel_bins": 6}
    layers = [
        L.MelSpectrogram(**small, top_db=12, ref_power=3),
        L.MelSpectrogram(**small, sequence_length=41, window="hamming", mag_exp=1, max_freq=5000),
        L.MelSpectrogram(50, 20, 30, None, 8000, 5, power_to_db=False, mag_exp=1.5),
    ]
    _check(layers, (batch, 200), suffixes=[".keras"])


def test_stft_spectrogram():
    modes = ["log", "magnitude", "psd", "real", "imag", "angle", "stft"]
    layers = [
        L.STFTSpectrogram(
            mode, 6, i % 3 or None, padding=("valid", "same")[i % 2], expand_dims=i > 4
        )
        for i, mode in enumerate(modes)
    ]
    _check(layers, (None, 20, 2), tolerance=1e-4)


@pytest.mark.thorough
def test_stft_spectrogram_with_the_channels_first():
    options = {"frame_length": 4, "data_format": "channels_first"}
    _check([L.STFTSpectrogram("stft", expand_dims=x, **options) for x in (False, True)], (2, 3, 12))
