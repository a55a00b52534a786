"""The last changes to a legal model. Folding or optimizing afterwards would undo them."""

from __future__ import annotations

from tucano.ir import Model, verify_in_tests
from tucano.ops import Foreign
from tucano.passes.legalize.control_flow.shape_checks import defer_shape_checks
from tucano.passes.legalize.control_flow.subgraphs import repair_control_flow
from tucano.passes.legalize.gpu import avoid_gpu_faults
from tucano.passes.legalize.gpu.precision import guard_precision
from tucano.passes.legalize.gpu.stored_weights import fit_stored_weights
from tucano.passes.legalize.large_splats import fill_large_splats
from tucano.passes.legalize.legalizer import keep_framework_results
from tucano.passes.legalize.outputs import deliver_outputs
from tucano.passes.legalize.refusal import require_runnable
from tucano.passes.legalize.shared_memory import protect_shared_memory
from tucano.passes.legalize.sigmoids import clip_masked_sigmoids
from tucano.passes.legalize.variables import store_growing_variables_as_bits
from tucano.targets.litert import LiteRT


def _fit_npu(model: Model, target: LiteRT) -> bool:
    if target.npu is None:
        return False
    from tucano.passes.legalize.npu import fit_npu

    return fit_npu(model, target)


# Each does nothing for a target or a model that has no need of it.
_STEPS = [
    keep_framework_results,
    clip_masked_sigmoids,
    fit_stored_weights,
    _fit_npu,
    avoid_gpu_faults,
    fit_stored_weights,  # for the lookups and layers that have just been made
    guard_precision,
    defer_shape_checks,
    store_growing_variables_as_bits,
    repair_control_flow,
    fill_large_splats,
    deliver_outputs,
    protect_shared_memory,
]


def finalize(model: Model, target: LiteRT) -> bool:
    """Make a legalized model ready to be written, or refuse it. Returns whether it changed."""
    changed = False
    for op in model.ops():
        if not isinstance(op, Foreign):  # nothing else tells its version
            op.stored_version = None
    for step in _STEPS:
        changed |= step(model, target)
        verify_in_tests(model)
    require_runnable(model, target)
    model.notes += target.cautions(model)
    return changed
