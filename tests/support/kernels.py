"""The interpreter in a child process, since kernels abort on what they cannot run."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache

import pytest
from hypothesis import settings

from tests.support.arrays import assert_close
from tests.support.lite import run_tflite, to_tflite
from tests.support.models import build_model, evaluate
from tests.support.stages import legalize_fully

SEEDS = range(settings().max_examples)
_TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2}


def fewer_seeds(divisor):
    """A share of SEEDS, for a test that has many cases besides. There is always one."""
    return range(max(len(SEEDS) // divisor, 1))


@cache
def _child():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _run_both_ways(data, inputs):
    return [run_tflite(data, inputs, xnnpack) for xnnpack in (False, True)]


def run_kernels(model, inputs):
    """The outputs of the builtin kernels, and those with XNNPACK."""
    try:
        return _child().submit(_run_both_ways, to_tflite(model), inputs).result()
    except BrokenProcessPool:
        _child.cache_clear()
        pytest.fail("a kernel aborted")


def tolerance_of(dtype):
    return _TOLERANCES.get(str(dtype), 2e-5)


def check_legalized(model, inputs, tolerance=2e-5, *, relative=False, expected=None):
    """Hold the legalized model, in the interpreter, to the model as it was, in NumPy."""
    expected = evaluate(model, inputs) if expected is None else expected
    legalize_fully(model)
    for outputs in run_kernels(model, inputs):
        assert_close(outputs, expected, tolerance, relative=relative)
    return model


def check_built(function, *inputs, open_axes=(), **options):
    return check_legalized(build_model(function, *inputs, open_axes=open_axes), inputs, **options)
