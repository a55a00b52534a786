"""A random use of each op class, in any dtype and rank."""

from tests.support.op_samples import arithmetic, layers, movement
from tests.support.op_samples.registry import SAMPLES, draw, usual_dtype

__all__ = ["SAMPLES", "arithmetic", "draw", "layers", "movement", "usual_dtype"]
