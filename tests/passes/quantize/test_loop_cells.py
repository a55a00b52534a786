"""Recurrent layers as loops, in int8."""

from functools import partial

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tucano
from tests.support import random_array, run_tflite
from tests.support.arrays import least_decibels
from tests.support.compiled import check_compiled
from tests.support.networks import dense, tflite_of, weights
from tucano.lib.recurrent import Gates, gru_step, lstm_step

SIZE, STEPS = 32, 6
SAMPLES = [random_array((STEPS, 1, SIZE), seed=seed, low=-1, high=1) for seed in range(24)]
FITTED, UNSEEN = SAMPLES[:16], SAMPLES[16:]


def gru(b, driven, h, c, *, reset_after):
    matrix = weights(b, SIZE, 3 * SIZE, seed=5)
    activations = {"gate_activation": b.sigmoid, "activation": b.tanh}
    return gru_step(b, driven, h, matrix, reset_after=reset_after, **activations), c


def lstm(b, driven, h, c, *, projects):
    sums = Gates(*b.split(driven + dense(b, h, 4 * SIZE, "cell/recalled", 5), 4, 1))
    h, c = lstm_step(b, sums, c, gate_activation=b.sigmoid, activation=b.tanh)
    return dense(b, h, SIZE, "cell/projected", 6) if projects else h, c


CELLS = {
    "lstm": (partial(lstm, projects=False), 4),
    "projected lstm": (partial(lstm, projects=True), 4),
    "gru": (partial(gru, reset_after=True), 3),
    "gru that resets first": (partial(gru, reset_after=False), 3),
}


def layer(kind):
    step, gates = CELLS[kind]

    def function(b, x):
        # As in a trained layer, a few gates are far in saturation.
        biases = np.where(np.arange(gates * SIZE) % 29, 0, 20).astype(np.float32)
        driven = dense(b, x, gates * SIZE, "cell/driven") + b.constant(biases)
        zeros = b.constant(np.zeros((1, SIZE), np.float32))

        def body(time, h, c):
            return [time + 1, *step(b, b.gather(driven, time, 0), h, c)]

        return b.while_loop(lambda time, *_: time < STEPS, body, [b.constant(0), zeros, zeros])[1]

    return tflite_of(function, SAMPLES[0])


def types_of_products(data):
    """Of each dense layer's input and weights."""
    model, dense_layer = (
        schema.ModelT.InitFromPackedBuf(data),
        schema.BuiltinOperator.FULLY_CONNECTED,
    )
    return {
        tuple(graph.tensors[i].type for i in op.inputs[:2])
        for graph in model.subgraphs
        for op in graph.operators
        if model.operatorCodes[op.opcodeIndex].builtinCode == dense_layer
    }


@pytest.mark.parametrize("kind", CELLS)
def test_no_sum_of_a_gate_is_rounded(kind):
    source = layer(kind)
    result = tucano.convert(source, quantize="int8", calibration=FITTED)
    assert "WHILE" in result.result.operators
    assert types_of_products(result.data) == {(schema.TensorType.FLOAT32, schema.TensorType.INT8)}
    wanted, got = (np.array([run_tflite(m, [x]) for x in UNSEEN]) for m in (source, result.data))
    assert least_decibels(wanted, got) > 40


@pytest.mark.thorough
def test_compiled_model_runs_the_loop():
    data = tucano.convert(layer("lstm"), quantize="int8", calibration=FITTED).data
    check_compiled(data, [UNSEEN[:1]], [run_tflite(data, UNSEEN[:1])], gpu=False)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("lstm", {"plan": {"version": 1, "default": "int8", "names": {"cell": "int8"}}}),
        ("gru", {"quantize": "int8", "target_runtime": "micro"}),
    ],
)
def test_products_take_integers_for_a_plan_that_names_them_and_for_micro(kind, options):
    data = tucano.convert(layer(kind), calibration=FITTED, min_snr=None, **options).data
    assert types_of_products(data) == {(schema.TensorType.INT8, schema.TensorType.INT8)}
