from collections import Counter

import numpy as np

from tests.support.arrays import assert_close
from tucano.evaluate import Evaluator
from tucano.ir import DType, Graph, Model, Signature, Symbol, TensorType, Value
from tucano.ops import Builder
from tucano.rewrite import apply_rules


def build_model(function, *inputs, open_axes=()):
    """The model that `function(b, *values)` builds for inputs like these arrays, or of these types.

    The axes in `open_axes` are left open in every array that has them.
    """
    graph = Graph("main")
    for i, like in enumerate(inputs):
        if not isinstance(like, TensorType):
            like = np.asarray(like)
            shape = tuple(Symbol() if a in open_axes else d for a, d in enumerate(like.shape))
            like = TensorType(DType.of(like.dtype), shape)
        graph.add_input(like, f"in{i}")
    model = Model()
    with Builder(graph, model.notes) as b:
        results = function(b, *graph.inputs)
    results = [results] if isinstance(results, Value) else list(results)
    names = [f"out{i}" for i in range(len(results))]
    graph.set_outputs(results, names)
    model.signatures = [Signature("serving_default", graph, [v.name for v in graph.inputs], names)]
    return model


def evaluate(model, inputs):
    """Run with NumPy, and hold every result to its inferred type."""

    def check_type(value, array):
        if value.type.shape is not None and value.dtype is not DType.RESOURCE:
            sizes = zip(value.shape, np.shape(array), strict=True)
            assert all(isinstance(dim, Symbol) or dim == size for dim, size in sizes), value

    return Evaluator(check_type).run(model.main, [np.asarray(array) for array in inputs])


def op_counts(model):
    return Counter(op.name for op in model.ops())


def check_rule(rules, function, *inputs, fires=True, open_axes=(), tolerance=1e-5):
    """Hold that the rules fire, or do not, and keep the values. Returns the rewritten model."""
    model = build_model(function, *inputs, open_axes=open_axes)
    expected = evaluate(model, inputs)
    assert apply_rules(model, rules) == fires
    assert_close(evaluate(model, inputs), expected, tolerance)
    return model
