import numpy as np
import pytest

from tucano.passes.quantize.search.noise import Contest, agreement_of, decibels, powers


def agreement(wanted, got):
    outcome = Contest(wanted, wanted.shape[1], are_logits=True).outcome(got, got)
    return agreement_of([outcome], are_logits=True)


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_a_mask_is_neither_signal_nor_noise(mask):
    want, got = np.float32([3, 4, mask]), np.float32([3, 4.5, -20])
    assert powers(want, got) == (25, 0.25)


def test_large_negative_numbers_are_no_mask():
    assert powers(np.float32([-3000, -4000]), np.float32([-3000, -3990])) == (25e6, 100)


@pytest.mark.parametrize("got", [[1, np.nan], [1, np.inf], [1]])
def test_a_nan_or_another_shape_is_ruin(got):
    assert decibels(*powers(np.float32([1, 2]), np.float32(got))) <= 0


def test_only_clear_winners_count():
    wanted = np.float32([[5, 0, 0], [0, 5, 0], [1, 1.1, 0]])
    found = agreement(wanted, np.float32([[5, 0, 0], [5, 0, 0], [1.1, 1, 0]]))
    assert (found.kept, found.clear) == (1, 2)
    assert agreement(wanted[2:], wanted[2:]) is None


def test_the_excess_tells_how_much_noise_has_to_go():
    rng = np.random.default_rng(0)
    wanted, noise = rng.normal(0, 2, (2, 1000, 20)).astype(np.float32)
    before = agreement(wanted, wanted + noise / 2)
    after = agreement(wanted, wanted + noise / 2 / np.float32(before.excess**0.5))
    assert before.share < 0.8
    assert 0.97 < after.share < 1
    assert after.excess == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("finds", "share"), [(20, 0.0), (5, 0.995), (200, 0.8)])
def test_a_background_does_not_hide_the_loss_of_rare_classes(finds, share):
    background = np.tile(np.float32([3, 0, 0]), (1000, 1))
    wanted = background.copy()
    wanted[np.arange(finds), 1 + np.arange(finds) % 2] = 5
    outcome = Contest(wanted, 3, are_logits=True).outcome(background, background)
    agreement = agreement_of([outcome], are_logits=True)
    assert agreement.share == share and (agreement.excess > 1) == (share < 0.95)
