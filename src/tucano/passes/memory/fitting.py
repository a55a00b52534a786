"""Meets `--max-arena` with as little added work as it can, or says how close it can get."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tucano.errors import UnsupportedError
from tucano.ir import Model, Note
from tucano.ir.clone import clone
from tucano.ops.work import multiply_adds
from tucano.passes.memory.patches.rewriting import compute_in_patches
from tucano.passes.memory.patches.search import Proposal, clear_runs, propose
from tucano.passes.memory.planner import place_tensors, plan_arena
from tucano.passes.memory.sharing import bytes_in_use, find_blocks
from tucano.passes.memory.timeline import Timeline
from tucano.targets.micro_memory import byte_count

# An estimate may be too high, so a proposal that misses a size by this share is still built.
_DOUBT = 0.1
_TENSORS_LISTED = 6


class _Trial(NamedTuple):
    size: int
    model: Model
    proposal: Proposal | None


def fit_arena(model: Model, limit: int, file_size: Callable[[Model], int]) -> None:
    """Plan the model, in patches if its arena is above `limit` without. Refuses if it stays so."""
    whole = _Trial(plan_arena(model), model, None)
    if whole.size <= limit:
        return
    base = clone(model)
    clear_runs(base.main)
    proposals = propose(base)

    @cache
    def build(proposal: Proposal) -> _Trial:
        twin = clone(base)
        every_op = list(twin.main)
        for start, stop, rows, columns, *_ in proposal.patchings:
            compute_in_patches(twin.main, every_op[start:stop], rows, columns)
        return _Trial(place_tensors(twin), twin, proposal)

    def may_reach(size: int, proposal: Proposal) -> bool:
        return whole.size - proposal.saving <= size * (1 + _DOUBT)

    trials = (build(proposal) for proposal in proposals if may_reach(limit, proposal))
    best = next((trial for trial in trials if trial.size <= limit), whole)
    if best is whole:
        # This does not depend on the limit, so the size that it finds can be asked for.
        for proposal in sorted(proposals, key=lambda proposal: -proposal.saving):
            if may_reach(best.size, proposal) and build(proposal).size < best.size:
                best = build(proposal)
    if best.size > limit:
        raise _refusal(best, limit)
    notices = _describe(base, best, file_size(best.model) - file_size(model))
    model.signatures, model.memory_plan = best.model.signatures, best.model.memory_plan
    model.notes += [Note("notice", notice) for notice in notices]


def _describe(model: Model, trial: _Trial, added_bytes: int) -> list[str]:
    assert trial.proposal is not None
    every_op, lines = list(model.main), []
    for start, stop, rows, columns, *_ in trial.proposal.patchings:
        first, last = every_op[start].label, every_op[stop - 1].label
        run = f"{first!r} runs" if stop - start == 1 else f"the ops from {first!r} to {last!r} run"
        lines.append(f"{run} in {rows}x{columns} patches")
    before, after = (sum(map(multiply_adds, each.ops())) for each in (model, trial.model))
    share = f" ({after / before - 1:+.1%})" if before else ""
    cost = f"{after - before:,} more multiply-adds{share} and {added_bytes:,} more bytes of flash"
    return [*lines, f"the patches cost {cost}"]


def _refusal(least: _Trial, limit: int) -> UnsupportedError:
    timeline = Timeline(least.model)
    in_use = bytes_in_use(find_blocks(timeline), timeline.end)
    step = in_use.index(max(in_use))
    op = next((op for op, at in reversed(timeline.steps.items()) if at <= step), None)
    place = f"in {op.name} {op.label!r}" if op else "ahead of the first operator"
    means = "with patches" if least.proposal else "and patches would not lower it"
    lines = [
        f"the least arena is {least.size:,} bytes, {means}; --max-arena allows {limit:,}",
        f"At the peak, {place}, tensors take {in_use[step]:,} bytes:",
    ]
    live = timeline.live_at(step)
    for value in live[:_TENSORS_LISTED]:
        type = value.type.with_dtype(value.dtype)
        lines.append(f"  {byte_count(type):>9,}  {value.label!r}: {type}")
    if len(live) > _TENSORS_LISTED:
        lines.append(f"  and {len(live) - _TENSORS_LISTED} more")
    lines.append(f"The other {least.size - in_use[step]:,} are records, state and gaps.")
    remedy = f"Pass --max-arena {least.size}, or make the input or those layers smaller."
    if any(value.dtype.is_float for value in live):
        remedy += " With --quantize int8, --calibration and --io-type int8, floats take a quarter."
    return UnsupportedError("\n".join(lines), remedy)
