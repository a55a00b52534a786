"""Clean-up of branches and loops, and the recognition of recurrent layers."""

from __future__ import annotations

from tucano.ir import Model
from tucano.passes.optimize.loops.cells import Fusion
from tucano.passes.optimize.loops.unrolled import fuse_unrolled_layers


def tidy_loops(model: Model) -> bool:
    """The steps after which other rules have work to do before a cell can be recognised."""
    from tucano.passes.optimize.loops.rules import tidy_cells

    return tidy_cells(model)


def optimize_loops(model: Model, fusion: Fusion) -> bool:
    """Returns whether it changed anything."""
    changed = False
    known = len(model.notes)
    graphs = model.graphs()
    if len(graphs) > len(model.entries()):
        from tucano.passes.optimize.loops.rules import rewrite_control_flow

        changed = rewrite_control_flow(model, fusion)
        graphs = model.graphs()
    if fusion.target.prefers_layers:
        for graph in graphs:
            changed |= fuse_unrolled_layers(graph, model.notes, fusion)
    # What stayed before stays again, for the same reason.
    told = set(model.notes[:known])
    model.notes[known:] = [n for n in model.notes[known:] if n.kind != "skipped" or n not in told]
    return changed
