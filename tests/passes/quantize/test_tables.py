"""Embedding tables, and those that are a dense layer's weights too."""

import numpy as np
import pytest

import tucano
from tests.support import build_model, lite_ops, run_tflite, to_tflite
from tests.support.compiled import check_compiled, needs_gpu
from tests.support.networks import tflite_of
from tests.support.onnx import check_model, make_model, node
from tests.support.small_weights import (
    decibels,
    language_model,
    layer,
    normal,
    stored_types,
    token_ids,
)
from tucano import ops

IDS, HELD_OUT = token_ids(16), token_ids(4, seed=1)
TIED = tflite_of(language_model, IDS[0])
CALIBRATED = {"calibration": IDS, "min_snr": None}
FOR_MICRO = CALIBRATED | {"target_runtime": "micro"}


@pytest.mark.parametrize(
    ("scheme", "options", "stored", "least_db"),
    [
        ("float16", {}, "float16", 60),
        ("dynamic", {}, "int8", 36),
        ("dynamic", {"per_channel": False}, "int8", 28),
        ("dynamic", {"target_runtime": "2.13"}, "int8", 28),
        ("dynamic", {"keep_float": ["FULLY_CONNECTED"]}, "float32", 100),
        ("int4", {}, "int4", 17),
        ("int8", CALIBRATED | {"integer_only": True}, "int8", 25),
        pytest.param("int16x8", CALIBRATED, "int8", 35, marks=pytest.mark.thorough),
        pytest.param("int16x8", FOR_MICRO, "int8", 30, marks=pytest.mark.thorough),
        pytest.param(
            "uint8", CALIBRATED | {"io_type": "float32"}, "uint8", 22, marks=pytest.mark.thorough
        ),
    ],
)
def test_a_tied_table_is_stored_once(scheme, options, stored, least_db):
    data = tucano.convert(TIED, quantize=scheme, **options).data
    assert stored_types(data) == [stored]
    assert decibels(TIED, data, HELD_OUT) > least_db


def test_a_lookup_that_is_kept_in_float_has_its_own_table():
    data = tucano.convert(TIED, quantize="dynamic", keep_float=["GATHER"]).data
    assert stored_types(data) == ["float32", "int8"]


@pytest.mark.parametrize(("change", "stored"), [(0, ["int8"]), (1, ["int8", "int8"])])
def test_tables_are_tied_only_if_they_are_equal(change, stored):
    table, weights = normal(500, 64), normal(500, 64)
    weights[250] += change

    def model(b, ids):
        return layer(b, b.add(ops.Tanh(b.gather(b.constant(table), ids))), weights)

    source = tflite_of(model, IDS[0])
    data = tucano.convert(source, quantize="dynamic").data
    assert stored_types(data) == stored
    assert decibels(source, data, [*HELD_OUT, np.full((1, 8), 499, np.int32)]) > 35


@pytest.mark.parametrize("scheme", ["dynamic", "int4"])
@pytest.mark.parametrize("ids", [np.int64([[3, 499, 0], [1, 1, 7]]), np.int32(5), np.int32([9])])
def test_ids_of_any_type_and_shape(scheme, ids):
    def model(b, ids):
        return language_model(b, b.reshape(ids, [1]) if ids.rank == 0 else ids)

    source = to_tflite(build_model(model, ids, open_axes=(0, 1)))
    assert decibels(source, tucano.convert(source, quantize=scheme).data, [ids]) > 16


@pytest.mark.parametrize("runtime", [None, "2.3"])
def test_uneven_rows_get_a_scale_each(runtime):
    table = normal(500, 16)
    table[499] *= 300
    source = tflite_of(lambda b, ids: b.gather(b.constant(table), ids), IDS[0])
    data = tucano.convert(source, quantize="dynamic", target_runtime=runtime).data
    assert stored_types(data) == ["int8"]
    assert ("EMBEDDING_LOOKUP" in lite_ops(data)) == (runtime is None)
    assert decibels(source, data, token_ids(4, words=499)) > 40


@pytest.mark.parametrize("scheme", ["dynamic", "int4"])
def test_a_framework_s_model_with_a_transposed_copy(scheme):
    feeds, table = {"ids": np.int64([[3, -1, 63]])}, normal(64, 64)
    nodes = [node("Gather", ["table", "ids"], ["x"]), node("MatMul", ["x", "copy"], ["y"])]
    constants = {"table": table, "copy": table.T.copy()}
    model = make_model(nodes, feeds, ["y"], constants, open_axes=(0, 1))
    assert len(stored_types(check_model(model, feeds, quantize=scheme, tolerance=0.1))) == 1


@pytest.mark.parametrize(
    ("first", "second", "stored"), [("dynamic", "int4", "int4"), ("int4", "dynamic", "int8")]
)
def test_a_tied_file_is_quantized_again(first, second, stored):
    data = tucano.convert(tucano.convert(TIED, quantize=first).data, quantize=second).data
    assert stored_types(data) == [stored]
    assert decibels(TIED, data, HELD_OUT) > 17


@needs_gpu
@pytest.mark.thorough
@pytest.mark.parametrize("runtime", [None, "gpu"])
@pytest.mark.parametrize("scheme", ["dynamic", "int4"])
def test_on_the_gpu(scheme, runtime):
    data = tucano.convert(TIED, quantize=scheme, target_runtime=runtime).data
    assert len(stored_types(data)) == 1
    wanted = run_tflite(data, [IDS[0]])
    # Only the CPU rounds a hybrid layer's input.
    run = check_compiled(data, [[IDS[0]]], [wanted], gpu=True, tolerance=2e-2)
    assert runtime is None or not run.left_to_cpu
