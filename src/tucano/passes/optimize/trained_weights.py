"""Scales weights that have a range from training, so that their integers stay as they were."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import Array, DerivedTensor, Value
from tucano.ops import Builder


def takes_factors(fake: ops.FakeQuant, axis: int) -> bool:
    """Whether it rounds a constant, and can do so with a range for each index along this axis.

    An encoding keeps the scales of its source.
    """
    is_alike = fake.axis in (None, axis) or np.size(fake.min) == 1
    return fake.x.constant is not None and is_alike and not fake.is_encoding


def scaled(b: Builder, fake: ops.FakeQuant, factors: Array, axis: int) -> Value:
    """fake_quant(w, range) * s  ->  fake_quant(rounded w * s, range * s)

    The weights are rounded first, so that no tie falls the other way.
    """
    stored, rounding = fake.x.constant, fake.replaced()
    assert stored is not None
    tensor = DerivedTensor(
        stored.dtype, stored.shape, lambda array: rounding.evaluate(array) * factors, [stored]
    )
    weights, parameters = b.constant(tensor, name=fake.x.name), fake.parameters()
    steps = parameters.scale.astype(np.float64) * factors.ravel()
    ends = [(step - parameters.zero_point) * steps for step in fake.steps]
    low, high = np.minimum(*ends), np.maximum(*ends)
    if parameters.per_tensor and (steps == steps[0]).all():
        return b.add(fake.replaced(x=weights, min=low.item(0), max=high.item(0), axis=None))
    ranges = {"min": tuple(low.tolist()), "max": tuple(high.tolist())}
    return b.add(fake.replaced(x=weights, axis=axis, **ranges))
