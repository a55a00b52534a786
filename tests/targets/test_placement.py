"""What `inspect` says of each engine, against the real delegates."""

import io

import numpy as np
import pytest

import tucano
from tests.support import networks
from tests.support.arrays import random_array
from tests.support.compiled import HAS_GPU, needs_gpu
from tests.support.delegates import left_by_gpu, xnnpack_parts
from tests.support.lite import to_tflite
from tests.support.models import build_model
from tests.support.random_graphs import Backend, RandomGraph, random_inputs
from tests.support.stages import prepare_tflite
from tucano import ops
from tucano.api.sources import model_file, read_source
from tucano.backends.tflite.writer import write_tflite
from tucano.cli import main
from tucano.frontends.options import ImportOptions
from tucano.ir import DType, TensorType
from tucano.targets.gpu import GPU
from tucano.targets.micro import Micro
from tucano.targets.partition import operators, taken_parts
from tucano.targets.placement import place
from tucano.targets.xnnpack import XNNPACK

SCHEMES = [None, "float16", "dynamic", "int8", "int16x8"]
IMAGE = random_array((1, 8, 8, 3))


def _mobile_net(b, x):
    for seed in range(2):
        x = b.add(ops.HardSwish(networks.conv(b, x, 48, seed=seed)))
        filters = networks.weights(b, 1, 5, 5, 48, seed=seed)
        x = b.add(ops.DepthwiseConv2D(x, filters, None, ops.Padding.SAME))
        x = x * b.sigmoid(networks.conv(b, b.mean(x, [1, 2], keep_dims=True), 48, seed=seed + 5))
    return b.add(ops.Softmax(networks.dense(b, b.mean(x, [1, 2]), 24)))


def _attention(b, x):
    x = networks.dense(b, b.reshape(x, [1, 4, 48]), 48)
    x = x + b.gather(networks.weights(b, 32, 48), b.cast(b.abs(x[..., 0]) * 0, DType.INT32))
    scores = b.add(ops.Softmax(b.add(ops.BatchMatMul(x, b.tanh(x), adj_y=True))))
    return b.add(ops.LogSoftmax(networks.dense(b, b.add(ops.BatchMatMul(scores, x))[:, 0], 24)))


def _converted(function, inputs, scheme):
    calibration = [inputs] if scheme in ("int8", "int16x8") else None
    source = networks.tflite_of(function, *inputs)
    return tucano.convert(source, quantize=scheme, calibration=calibration).data


def _random(seed, scheme=None):
    def function(b, *xs):
        return RandomGraph(Backend(b), seed).build(xs, 12)

    model = build_model(function, *(inputs := random_inputs(seed)))
    prepare_tflite(model)
    calibration = [inputs] if scheme in ("int8", "int16x8") else None
    data = to_tflite(model)
    return tucano.convert(data, quantize=scheme, calibration=calibration).data if scheme else data


def _read(data):
    with model_file(data) as path:
        model = read_source(path, ImportOptions()).model
        left = XNNPACK.left_out(model.main)
        return model, left, place(model, GPU)


def check_xnnpack(data):
    model, left, _ = _read(data)
    positions = {op: i for i, op in enumerate(operators(model.main))}
    parts = [{positions[op] for op in part} for part in taken_parts(model.main, left)]
    assert parts == xnnpack_parts(data), left


def check_gpu(data):
    *_, placement = _read(data)
    left = left_by_gpu(data)
    assert placement.taken == (0 if left is None else placement.operators - left), placement.left


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    "function", [_mobile_net, pytest.param(_attention, marks=pytest.mark.thorough)]
)
def test_networks_in_each_scheme(function, scheme):
    data = _converted(function, [IMAGE], scheme)
    check_xnnpack(data)
    if HAS_GPU:
        check_gpu(data)


@pytest.mark.parametrize("seed", range(20))
def test_xnnpack_on_random_graphs(seed):
    check_xnnpack(_random(seed))


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_in_each_scheme(seed):
    data = _random(seed, SCHEMES[seed % len(SCHEMES)])
    check_xnnpack(data)
    if HAS_GPU:
        check_gpu(data)


def test_a_stretch_takes_in_ops_from_far_apart():
    def function(b, x):
        return b.abs(b.sign(b.tanh(x))), b.exp(b.sign(x + 1))

    data = networks.tflite_of(function, IMAGE)
    assert xnnpack_parts(data) == [{0, 3}, {2, 5}]
    check_xnnpack(data)


@pytest.mark.parametrize("shape", [(), (4,)])
def test_variables(shape):
    def function(b, x):
        handle = b.add(ops.VarHandle("state"))
        b.add_all(ops.AssignVariable(handle, b.sign(b.abs(x))))
        return b.sign(b.add(ops.ReadVariable(handle, TensorType(DType.FLOAT32, shape))))

    data = networks.tflite_of(function, np.ones(shape, np.float32))
    assert tucano.inspect(data).placements[0].parts == len(xnnpack_parts(data))


@needs_gpu
@pytest.mark.parametrize(
    ("sizes", "loads"),
    [
        (lambda b, x: b.shape_of(x), True),
        (lambda b, x: b.stack([b.shape_of(x)[0], b.constant(1)]), False),
    ],
)
def test_a_size_that_is_known_too_late_keeps_everything_off_the_gpu(sizes, loads):
    def function(b, x):
        return b.tanh(b.abs(x) + b.add(ops.Fill(sizes(b, x), b.constant(2.0))))

    data = to_tflite(build_model(function, random_array((1, 4)), open_axes=[0]))
    assert (left_by_gpu(data) is not None) == loads
    assert bool(_read(data)[2].taken) == loads


@needs_gpu
def test_one_new_version_does_not_keep_all_of_its_kind_off_the_gpu():
    def function(b, x):
        return b.reshape(b.tanh(b.abs(x)[:, 1:]), [1, 7, 2, 4, 3])[:, 1:]

    model = build_model(function, IMAGE)
    shared = io.BytesIO()
    write_tflite(model, shared, Micro())
    assert left_by_gpu(to_tflite(model)) == 2 < left_by_gpu(shared.getvalue())
    for data in to_tflite(model), shared.getvalue():
        check_gpu(data)


def test_what_the_command_prints(tmp_path, capsys):
    path = tmp_path / "model.tflite"
    source = networks.tflite_of(_mobile_net, IMAGE)
    tucano.convert(source, path, quantize="int8", default_range=(-6, 6))
    assert main(["inspect", str(path)]) == 0
    printed = capsys.readouterr().out
    assert f"in {len(xnnpack_parts(path.read_bytes()))} parts, and leaves" in printed
    assert "2  HARD_SWISH: it takes this operator only on floats" in printed
    for engine in "the GPU accelerator", "TFLite Micro", "Ethos-U":
        assert f"placement  {engine} takes" in printed


def test_micro_and_the_summary_name_what_is_left():
    source = networks.tflite_of(
        lambda b, x: b.tanh(b.add(ops.RandomUniform(b.vector([3])))) + x, IMAGE
    )
    (placement,) = tucano.convert(source, target_runtime="gpu").result.placements
    micro = tucano.inspect(source).placements[2]
    for each in placement, micro:
        assert [(group.op, group.count) for group in each.left] == [("RANDOM_UNIFORM", 1)]
        assert (each.taken, each.parts) == (each.operators - 1, 1)
    assert not tucano.convert(source).result.placements
