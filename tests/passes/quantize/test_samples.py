import numpy as np
import pytest

from tests.support import build_model, random_array
from tucano import UsageError
from tucano.passes.quantize.samples import SampleFile

STACK = random_array((5, 3, 2))


def read(tmp_path, data, inputs=1):
    model = build_model(lambda b, *xs: xs, *[STACK[:1]] * inputs)
    samples = SampleFile(tmp_path / "samples", data, model)
    return np.concatenate([samples[i].inputs[-1] for i in range(len(samples))])


def _saved(save, *arrays, **named):
    def write(folder):
        with open(folder / "data", "wb") as file:
            save(file, *arrays, **named)
        return folder / "data"

    return write


def _folder(folder):
    for i, sample in enumerate(STACK):
        np.save(folder / f"{i}.npy", sample)
    return folder


@pytest.mark.parametrize(
    "make",
    [
        _saved(np.savez, in0=STACK),
        _saved(np.savez, STACK[:, None]),
        _saved(np.savez_compressed, images=STACK.astype(np.float64)),
        _saved(np.save, np.asfortranarray(STACK)),
        _saved(np.save, STACK.astype(">f4")),
        _folder,
        lambda _: STACK,
        lambda _: [[STACK[:3]], [STACK[3:]]],
        lambda _: {"in0": STACK},
        lambda _: ([x[None]] for x in STACK),
        lambda _: lambda: ({"in0": x} for x in STACK),
        lambda _: [("serving_default", {"in0": x}) for x in STACK],
    ],
)
def test_every_form_gives_the_same_samples(tmp_path, make):
    samples = read(tmp_path, make(tmp_path))
    assert samples.dtype == np.float32
    np.testing.assert_array_equal(samples, STACK)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([STACK[0], STACK[1].T], r"sample 1: the input 'in0' is float32\[1,3,2\].*\[2, 3\]"),
        ([STACK[0], STACK[1], STACK[2] * np.nan], "sample 2: the input 'in0' has a NaN"),
        ([], "no samples"),
        ("absent.npz", "absent.npz: cannot be read"),
        ([("other", [STACK[0]])], "no signature 'other'"),
    ],
)
def test_bad_samples_are_named(tmp_path, data, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, data)


def test_stacks_must_have_one_length(tmp_path):
    with pytest.raises(UsageError, match="different numbers"):
        read(tmp_path, {"in0": STACK, "in1": STACK[:2]}, inputs=2)


def test_pickled_data_is_never_loaded(tmp_path):
    np.savez(tmp_path / "objects.npz", in0=np.array([{}, {}], object))
    with pytest.raises(UsageError, match="cannot be read"):
        read(tmp_path, tmp_path / "objects.npz")
