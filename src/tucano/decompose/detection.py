"""Non-maximum suppression."""

from __future__ import annotations

import math

from tucano import ops
from tucano.decompose.table import decomposition
from tucano.ir import Value
from tucano.lib.suppression import suppress_in_loop
from tucano.ops import Builder


@decomposition(last_resort=True)
def suppress_one_by_one(b: Builder, op: ops.Suppression) -> list[Value]:
    limit, iou, floor, *sigmas = (b.reshape(x, []) for x in op.operands[2:])
    if not sigmas:
        kept = suppress_in_loop(b, op.boxes, op.scores, limit, floor, iou=iou)
        return [kept.indices, kept.found]
    # A sigma that is not positive lowers no score.
    sigma = b.select(sigmas[0] > 0, sigmas[0], math.inf)
    return list(suppress_in_loop(b, op.boxes, op.scores, limit, floor, sigma=sigma, iou=iou))
