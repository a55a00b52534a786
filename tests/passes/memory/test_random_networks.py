"""Branching networks give the same bits in the real Micro with plans and patches as without."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tucano
from tests.support import to_tflite
from tests.support.arena import (
    AMPLE,
    assert_arena_is_tight,
    assert_same,
    branching_network,
    random_inputs,
)
from tests.support.runtimes import run_in_micro
from tucano.ir import verify_in_tests
from tucano.passes.memory.arena import arena_bytes
from tucano.passes.memory.patches.geometry import can_patch
from tucano.passes.memory.patches.rewriting import compute_in_patches, results_of
from tucano.passes.memory.planner import plan_arena

SEEDS = st.integers(0, 2**32 - 1)


def outputs(model, inputs, arena=AMPLE):
    return run_in_micro(to_tflite(model), inputs, len(model.main.outputs), arena)


def patch_at_random(model, rng):
    """Whether it pays or not, so that all that can be patched is."""
    runs = [[]]
    for op in model.main:
        if not can_patch(op) or rng.random() < 0.1:
            runs.append([])
        runs[-1] += [op] if can_patch(op) else []
    for run in filter(None, runs):
        smallest = np.min([result.shape[1:3] for result in results_of(run)], axis=0)
        rows, columns = np.minimum([rng.integers(1, 6), rng.choice([1, 1, 2, 3])], smallest)
        compute_in_patches(model.main, run, int(rows), int(columns))
    verify_in_tests(model)


def check_plans_and_patches(seed):
    model = branching_network(seed)
    inputs = random_inputs(model, seed)
    expected, unplanned = outputs(model, inputs), arena_bytes(model)
    size = plan_arena(model)
    assert size <= unplanned
    assert_same(outputs(model, inputs, size), expected)
    model.memory_plan = None
    patch_at_random(model, np.random.default_rng(seed))
    assert_same(outputs(model, inputs, arena_bytes(model)), expected)
    size = plan_arena(model)
    assert_same(outputs(model, inputs, size), expected)


def check_the_least_bound(seed):
    model = branching_network(seed)
    source, inputs, count = to_tflite(model), random_inputs(model), len(model.main.outputs)
    whole = tucano.convert(source, target_runtime="micro")
    assert_arena_is_tight(whole, inputs)
    with pytest.raises(tucano.UnsupportedError) as refusal:
        tucano.convert(source, target_runtime="micro", max_arena=1)
    least = int(re.search(r"max_arena=(\d+)", refusal.value.remedy)[1])
    fitted = tucano.convert(source, target_runtime="micro", max_arena=least)
    assert fitted.arena <= least <= whole.arena
    assert_arena_is_tight(fitted, inputs)
    assert_same(*(run_in_micro(each.data, inputs, count, AMPLE) for each in (fitted, whole)))


@given(SEEDS)
def test_plans_and_patches_change_no_bit(seed):
    check_plans_and_patches(seed)


@pytest.mark.parametrize("seed", range(3))
def test_the_least_bound_that_is_named_can_be_met(seed):
    check_the_least_bound(seed)


@pytest.mark.thorough
@pytest.mark.parametrize("first", range(0, 100, 25))
def test_many_more_networks(first):
    for seed in range(first, first + 25):
        check_plans_and_patches(seed)
    for seed in range(first + 3, first + 5):
        check_the_least_bound(seed)
