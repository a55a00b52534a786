"""The data of the page's plot of memory over the operators."""

from __future__ import annotations

from typing import Any

from tucano.backends.report.nodes import Nodes
from tucano.ir import Model
from tucano.passes.memory.arena import Allocator
from tucano.passes.memory.sharing import bytes_in_use, find_blocks, placed_block
from tucano.passes.memory.timeline import Timeline
from tucano.targets.micro_memory import byte_count

_TENSORS_LISTED = 6


def memory_facts(model: Model, nodes: Nodes) -> dict[str, Any] | None:
    """None unless the model was planned for Micro, or is one static graph as Micro's are."""
    plan = model.memory_plan
    if plan is None and (model.bound_by or model.first_open_value() or len(model.graphs()) > 1):
        return None
    timeline = Timeline(model)
    if not timeline.steps:
        return None
    # A plan that came with the file is taken to share what ours would.
    blocks = find_blocks(timeline, shares=plan is None and model.has_memory_plan)
    if plan is None:  # scratch buffers are those of Micro's kernels
        blocks = [block for block in blocks if block.offsets]
    elif plan.offsets.keys() == timeline.tensors.keys():
        blocks = [placed_block(timeline, plan.offsets), *(b for b in blocks if not b.offsets)]
    in_use = bytes_in_use(blocks, timeline.end)
    peak = max(timeline.steps.values(), key=in_use.__getitem__)
    return {
        "arena": plan and Allocator(timeline).arena_bytes(plan),
        "steps": [[nodes.of_op[op], in_use[step]] for op, step in timeline.steps.items()],
        "peak": [
            [
                nodes.of_value.get(value),
                str(value.type.with_dtype(value.dtype)),
                byte_count(value.type),
            ]
            for value in timeline.live_at(peak)[:_TENSORS_LISTED]
        ],
    }
