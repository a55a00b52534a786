import numpy as np


def random_array(shape, dtype="float32", seed=0, low=-4, high=4):
    """Seeded values in [low, high)."""
    rng, dtype = np.random.default_rng([seed, *shape]), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(max(low, np.iinfo(dtype).min), high, shape), dtype)
    real, imaginary = rng.uniform(low, high, (2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real, dtype)


def least_decibels(wanted, *results, floor=0):
    """The ratio of signal to noise of the worst result. `floor` is added to the noise."""
    noise = max(np.square(wanted - got).sum() for got in results)
    return 10 * np.log10(np.square(wanted).sum() / (noise + floor))


def assert_close(actual, expected, tolerance=1e-5, *, relative=False, scale=1e-30):
    """Lists of arrays agree in shape, dtype and value.

    Floats may differ by `tolerance` times the largest finite magnitude in the expected array, or,
    with `relative`, times their own magnitude. Where a result is what remains of a cancellation,
    give the magnitude of its terms as the least `scale`.
    """
    assert len(actual) == len(expected)
    for got, want in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        assert got.shape == want.shape
        if want.dtype.kind in "OS":
            assert got.tolist() == want.tolist()
            continue
        assert got.dtype == want.dtype
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
            continue
        got, want = (a.astype(complex if a.dtype.kind == "c" else float) for a in (got, want))
        if relative:
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale)
        else:
            largest = np.abs(want[np.isfinite(want)]).max(initial=scale)
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest)
