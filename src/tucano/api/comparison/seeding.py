"""Made-up inputs that most models accept, and others to try where those prove nothing."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.errors import UsageError
from tucano.ir import Array, DType, Op, TensorType, Value
from tucano.runtime.arrays import fit, real_values

_OPEN_SIZE = 32
_SAMPLE_RATE = 16000
_PASSING = (ops.Cast, ops.View, ops.Transpose)
# An input that gives sizes has no more elements than this.
_MOST_SIZES = 8

Rng = np.random.Generator


class Recipe(NamedTuple):
    """How to draw the inputs of a few calls."""

    # Gives floats of a shape, for the call of this number.
    floats: Callable[[Rng, list[int], int], Array]
    # Integers lie below this, unless they are known to be indices.
    integers: int = 2
    batch: int = 1
    # Whether a size or a count of steps that is drawn so could exhaust memory or time.
    extreme: bool = False


def _uniform(scale: float) -> Callable[[Rng, list[int], int], Array]:
    # Every other call avoids negative numbers, which would leave only NaNs in some models.
    return lambda rng, shape, call: scale * rng.uniform(-(call % 2), 1, shape)


def _positive(scale: float) -> Callable[[Rng, list[int], int], Array]:
    return lambda rng, shape, call: scale * rng.uniform(0.5, 1, shape)


def _levels(rng: Rng, shape: list[int], call: int) -> Array:
    """Pooling averages noise away, but not a level for each channel, nor a wave."""
    wave = np.sin(np.arange(np.prod(shape)) * 10 ** rng.uniform(-3, 0)).reshape(shape)
    return np.asarray((rng.uniform(-1, 1, shape[-1:]) + wave) / 2)


def _usual(rng: Rng, shape: list[int], call: int) -> Array:
    return np.abs(_levels(rng, shape, call)) if call % 4 == 2 else _uniform(1)(rng, shape, call)


def _wide(rng: Rng, shape: list[int], call: int) -> Array:
    return np.asarray(8 * (_levels if call % 4 == 2 else _uniform(1))(rng, shape, call))


def _whole(rng: Rng, shape: list[int], call: int) -> Array:
    """Only such numbers are ever equal, or zero."""
    return np.asarray(rng.integers(-(call % 2), 3, shape), float)


def _filled(rng: Rng, shape: list[int], call: int) -> Array:
    return np.full(shape, (0.0, 1.0, -1.0)[call % 3])


def _unusual(rng: Rng, shape: list[int], call: int) -> Array:
    return np.asarray(rng.choice([np.nan, np.inf, 0.5], shape))


USUAL = Recipe(_usual)
# Reaches the bounds of clamps, and shows rows of a batch that are mixed up.
WIDE = Recipe(_wide, batch=2)
OTHERS = (
    Recipe(_levels, 4),
    Recipe(_uniform(0.01), 10, extreme=True),
    Recipe(_uniform(255), 100, extreme=True),
    Recipe(_positive(1), 3),
    Recipe(_whole, 3),
    Recipe(_positive(100), 30, extreme=True),
    Recipe(_uniform(1e-4), 10, extreme=True),
    Recipe(_positive(1e4), 10_000, extreme=True),
    Recipe(_positive(-100), -100, extreme=True),
    Recipe(_positive(1e7), 10**6, extreme=True),
    Recipe(_filled, 1, extreme=True),
)
# For the outputs that ask whether a number is finite.
NOT_FINITE = Recipe(_unusual, extreme=True)


def concrete_shape(type: TensorType, name: str, batch: int = 1) -> list[int]:
    if type.shape is None:
        raise UsageError(f"the rank of {name!r} is unknown", "Give inputs with --data.")
    open_sizes = [batch, *[_OPEN_SIZE] * len(type.shape)]
    return [d if isinstance(d, int) else n for d, n in zip(type.shape, open_sizes, strict=False)]


def seeded_input(
    rng: Rng, ours: Value, theirs: Value, recipe: Recipe, call: int, like: Array | None = None
) -> Array:
    """Real values for an input of two models. `like` is what a user gave for it."""
    if like is None:
        shape = concrete_shape(ours.type.refined(theirs.type), ours.name, recipe.batch)
    else:
        shape = list(like.shape)
    dtype = ours.dtype
    if any(isinstance(op, ops.Mfcc) and op.sample_rate is ours for op in ours.users):
        return np.full(shape, _SAMPLE_RATE)
    if not shape and dtype.kind in "fb" and _draws_random_numbers(ours):
        # Most likely the share that dropout keeps, which gets 1, or `is_training`, which gets 0.
        return np.array(dtype.is_float)
    if dtype is DType.STRING:
        return np.asarray(rng.integers(0, 10, shape).astype("S").astype(object))
    if count := _index_count(ours):
        return np.asarray(rng.integers(0, count, shape))
    if math.prod(shape) <= _MOST_SIZES:
        may_give_sizes = _may_give_sizes(ours)
        # A user's settings suit the model, where made-up ones hardly do.
        if like is not None and like.any():
            if may_give_sizes and like.dtype.kind == "f":
                return np.asarray(like * rng.uniform(0.9, 1, shape))
            if dtype.is_integer and (recipe is USUAL or (may_give_sizes and recipe.extreme)):
                return like
        recipe = USUAL if may_give_sizes and recipe.extreme else recipe
    if encoding := _encoding(ours) or _encoding(theirs):
        real = _within(encoding, rng, recipe, shape, call)
        # What only one of the models would round is no error of its own.
        if encoding in (ours.type, theirs.type):
            return real_values(fit(real, encoding.with_shape(None), ours.name), encoding)
        return real
    if dtype.kind in "fc":
        real = recipe.floats(rng, shape, call)
        # Negative ones would give only NaNs, whose cast to an integer is undefined.
        readers = [op for op, _ in _readers(ours)]
        if readers and all(isinstance(op, ops.Sqrt | ops.Rsqrt | ops.Log) for op in readers):
            real = np.abs(real)
        return np.asarray(real + 1j * recipe.floats(rng, shape, call) if dtype.is_complex else real)
    return _integers(rng, dtype, recipe, shape, call)


def _integers(rng: Rng, dtype: DType, recipe: Recipe, shape: list[int], call: int) -> Array:
    """They are small at first, since they may be indices or sizes."""
    if recipe.integers == USUAL.integers:
        if dtype is DType.BOOL and not shape:
            return np.array(recipe is not USUAL)  # a switch, such as `is_training`
        lowest = 0 if shape else 1  # a scalar may be a count
        return np.asarray(rng.integers(lowest, 256 if dtype is DType.UINT8 else 2, shape))
    if recipe.integers == 1:
        return np.full(shape, call % 2)
    least, most = (0, 1) if dtype is DType.BOOL else dtype.limits
    low, high = max(min(recipe.integers, 0), least), min(abs(recipe.integers) - 1, most)
    return np.asarray(rng.integers(low, high, shape, endpoint=True))


def _draws_random_numbers(value: Value) -> bool:
    graphs = value.graph.walk() if value.graph else ()
    return any(isinstance(op, ops.Random) for graph in graphs for op in graph)


def _may_give_sizes(value: Value) -> bool:
    """Whether it reaches a loop, a range, or an integer operand beside an op's data."""
    reached = {value}
    for op in value.graph or ():
        operands = reached.intersection(op.operands)
        if not operands or isinstance(op, ops.ShapeOf):
            continue
        if op.subgraphs or isinstance(op, ops.Range | ops.Random):
            return True
        if not op.elementwise and any(x.dtype.is_integer and x is not op.data for x in operands):
            return True
        reached.update(op.outputs)
    return False


def _readers(value: Value) -> list[tuple[Op, Value]]:
    """The ops that read it, or its reshaped or cast forms, each with the form that it reads."""
    found, pending = [], [value]
    while pending:
        for op in (form := pending.pop()).users:
            if isinstance(op, _PASSING) and op.data is form:
                pending.append(op.output)
            else:
                found.append((op, form))
    return found


def _index_count(value: Value) -> int | None:
    """How many rows it selects from, if it is an index into tables."""
    counts = []
    for op, form in _readers(value):
        if isinstance(op, ops.Gather) and op.indices is form and op.x.type.shape:
            counts.append(op.x.shape[op.axis])
        elif isinstance(op, ops.EmbeddingLookup) and op.ids is form:
            counts.append(op.x.shape[0])
    if not counts or not all(isinstance(count, int) for count in counts):
        return None
    return min(_most_indices(value.dtype), *(count for count in counts if isinstance(count, int)))


def _most_indices(dtype: DType) -> int:
    if dtype.is_float:
        return 2**11  # even a float16 holds these exactly
    return 2 if dtype is DType.BOOL else dtype.limits[1]


def _encoding(value: Value) -> TensorType | None:
    """The quantized type that an input has, or is given first of all."""
    if value.type.quantization:
        return value.type
    types = (op.output.type for op, _ in _readers(value) if isinstance(op, ops.Quantize))
    return next(types, None) if value.dtype.is_float else None


def _within(encoding: TensorType, rng: Rng, recipe: Recipe, shape: list[int], call: int) -> Array:
    """Values in the range of an encoding. Most are well inside it, as the samples were."""
    low, high = real_values(np.array(encoding.dtype.limits), encoding)
    unit = rng.normal(0, 1 / 3, shape) if recipe is USUAL else recipe.floats(rng, shape, call)
    return np.asarray(np.clip(np.nan_to_num(unit) * max(-low, high), low, high))
