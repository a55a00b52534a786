"""Holds models with branches and loops to TensorFlow over several calls."""

from contextlib import contextmanager

import tensorflow as tf

from tests.support.arrays import assert_close
from tests.support.lite import interpreter, invoke, lite_ops, to_tflite
from tests.support.models import evaluate
from tests.support.stages import prepare_tflite
from tests.support.tensorflow import import_graph_def, trace


@contextmanager
def control_flow(version):
    """Build with Switch, Merge and TensorArray (1), or with If, While and TensorList (2)."""
    if version == 1:
        tf.compat.v1.disable_control_flow_v2()
    try:
        yield
    finally:
        tf.compat.v1.enable_control_flow_v2()


def check_calls(function, *calls, version=2, open_axes=(), **options):
    """Convert for the first call's inputs, then make every call. Returns the operator counts."""
    with control_flow(version):
        traces = [trace(function, *inputs, open_axes=open_axes) for inputs in calls]
    model = import_graph_def(*traces[0][:2])
    expectations = [(inputs, traced[2]) for inputs, traced in zip(calls, traces, strict=True)]
    for inputs, expected in expectations:
        assert_close(evaluate(model, inputs), expected)
    prepare_tflite(model, **options)
    data = to_tflite(model)
    for xnnpack in (False, True):
        lite = interpreter(data, xnnpack)
        for inputs, expected in [*expectations, expectations[0]]:
            assert_close(invoke(lite, inputs), expected)
    return lite_ops(data)
