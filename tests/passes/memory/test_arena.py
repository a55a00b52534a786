"""The arena that is printed, against the least in which the real Micro runs."""

import numpy as np
import pytest

import tucano
from tests.support import build_model, random_array, to_tflite
from tests.support.arena import assert_arena_is_tight, assert_same, offline_offsets, random_inputs
from tests.support.files import unpacked
from tests.support.op_samples import draw
from tests.support.runtimes import run_in_micro
from tests.support.samples import TYPES, lstm, runnable_samples, sample_model, weighted
from tucano import ops
from tucano.ir import DType
from tucano.passes.memory.arena import arena_bytes, tensor_count
from tucano.targets.micro import Micro

X = random_array((1, 600))


def check(model, inputs, **options):
    """Returns whether the file has a plan."""
    source = to_tflite(model)
    conversion = tucano.convert(source, target_runtime="micro", **options)
    assert f"the tensor arena needs about {conversion.arena:,} bytes" in conversion.notices
    assert_arena_is_tight(conversion, inputs)
    if not options:
        plain = tucano.convert(source, target_runtime="micro", optimize=False)
        assert offline_offsets(plain.data) is None
        assert_arena_is_tight(plain, inputs)
        count = len(model.main.outputs)
        for got, want in zip(
            *(run_in_micro(c.data, inputs, count) for c in (conversion, plain)), strict=True
        ):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
    return offline_offsets(conversion.data) is not None


def repeated(model, times):
    """The model with its last op many times over, so that an error in that op's bytes adds up.

    The four bytes of a MUL's options lie in between, and show any padding.
    """
    graph = model.main
    op, outputs = graph.end.previous, list(graph.outputs)
    b = ops.Builder(graph)
    for _ in range(times):
        outputs.append(b.add(ops.Mul(b.constant([1.0]), b.constant([1.0])), folding=False))
        graph.insert(twin := op.copy(op.inputs), [value.type for value in op.outputs])
        outputs += twin.outputs
    graph.set_outputs(outputs, [f"out{i}" for i in range(len(outputs))])
    model.signatures = [model.signatures[0]._replace(output_keys=graph.output_names)]
    return model


def micro_samples():
    samples = [
        (name, kind) for name, kind in runnable_samples() if kind in ("f32", "q8", "q16", "bool")
    ]
    for name, kind in samples:
        model, inputs = sample_model(name, kind)
        if not any(map(Micro().objection, model.ops())):
            yield f"{name} on {kind}", model, inputs
    for kind in ops.Svdf, ops.EmbeddingLookup:
        sample = draw(kind, DType.FLOAT32)
        yield kind.builtin, sample.model, sample.arrays


@pytest.mark.thorough
def test_what_each_kernel_keeps(capfd):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    for name, model, _ in micro_samples():
        model = repeated(model, 30)
        # One large input makes the running of the model, and not its loading, set the size.
        model.main.add_input(TYPES["f32"].with_shape([8000]), "ballast")
        model.signatures[0].input_keys.append("ballast")
        data = to_tflite(model)
        assert tensor_count(model) == len(unpacked(data).subgraphs[0].tensors), name
        runtime.Interpreter.from_bytes(data, arena_size=1 << 20).print_allocations()
        used = int(capfd.readouterr().err.split("allocation total ")[1].split()[0])
        assert used <= arena_bytes(model) <= used + 256, name


def test_many_small_tensors_need_most_while_micro_plans():
    def function(b, x):
        for _ in range(100):
            x = b.add(ops.Sin(x))
        return x

    assert not check(build_model(function, X[:, :4]), [X[:, :4]])


def test_many_scales_need_most_while_a_kernel_is_prepared():
    type = TYPES["q8"].with_shape((1, 1, 1, 2))
    model = build_model(lambda b, x: weighted(b, ops.Conv2D, x, (900, 1, 1, 2)), type)
    check(model, random_inputs(model))


@pytest.mark.parametrize(
    ("kind", "shape", "weights", "fields"),
    [
        (ops.Conv2D, (1, 6, 6, 16), (32, 3, 3, 16), {"dtype": DType.INT4}),
        (ops.FullyConnected, (1, 64), (200, 64), {"dtype": DType.INT4, "per_channel": False}),
        (ops.FullyConnected, (4, 64), (200, 64), {}),
        (ops.TransposeConv, (1, 15, 15, 2), (8, 2, 2, 2), {"output_shape": [1, 16, 16, 8]}),
    ],
)
def test_scratch_buffers(kind, shape, weights, fields):
    def function(b, x):
        given = {k: b.constant(v) if isinstance(v, list) else v for k, v in fields.items()}
        return b.add(ops.Abs(weighted(b, kind, x, weights, **given)))

    model = build_model(function, TYPES["q8"].with_shape(shape))
    check(model, random_inputs(model))


def test_detection():
    def function(b, x, scores):
        anchors = b.constant(random_array((200, 4), low=0.1, high=1))
        options = 5, 1, 7, -9.0, 0.5, 10.0, 10.0, 5.0, 5.0
        return b.add_all(ops.DetectionPostProcess(x, scores, anchors, *options))

    inputs = [random_array((1, 200, 4)), random_array((1, 200, 8), seed=1)]
    conversion = tucano.convert(to_tflite(build_model(function, *inputs)), target_runtime="micro")
    assert_arena_is_tight(conversion, inputs)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("scheme", [None, "int8"])
def test_the_state_of_an_lstm(persistent, scheme):
    x = random_array((90, 2, 4))
    model = build_model(lambda b, x: b.tanh(lstm(b, b.tanh(x), persistent)), x)
    check(model, [x], **({"quantize": scheme, "calibration": [[x]]} if scheme else {}))


def loop(b, x):
    return b.while_loop(
        lambda i, _: i < 3, lambda i, y: [i + 1, b.tanh(y * y + x) - y], [b.constant(0), x]
    )[1]


def branch(b, x):
    return b.cond(b.sum(x, [0, 1]) > 0, lambda: [loop(b, x * 2)], lambda: [b.tanh(x) * x])[0]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("function", [loop, branch, lambda b, x: loop(b, loop(b, x)) + x])
def test_subgraphs(function, sign):
    assert check(build_model(function, X), [sign * np.abs(X)])


def test_the_records_of_many_subgraphs():
    def function(b, x, ballast):
        for _ in range(12):
            x = b.cond(x[0, 0] > 0, lambda x=x: [-x], lambda x=x: [b.tanh(x)])[0]
        return x, ballast

    inputs = [X, random_array((9000,))]
    check(build_model(function, *inputs), inputs, optimize=False)


def test_variables_and_their_order():
    def function(b, x):
        def initialize():
            return [y for name in "abcdefghijkl" for y in write(name, b.constant(X))]

        def write(name, value):
            return b.add_all(ops.AssignVariable(b.add(ops.VarHandle(name)), value))

        b.add_all(ops.CallOnce(b.trace(initialize, []).graph))
        olds = [
            b.add(ops.ReadVariable(b.add(ops.VarHandle(name)), x.type)) for name in "abcdefghijkl"
        ]
        for name in "abcdefghijkl":
            write(name, x := b.tanh(x))
        return sum(olds, x)

    assert check(build_model(function, X), [X])


def test_state_in_a_subgraph_is_left_to_micro():
    def remember(b, x):
        weights, time, bias = (b.constant(random_array(s)) for s in [(4, 600), (4, 2), (4,)])
        return b.add(
            ops.Svdf(x, weights, time, bias, b.add(ops.StateTensor(x.type.with_shape((1, 8)))))
        )

    def function(b, x):
        y = b.tanh(b.tanh(x) * x)
        return b.cond(b.sum(x, [0, 1]) > 0, lambda: [remember(b, y)], lambda: [y[:, :4]])

    assert not check(build_model(function, X), [np.abs(X)])


def test_an_old_lstm_with_lasting_state_in_a_branch():
    def function(b, x):
        return b.cond(x[0, 0, 0] > 0, lambda: [lstm(b, x, True)], lambda: [x[:, :, :3]])

    x = np.abs(random_array((2, 5, 4)))
    nested, flat = (
        tucano.convert(to_tflite(build_model(each, x)), target_runtime="micro")
        for each in (function, lambda b, x: lstm(b, x, True))
    )
    assert_same(run_in_micro(nested.data, [x], 1, nested.arena), run_in_micro(flat.data, [x], 1))


def test_a_copy_gets_the_arena_of_its_plan():
    first = tucano.convert(to_tflite(build_model(branch, X)), target_runtime="micro")
    again = tucano.convert(first.data, target_runtime="micro")
    assert (again.data, again.arena) == (first.data, first.arena)
    assert_same(run_in_micro(again.data, [X], 1, again.arena), run_in_micro(first.data, [X], 1))


@pytest.mark.parametrize(
    "function", [lambda b, x: x, lambda b, x: [b.constant(X), -x, x], lambda b, x: b.constant(X)]
)
def test_outputs_that_nothing_computes(function):
    check(build_model(function, X), [X])
