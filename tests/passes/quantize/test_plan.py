"""Plans: how a precision is looked up, and that any mixture of them gives a model that runs."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

import tucano
from tests.passes.quantize.test_schemes import (
    IMAGE,
    float_tensors,
    quantized,
    samples,
    signal_to_noise,
)
from tests.support import build_model, lite_ops, run_tflite
from tests.support.lite import to_tflite
from tests.support.networks import classifier, conv, dense, named, tflite_of, weights
from tests.support.stages import prepare_tflite
from tucano import ops
from tucano.backends.tflite.writer import write_tflite
from tucano.ir import DType
from tucano.passes.quantize import Plan, Precision, Quantizer, Settings
from tucano.passes.quantize.plan import FLOAT, SCHEMES
from tucano.targets.litert import LiteRT
from tucano.targets.registry import find_target

FLOAT16, HYBRID, INT4, INT8, INT16, UINT8 = SCHEMES.values()
T = schema.TensorType
ROW = 1, 32


def follow(plan, function, shape=IMAGE, target=None, each=None):
    """The quantized .tflite. `each` draws a precision for every op."""
    target, model = target or LiteRT(), build_model(function, samples(shape)[0])
    quantizer = Quantizer(plan, samples(shape), target, write_tflite)

    def quantize(model):
        for op in model.ops() if each else ():
            plan[op] = each()
        quantizer(model)

    prepare_tflite(model, target, quantizer=quantize)
    return to_tflite(model)


def noise_of(data, function, shape=IMAGE):
    return signal_to_noise(tflite_of(function, samples(shape)[0]), data, shape)


def layer_types(data):
    """For each dense layer, the types of its input and of its weights as they are stored."""
    model = schema.ModelT.InitFromPackedBuf(data)
    (graph,) = model.subgraphs
    sources = {op.outputs[0]: op.inputs[0] for op in graph.operators}
    dense_code = schema.BuiltinOperator.FULLY_CONNECTED
    return [
        (graph.tensors[x].type, graph.tensors[sources.get(w, w)].type)
        for op in graph.operators
        if model.operatorCodes[op.opcodeIndex].builtinCode == dense_code
        for x, w in [op.inputs[:2]]
    ]


def stack(b, x):
    for i, name in enumerate(["a", "block/b", "block/c", "block/deep/d", "e", "f"]):
        x = named(b, f"{name}/tanh", ops.Tanh(dense(b, x, 32, name, seed=i)))
    return x


def branches(b, x):
    """Ops that share their scales lie between all the layers."""
    y = conv(b, conv(b, x, 16, "first", spread=8), 16, "second", seed=3)
    left, right = b.split(named(b, "pool", ops.MaxPool2D(y, 2, 2, stride_h=2, stride_w=2)), 2, 3)
    right = b.pad(b.transpose(right, [0, 2, 1, 3])[:, 1:], [[0, 0], [1, 0], [0, 0], [0, 0]])
    joined = b.concat([b.maximum(left, right), b.sigmoid(left) * right, left + right], 3)
    logits = dense(b, b.reshape(joined, [1, -1]), 10)
    return [logits, b.add(ops.Softmax(logits))]


def attention(b, x):
    table = b.gather(weights(b, 64, 32), b.constant([3]) + b.cast(b.max(x) > 9, DType.INT32))
    rows = b.reshape(dense(b, x + table, 128, "rows"), [1, 4, 32])
    scores = b.matmul(dense(b, rows, 32, "query", 4), dense(b, rows, 32, "key", 5), adj_y=True)
    return b.mean(b.matmul(b.add(ops.Softmax(scores)), rows), [1])


def loop(b, x):
    def body(i, y):
        return i + 1, b.relu(dense(b, y, 32)) + y * 0.5

    return dense(b, b.while_loop(lambda i, _: i < 2, body, [b.constant(0), x])[1], 32, "last", 7)


def test_an_op_is_looked_up_by_itself_then_by_name_then_by_kind():
    model = build_model(stack, samples(ROW)[0])
    by_label = {op.label: op for op in model.ops()}
    names = {"block/deep": INT16, "block": HYBRID, "bl": UINT8}
    plan = Plan(INT8, names=names, kinds={"TANH": FLOAT})
    plan[by_label["block/c"]] = FLOAT16
    found = [plan[by_label[name]] for name in ("a", "a/tanh", "block/b/tanh", "block/c")]
    assert found == [INT8, FLOAT, HYBRID, FLOAT16]
    assert plan[by_label["block/deep/d"]] == INT16


def test_the_options_only_write_a_plan():
    plan = Settings("int16x8", keep_float=["tanh", "block"], per_channel=False).plan()
    found = [plan[op] for op in build_model(stack, samples(ROW)[0]).ops()]
    kept = [precision == FLOAT for precision in found]
    assert kept == [False, *[True] * 7, False, True, False, True]
    assert found[0] == Precision(DType.INT16, DType.INT8, per_channel=False)


def test_each_layer_gets_its_own_precision():
    names = {"a": FLOAT, "block/b": FLOAT16, "block/c": HYBRID, "e": INT16, "f": UINT8}
    data = follow(Plan(INT8, names=names), stack, ROW)
    assert layer_types(data) == [
        (T.FLOAT32, T.FLOAT32),
        (T.FLOAT32, T.FLOAT16),
        (T.FLOAT32, T.INT8),
        (T.INT8, T.INT8),
        (T.INT16, T.INT8),
        (T.UINT8, T.UINT8),
    ]
    assert noise_of(data, stack, ROW) > 28


REWRITTEN = {
    "SQUARE": lambda b, x: b.square(x),
    "NEG": lambda b, x: b.add(ops.Neg(x)),
    "DIV": lambda b, x: b.add(ops.Div(x, b.constant(np.linspace(2, 3, 32, dtype="f")))),
    "ADD_N": lambda b, x: b.add(ops.AddN([x, b.tanh(x), b.sigmoid(x)])),
}


def around(kind):
    return lambda b, x: dense(b, REWRITTEN[kind](b, dense(b, x, 32)), 32, "last", 7)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", REWRITTEN)
@pytest.mark.parametrize("integer_only", [False, True])
def test_a_kind_that_would_be_rewritten_is_kept_in_float(kind, integer_only):
    options = {"shape": ROW, "optimize": False, "integer_only": integer_only}
    source, plain = quantized(around(kind), **options)
    _, kept = quantized(around(kind), keep_float=kind, **options)
    assert kind not in plain.result.operators
    assert kept.result.operators[kind] == 1
    assert f"in float, 1 {kind}: `keep_float` names it" in kept.notices[0]
    assert signal_to_noise(source, kept.data, ROW) > signal_to_noise(source, plain.data, ROW) - 1


@pytest.mark.parametrize(("kind", "steps"), [("SQUARE", 1), ("ADD_N", 2)])
def test_a_rewritten_op_hands_its_precision_on(kind, steps):
    model, plan = build_model(around(kind), samples(ROW)[0]), Plan(INT8, kinds={kind: INT16})
    Quantizer(plan, samples(ROW), LiteRT(), write_tflite)(model)
    types = [op.output.dtype for op in model.ops() if isinstance(op, ops.Arithmetic)]
    assert types == [DType.INT16] * steps


def test_a_kind_that_the_model_lacks_is_warned_of():
    _, result = quantized(around("NEG"), shape=ROW, keep_float="GELU")
    assert result.warnings == [
        "there is no op 'GELU' to keep in float; if it was rewritten, name its node"
    ]


def test_float16_and_hybrid_layers_mix_without_samples():
    model = build_model(stack, samples(ROW)[0])
    Quantizer(Plan(FLOAT16, names={"block": HYBRID}), None, LiteRT(), write_tflite)(model)
    stored = [weights for _, weights in layer_types(to_tflite(model))]
    assert stored == [T.FLOAT16, *[T.INT8] * 3, *[T.FLOAT16] * 2]
    assert noise_of(to_tflite(model), stack, ROW) > 35


precisions = st.builds(
    lambda precision, per_channel: precision._replace(per_channel=per_channel),
    st.sampled_from([INT8, INT16, FLOAT, FLOAT16, HYBRID, UINT8]),
    st.booleans(),
)
io_types = st.sampled_from([DType.FLOAT32, DType.INT8, DType.UINT8, DType.INT16])


@pytest.mark.thorough
@pytest.mark.parametrize(("function", "shape"), [(branches, IMAGE), (attention, ROW), (loop, ROW)])
@settings(max_examples=6)
@given(st.data())
def test_any_mixture_runs_and_stays_close(function, shape, data):
    result = follow(Plan(INT8), function, shape, each=lambda: data.draw(precisions))
    assert noise_of(result, function, shape) > 24


@settings(max_examples=5)
@given(st.data(), io_types, io_types)
def test_integers_of_both_widths_need_no_floats(data, input_type, output_type):
    plan = Plan(INT8, integer_only=True, io_types=(input_type, output_type))
    result = follow(plan, loop, ROW, each=lambda: data.draw(st.sampled_from([INT8, INT16])))
    assert len(float_tensors(result)) == [input_type, output_type].count(DType.FLOAT32)
    source = tflite_of(loop, samples(ROW)[0])
    assert tucano.verify(source, result, data=samples(ROW)[:4], tolerance=0.05).passed


def test_the_report_counts_the_noise_of_weights_beside_integer_ops():
    def ratio(default):
        plan, model = Plan(default, names={"f/tanh": INT16}), build_model(stack, samples(ROW)[0])
        quantizer = Quantizer(plan, samples(ROW), LiteRT(), write_tflite)
        quantizer(model)
        return quantizer.report.signal_to_noise["out0"]

    assert ratio(HYBRID._replace(per_channel=False)) < ratio(FLOAT) - 10


def test_an_old_release_changes_width_by_way_of_floats():
    def widening(target, **options):
        return follow(Plan(INT8, names={"f": INT16}, **options), stack, ROW, find_target(target))

    assert lite_ops(widening(None))["DEQUANTIZE"] == 1
    assert lite_ops(data := widening("2.10"))["DEQUANTIZE"] == 2
    assert noise_of(data, stack, ROW) > 25
    with pytest.raises(tucano.UnsupportedError, match="needs floats to take it from int8 to int16"):
        widening("2.10", integer_only=True)


def test_micro_runs_both_widths():
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    data = follow(Plan(INT8, names={"block": INT16}), stack, ROW, find_target("micro"))
    micro, x = runtime.Interpreter.from_bytes(data), samples(ROW)[0]
    micro.set_input(x, 0)
    micro.invoke()
    np.testing.assert_allclose(
        micro.get_output(0), run_tflite(tflite_of(stack, x), [x])[0], atol=0.04
    )


def test_what_stays_in_float_is_recorded_with_its_reason():
    plan = Plan(INT8, kinds={"HARD_SWISH": INT16})
    follow(plan, lambda b, x: conv(b, b.add(ops.HardSwish(conv(b, x, 4))), 4, "last"))
    ((op, reason),) = plan.reasons.items()
    assert (op.name, reason) == ("HARD_SWISH", "it has no int16 kernel")
    assert (plan.asked(op), plan[op]) == (INT16, FLOAT)


@pytest.mark.parametrize(
    ("precision", "target", "message"),
    [
        (Precision(DType.INT16, DType.INT4), None, "int4 weights with int16 activations"),
        (Precision(DType.INT8, DType.FLOAT16), None, "float16 weights with int8 activations"),
        (HYBRID, "micro", "Micro has no hybrid kernels"),
        (SCHEMES["uint8"], "micro", "Micro has no uint8 kernels"),
        (SCHEMES["int16x8"], "1.15", "no int16 layers, which need 2.3\nUse --quantize int8"),
        (SCHEMES["int8"], "1.13", "no int8 layers, which need 1.14\nUse --quantize uint8"),
    ],
)
def test_a_precision_that_cannot_be_built_or_run_is_refused(precision, target, message):
    with pytest.raises(tucano.UnsupportedError, match=message):
        follow(Plan(INT8, names={"second": precision}), classifier, target=find_target(target))
