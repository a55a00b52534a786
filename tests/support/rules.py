"""Tables of small graphs for testing rewrite rules."""

import numpy as np
import pytest

from tests.support.arrays import assert_close, random_array
from tests.support.models import build_model, check_rule, evaluate, op_counts
from tucano import ops
from tucano.passes.optimize import optimize
from tucano.targets.litert import LiteRT


def case(rule, function, *inputs, gives=None, open_axes=()):
    """`inputs` are arrays, or shapes of floats. `gives` lists the ops that are left, in any order.

    Without `gives`, the rule must not fire.
    """
    name = f"{rule.function.__name__}-{'holds' if gives is None else 'fires'}"
    return pytest.param((rule, function, _arrays(inputs), gives, open_axes), id=name)


def check_case(case):
    rule, function, arrays, gives, open_axes = case
    model = check_rule([rule], function, *arrays, fires=gives is not None, open_axes=open_axes)
    if gives is not None:
        assert sorted(op_counts(model).elements()) == sorted(gives.split())


def untested(module, cases):
    """The module's rules that lack a case in which they fire, or one in which they do not."""
    rules = [
        rule for name in vars(module) if name.endswith("RULES") for rule in getattr(module, name)
    ]
    seen = {(rule, gives is None) for rule, _, _, gives, _ in (case.values[0] for case in cases)}
    return [rule.title for rule in rules if not {(rule, True), (rule, False)} <= seen]


def weights(*shape, seed=9):
    return random_array(shape, seed=seed, low=-1, high=1)


def integers(*shape):
    return random_array(shape, "int32", low=-100, high=100)


def dense(b, x, units=4, **fields):
    matrix = b.constant(weights(units, x.shape[-1]))
    return b.add(ops.FullyConnected(x, matrix, keep_num_dims=x.rank != 2, **fields))


def conv(b, x, size=(3, 3), units=4, groups=1, **fields):
    filters = b.constant(weights(units, *size, x.shape[-1] // groups))
    return b.add(ops.Conv2D(x, filters, b.constant(weights(units)), **fields))


def depthwise(b, x, **fields):
    return b.add(ops.DepthwiseConv2D(x, b.constant(weights(1, 3, 3, 2 * x.shape[-1])), **fields))


def also_used(function):
    """A graph in which the value that `function` passes to `keep` is an output too."""

    def build(b, *xs):
        kept = []
        return [function(b, lambda value: kept.append(value) or value, *xs), *kept]

    return build


def raw_reshape(b, x, sizes):
    """A Reshape as a file may hold it, which the builder would simplify."""
    return b.add(ops.Reshape(x, b.vector(sizes)))


def raw_transpose(b, x, order):
    return b.add(ops.Transpose(x, b.constant(np.array(order, np.int32))))


def check_optimized(function, *inputs, open_axes=(), target=None, **options):
    """Hold that `optimize` keeps the values. Returns how often each op is left."""
    arrays = _arrays(inputs)
    model = build_model(function, *arrays, open_axes=open_axes)
    expected = evaluate(model, arrays)
    optimize(model, target or LiteRT(), **options)
    assert_close(evaluate(model, arrays), expected)
    return op_counts(model)


def _arrays(inputs):
    return [random_array(x, seed=i) if isinstance(x, tuple) else x for i, x in enumerate(inputs)]
