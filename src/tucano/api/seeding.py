"""Made-up inputs that most models accept."""

from __future__ import annotations

import numpy as np

from tucano.errors import UsageError
from tucano.ir import Array, DType, TensorType, Value
from tucano.ops import Mfcc, Random
from tucano.runtime.arrays import real_values

_OPEN_SIZE = 32
_SAMPLE_RATE = 16000


def concrete_shape(type: TensorType, name: str) -> list[int]:
    if type.shape is None:
        raise UsageError(f"the rank of {name!r} is unknown", "Give inputs with --data.")
    return [d if isinstance(d, int) else _OPEN_SIZE if i else 1 for i, d in enumerate(type.shape)]


def seeded_input(rng: np.random.Generator, value: Value, theirs: TensorType, call: int) -> Array:
    """Real values for an input, whose type in the other model is `theirs`.

    Integers are small, since they may be indices.
    """
    ours = value.type
    shape = concrete_shape(ours.refined(theirs), value.name)
    if any(isinstance(op, Mfcc) and op.sample_rate is value for op in value.users):
        return np.full(shape, _SAMPLE_RATE)
    if (
        not shape
        and ours.dtype.is_float
        and any(isinstance(op, Random) for op in value.graph or ())
    ):
        return np.array(1.0)  # most likely the share that dropout keeps
    for type in ours, theirs:
        if type.quantization:
            return real_values(rng.integers(*type.dtype.limits, shape, endpoint=True), type)
    if ours.dtype is DType.STRING:
        return np.asarray(rng.integers(0, 10, shape).astype("S").astype(object))
    if ours.dtype.kind in "fc":
        # The first call avoids negative numbers, which would leave only NaNs in some models.
        real, imaginary = rng.uniform(-call, 1, (2, *shape))
        return np.asarray(real + 1j * imaginary if ours.dtype.is_complex else real)
    if ours.dtype is DType.BOOL and not shape:
        return np.array(False)  # most likely `is_training`
    return np.asarray(rng.integers(not shape, 256 if ours.dtype is DType.UINT8 else 2, shape))
