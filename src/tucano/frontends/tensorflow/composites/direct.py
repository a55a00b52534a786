"""Calls outside a conversion: by TensorFlow on its tensors and in its graphs, else by NumPy."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tucano.composite.binding import leaves
from tucano.composite.calls import Engine
from tucano.evaluate import Evaluator
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.composites.symbolic import SymbolicEngine
from tucano.frontends.tensorflow.composites.tensor import is_of_tensorflow, unwrap
from tucano.frontends.tensorflow.lower.registry import as_value
from tucano.frontends.tensorflow.tracer import Tracer
from tucano.ir import Graph
from tucano.ops import Builder


def call_directly(call: Callable[[Engine], Any], arguments: list[Any]) -> Any:
    """Run `call` with the engine that suits its arguments."""
    tf = sys.modules.get("tensorflow")
    if tf and (any(map(is_of_tensorflow, leaves(arguments))) or not tf.executing_eagerly()):
        from tucano.frontends.tensorflow.composites.tensorflow import TensorFlowEngine

        return call(TensorFlowEngine({}))
    graph = Graph()
    with Builder(graph) as b:
        engine = SymbolicEngine(b, Tracer.without_graph(ImportOptions()), {}, {})
        if (results := call(engine)) is None:
            return None
        tensors = [x for x in leaves(results) if x.wrapped is not None]
        graph.set_outputs([as_value(b, unwrap(b, x)) for x in tensors])
    graph.remove_dead_ops()
    arrays = dict(zip(map(id, tensors), Evaluator().run(graph, []), strict=True))

    def filled(x: Any) -> Any:
        """None stands for a result that the lowering leaves out."""
        if type(x) in (list, tuple):
            return type(x)(map(filled, x))
        if isinstance(x, tuple):  # a named one
            return type(x)(*map(filled, x))
        return np.array(arrays[id(x)]) if id(x) in arrays else None

    return filled(results)
