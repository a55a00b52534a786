"""Undoes the simulated quantization of training."""

from __future__ import annotations

from tucano.ir import Model
from tucano.ops import FakeQuant


def drop_fake_quant(model: Model) -> None:
    """Take every FakeQuant out, with both its rounding and its clamp."""
    for graph in model.graphs():
        for op in graph:
            if isinstance(op, FakeQuant):
                op.output.replace_uses(op.x)
                graph.erase(op)
