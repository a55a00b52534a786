"""The order of ops, what shares memory, and the checker."""

from itertools import permutations

import numpy as np
import pytest

import tucano
from tests.support import build_model, random_array, to_tflite
from tests.support.arena import (
    assert_same,
    branching_network,
    conv,
    depthwise,
    offline_offsets,
    random_inputs,
)
from tests.support.runtimes import run_in_micro
from tests.support.samples import TYPES, runnable_samples, sample_model
from tucano import ops
from tucano.ir import MemoryPlan
from tucano.passes.memory.arena import tensor_count
from tucano.passes.memory.checker import OverlapError, check_plan
from tucano.passes.memory.ordering import reorder
from tucano.passes.memory.packing import pack, planned_bytes
from tucano.passes.memory.planner import plan_arena
from tucano.passes.memory.sharing import bytes_in_use, find_blocks
from tucano.passes.memory.timeline import Timeline
from tucano.targets.micro import Micro
from tucano.targets.micro_in_place import overwritable

IMAGE = TYPES["q8"].with_shape((1, 16, 16, 4))
X = random_array((4, 256))


def peak(model):
    timeline = Timeline(model)
    return max(bytes_in_use(find_blocks(timeline), timeline.end))


def planned_room(model):
    """The bytes for the tensors, once the plan has proved right in Micro."""
    inputs, count = random_inputs(model), len(model.main.outputs)
    expected = run_in_micro(to_tflite(model), inputs, count)
    size = plan_arena(model)
    assert_same(run_in_micro(to_tflite(model), inputs, count, size), expected)
    return planned_bytes(Timeline(model), model.memory_plan.offsets)


def orders(graph):
    for order in permutations(graph):
        if all(x.producer in (None, *order[:i]) for i, op in enumerate(order) for x in op.operands):
            yield order


@pytest.mark.parametrize("seed", range(4))
def test_no_order_has_a_lower_peak(seed):
    widths = np.random.default_rng(seed).integers(1, 40, (3, 2)).tolist()

    def function(b, x):
        firsts = [conv(b, x, first) for first, _ in widths]
        return b.concat([conv(b, y, pair[1]) for y, pair in zip(firsts, widths, strict=True)], 3)

    model = build_model(function, IMAGE)
    peaks = [reorder(model.main, order) or peak(model) for order in list(orders(model.main))]
    reorder(model.main, list(orders(model.main))[np.argmax(peaks)])
    assert planned_room(model) == min(peaks)


def test_a_chain_needs_only_its_largest_pair():
    def function(b, x):
        return depthwise(b, conv(b, depthwise(b, conv(b, x, 8, 3, 2)), 16), stride=2)

    model = build_model(function, TYPES["q8"].with_shape((1, 32, 32, 3)))
    assert planned_bytes(Timeline(model), {}) == 16 * 16 * 32
    assert planned_room(model) == 16 * 16 * (8 + 16)


@pytest.mark.parametrize(
    ("function", "tensors"),
    [
        (lambda b, x: b.tanh(b.reshape(x * x, [-1])) + 1, 1),
        (lambda b, x: b.tanh(x) * x, 2),
        (lambda b, x: [b.reshape(x, [-1]), -x], 2),
        (lambda b, x: [y := -x, b.tanh(y)], 2),
        (lambda b, x: b.concat([b.tanh(x), -x]), 2),
        (lambda b, x: [-part for part in b.split(x, 2, 0)], 1),
        (lambda b, x: [x[1], x[2:], x], 1),
    ],
)
def test_what_works_in_place(function, tensors):
    assert planned_room(build_model(function, X)) == tensors * X.nbytes


def test_a_uint8_input_becomes_int8_in_place():
    def function(b, x):
        return b.add(ops.Quantize(x), TYPES["q8"].with_shape(x.shape))

    assert planned_room(build_model(function, TYPES["qu8"].with_shape((4096,)))) == 4096


def test_every_kernel_that_overwrites_an_operand_is_right():
    tried = 0
    for name, kind in runnable_samples():
        model, inputs = sample_model(name, kind)
        *_, op = model.main
        if any(map(Micro().objection, model.ops())) or len(list(model.main)) > 1:
            continue
        for operand in (x for x in overwritable(op) if x.constant is None):
            model.memory_plan = None
            expected = run_in_micro(to_tflite(model), inputs, 1)
            offsets = {x: 4096 * i for i, x in enumerate(model.main.inputs)}
            model.memory_plan = MemoryPlan(offsets | {op.output: offsets[operand]}, 0)
            assert_same(run_in_micro(to_tflite(model), inputs, 1), expected)
            tried += 1
    assert tried > 60


def test_no_plan_is_written_where_micro_does_as_well():
    model = build_model(lambda b, x: conv(b, conv(b, x, 8), 4), IMAGE)
    conversion = tucano.convert(to_tflite(model), target_runtime="micro")
    assert offline_offsets(conversion.data) is None
    assert not any("memory plan" in notice for notice in conversion.notices)


@pytest.mark.parametrize(
    ("function", "offsets"),
    [
        (lambda b, x: b.tanh(x) * x, [0, 0, 4096]),  # the operand is read again
        (lambda b, x: [y := b.tanh(x), -y], [0, 0, 0]),  # it is an output
        (lambda b, x: -x, [0, 16]),  # it is shifted
        (lambda b, x: b.transpose(x, [1, 0]), [0, 0]),  # the kernel does not allow it
        (lambda b, x: [b.reshape(x, [-1]), -x], [0, 0, 0]),  # it lives on under another name
        (lambda b, x: b.concat([x, -x]), [4096, 0, 0]),  # the parts have changed places
        (lambda b, x: [b.concat([x, -x]), b.concat([x, x])], [0, 4096, 0, 0]),
        (lambda b, x: -x, [0, 4100]),
        (lambda b, x: -x, [0]),
    ],
)
def test_the_writer_refuses_a_wrong_plan(function, offsets):
    model = build_model(function, X)
    model.memory_plan = MemoryPlan(dict(zip(Timeline(model).tensors, offsets, strict=False)), 0)
    with pytest.raises(OverlapError):
        to_tflite(model)


@pytest.mark.parametrize("seed", range(3))
def test_any_plan_that_the_checker_passes_is_right_in_micro(seed):
    model, rng = branching_network(seed, steps=8), np.random.default_rng(seed)
    inputs, count = random_inputs(model), len(model.main.outputs)
    expected = run_in_micro(to_tflite(model), inputs, count)
    _, offsets = pack(find_blocks(Timeline(model)), 0)
    values, refused = list(offsets), 0
    for _ in range(15):
        moved, host = (values[i] for i in rng.choice(len(values), 2, replace=False))
        try:
            check_plan(model, changed := offsets | {moved: offsets[host]})
        except OverlapError:
            refused += 1
            continue
        model.memory_plan = MemoryPlan(offsets := changed, tensor_count(model))
        assert_same(run_in_micro(to_tflite(model), inputs, count), expected)
    assert 0 < refused < 15


def test_ops_on_a_variable_keep_their_order():
    def function(b, x):
        handle = b.add(ops.VarHandle("state"))
        old = b.add(ops.ReadVariable(handle, x.type))
        b.add_all(ops.AssignVariable(handle, x))
        return b.tanh(b.concat([x] * 4, 1))[:, ::4] + old

    model = build_model(function, X)
    plan_arena(model)
    names = [op.name for op in model.main]
    assert names.index("READ_VARIABLE") < names.index("ASSIGN_VARIABLE")


def scan(b, x, carried=None):
    """A loop that reads `x` on each trip, and may lay it beside what it carries."""

    def body(i, y, kept):
        row = b.gather(kept, i) if carried is None else carried(b, y, kept)
        return [i + 1, b.tanh(y + row), kept]

    return b.while_loop(lambda i, *_: i < 3, body, [b.constant(0), x[0] * 2, x])[1:]


def test_what_a_loop_or_a_branch_only_reads_is_held_once():
    def branch(b, x):
        return b.cond(x[0, 0] > 0, lambda: [scan(b, x)[0]], lambda: [-x[1]])

    for function in scan, branch:
        assert planned_room(build_model(function, random_array((64, 16)))) < 1.25 * X.nbytes


@pytest.mark.parametrize(
    "carried",
    [
        lambda b, y, kept: b.sum(-kept, 0),
        lambda b, y, kept: b.sum(b.tanh(b.concat([kept, b.reshape(y, [1, -1])])), 0),
        lambda b, y, kept: b.tanh(kept[1]),
        lambda b, y, kept: b.sum(-scan(b, kept)[1], 0),
    ],
)
def test_nothing_overwrites_what_a_loop_keeps(carried):
    planned_room(build_model(lambda b, x: [-y for y in scan(b, b.tanh(x), carried)], X))


def test_the_checker_lets_no_loop_share_what_it_changes():
    model = build_model(scan, X)
    (loop,) = (op for op in model.main if isinstance(op, ops.While))
    offsets = {value: 8192 * i for i, value in enumerate(Timeline(model).tensors)}
    for values in loop.outputs, loop.body_subgraph.inputs, loop.cond_subgraph.inputs:
        check_plan(model, offsets | {values[2]: offsets[loop.xs[2]]})
        with pytest.raises(OverlapError):
            check_plan(model, offsets | {values[1]: offsets[loop.xs[1]]})


@pytest.mark.parametrize("scheme", [None, "int8"])
@pytest.mark.parametrize("adj_x", [False, True])
def test_products_keep_no_copies(scheme, adj_x):
    def function(b, x):
        for _ in range(3):
            x = b.tanh(b.matmul(x, b.transpose(b.tanh(x), [1, 0, 2]), adj_x))
        return b.matmul(x, b.constant(random_array(x.shape, seed=1)))

    x = random_array((12, 12, 12), low=-0.3, high=0.3)
    source = to_tflite(build_model(function, x))
    if scheme:
        source = tucano.convert(source, quantize=scheme, calibration=[[x]], min_snr=None).data
    lean, plain = (
        tucano.convert(source, target_runtime="micro", optimize=optimize)
        for optimize in (True, False)
    )
    assert lean.arena < plain.arena - 3 * x.size * (1 if scheme else 4)
    assert lean.result.operators["TRANSPOSE"] == 3 + 3 * adj_x
    assert_same(run_in_micro(lean.data, [x], 1, lean.arena), run_in_micro(plain.data, [x], 1))
