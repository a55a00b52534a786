"""The steps of a formula are known by their mark, and stay in float together."""

import numpy as np
import pytest

import tucano
from tests.passes.quantize.test_plan import INT8, follow
from tests.passes.quantize.test_schemes import graph_def_of, samples, signal_to_noise
from tests.support import build_model
from tests.support.networks import conv
from tucano import ops
from tucano.ir.clone import clone
from tucano.passes.legalize import legalize
from tucano.passes.optimize import optimize
from tucano.passes.quantize import Plan
from tucano.targets.litert import LiteRT

X = np.zeros((2, 8), np.float32)


def marks(model):
    return [op.formula for op in model.ops()]


def test_each_decomposed_op_gets_a_mark_of_its_own_that_a_clone_keeps():
    def function(b, x):
        b.origins = ("twice",)
        return b.sin(b.add(ops.Softplus(b.add(ops.Erf(x)))))

    model = build_model(function, X)
    legalize(model, LiteRT())
    *steps, sine = marks(model)
    assert sine is None
    assert None not in steps
    assert len(set(steps)) == 2
    assert marks(clone(model)) == marks(model)


def test_a_step_that_takes_in_an_activation_stays_a_step():
    def function(b, x):
        with b.one_formula():
            y = b.sin(x) + x
        return b.relu(y)

    model = build_model(function, X)
    optimize(model, LiteRT())
    sine, add = marks(model)
    assert sine is add is not None


@pytest.mark.parametrize(("is_formula", "floats"), [(True, {"SIN", "TANH"}), (False, {"SIN"})])
def test_a_shared_origin_makes_no_formula(is_formula, floats):
    def wave(b, x):
        b.origins = ("layer",)
        return b.tanh(b.sin(x))

    def function(b, x):
        if not is_formula:
            return conv(b, wave(b, x), 4)
        with b.one_formula():
            return conv(b, wave(b, x), 4)

    plan = Plan(INT8)
    follow(plan, function)
    assert {op.name for op in plan.reasons} == floats


@pytest.mark.parametrize("kind", [ops.Erf, ops.Softplus])
def test_a_formula_in_a_tflite_is_found_again(tmp_path, kind):
    path = graph_def_of(lambda b, x: conv(b, b.add(kind(conv(b, x * 3, 8))), 4, "last"), tmp_path)
    stored = tucano.convert(path).data
    direct, indirect = (
        signal_to_noise(stored, tucano.convert(x, quantize="int8", calibration=samples()).data)
        for x in (path, stored)
    )
    assert indirect > max(direct - 1, 28)
