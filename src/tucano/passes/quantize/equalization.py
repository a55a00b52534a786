"""Evens out the channels of the tensors between layers, so that all use their 8 bits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from tucano import ops
from tucano.ir import Array, Model, Op, Value
from tucano.passes.quantize import gates
from tucano.passes.quantize.channel_regions import Region, regions
from tucano.passes.quantize.plan import Plan, Precision
from tucano.passes.quantize.statistics import Statistics
from tucano.targets.litert import LiteRT

_MOST_GAIN = 160.0
# A channel that was seen active n times may get a gain of this times the root of n.
_TRUST = 4.0
# A channel's few samples understate its peak, so gains leave it this much room.
_HEADROOM = 0.8
# How many times the range may reach further above zero than below.
_SKEWS = 2.0 ** np.arange(-3, 6)
# Activations are rounded at each op since the last layer, and their errors are alike in flat areas.
_ACTIVATION_WEIGHT = 6.0
_STRENGTHS = 1.0, 0.75, 0.5, 0.25, 0.0
# By how much the noise of a region has to fall, to be worth an op more at each of its gates.
_WORTH_AN_OP = 4.0


class Equalizer:
    """Finds what each channel is multiplied by. The next layers divide by it."""

    def __init__(
        self, model: Model, statistics: Mapping[Value, Statistics], target: LiteRT
    ) -> None:
        self._model, self._statistics, self._target = model, statistics, target
        self._regions = cache(self._find_regions)
        self._fitted: dict[tuple[object, ...], dict[Value, Array]] = {}

    def gains(self, plan: Plan) -> dict[Value, Array]:
        """For the values that have any. Ops of every precision can carry them."""
        gains: dict[Value, Array] = {}
        for region in self._regions(plan.spells_out_gates):
            if not any(_rounds_together(op, plan[op]) for op in (*region.writers, *region.users)):
                continue
            rounding = [op for op in region.readers if plan[op].weights.is_integer]
            is_fine = all(plan[op].has_per_channel(op, self._target) for op in rounding)
            earlier = {value: gains[value] for value in region.channels if value in gains}
            # More samples bring new statistics.
            key = *map(self._statistics.get, region.channels), *region.channels, *earlier, is_fine
            if key not in self._fitted:
                self._fitted[key] = self._fit(region, earlier, is_fine)
            gains |= {v: own * earlier.get(v, 1) for v, own in self._fitted[key].items()}
        return gains

    def _is_free(self, gate: Op) -> bool:
        return gates.splits_delegate(gate, self._target)

    def _find_regions(self, adds_ops: bool) -> list[Region]:
        passes: Callable[[Op], bool] = gates.is_gate if adds_ops else self._is_free
        return [region for graph in self._model.graphs() for region in regions(graph, passes)]

    def _fit(
        self, region: Region, earlier: Mapping[Value, Array], has_scales_per_channel: bool
    ) -> dict[Value, Array]:
        seen = {
            value: self._statistics[value].above(gates.closing_point(value, 8))
            for value in region.channels
            if value in self._statistics and value is not region.product
        }
        seen |= {value: seen[value].scaled(earlier[value]) for value in earlier if value in seen}
        if not seen or not all(np.isfinite(each.peaks).all() for each in seen.values()):
            return {}
        shares = np.maximum(_shares_of_ranges(region, seen), 1 / _most_gains(region, seen))
        full = np.maximum(np.minimum(_HEADROOM / shares, _room_under_clamps(region, seen)), 1)

        dense = [op for op in region.readers if not isinstance(op, ops.DepthwiseConv2D)]
        if not has_scales_per_channel:
            gains = np.sqrt(full)
        elif dense := [op for op in dense if op.x in seen]:
            gains = _balanced(full, region, dense, seen, earlier)
        else:
            gains = full
        if gated := list(filter(gates.is_gate, region.users)):
            is_free = all(map(self._is_free, gated))
            if not is_free and np.mean(np.square(gains)) < _WORTH_AN_OP:
                return {}
            gains = gates.reversible(gains)
        if not gains.max() > 1:
            return {}
        return {value: gains[own].astype(np.float32) for value, own in region.channels.items()}


def _rounds_together(op: Op, precision: Precision) -> bool:
    """Whether channels share 8 bits there. A hybrid convolution has one range for a whole image."""
    is_hybrid = precision.quantizes_as_it_runs and isinstance(op, ops.Convolution)
    return is_hybrid or precision.activations.bits <= 8


def _most_gains(region: Region, seen: Mapping[Value, Statistics]) -> Array:
    active = np.zeros(region.size)
    for value, each in seen.items():
        np.maximum.at(active, region.channels[value], each.count * (each.kept != 0).mean(0))
    return np.asarray(np.minimum(_TRUST * np.sqrt(active + 1), _MOST_GAIN))


def _room_under_clamps(region: Region, seen: Mapping[Value, Statistics]) -> Array:
    """A layer's RELU6 stays at 6, however wide the range of what it is joined or added to."""
    room = np.full(region.size, np.inf)
    for layer in region.writers:
        if (bound := layer.activation.bounds[1]) is not None and layer.output in seen:
            peaks = np.maximum(seen[layer.output].expected()[1], bound / _MOST_GAIN)
            np.minimum.at(room, region.channels[layer.output], bound / peaks)
    return room


def _shares_of_ranges(region: Region, seen: Mapping[Value, Statistics]) -> Array:
    """How much each channel needs of the ranges, of which each value has its own."""
    needs = [(region.channels[value], _needs(each)) for value, each in seen.items()]
    needs = [(numbers, need) for numbers, need in needs if need.any()]
    sizes, shares = np.zeros(region.size), np.zeros(region.size)
    for numbers, need in needs:
        np.maximum.at(sizes, numbers, need)
    for numbers, need in needs:
        np.maximum.at(shares, numbers, need / (need / sizes[numbers]).max())
    return np.asarray(shares / (shares.max() or 1))


def _needs(statistics: Statistics) -> Array:
    """The range that each channel would need, with zero placed where it suits most of them."""
    low, high = statistics.expected()
    least, largest = np.multiply(statistics.extremes(), statistics.headroom(256))
    below, above = np.clip(-low, 0, max(-least, 0)), np.clip(high, 0, max(largest, 0))
    widths = below + above
    if not widths.max() > 0:
        return np.zeros(len(widths))
    widths = np.maximum(widths, widths.max() / _MOST_GAIN)
    needs = np.maximum(above, below * _SKEWS[:, None])
    needs = np.maximum(needs, needs.max(1, keepdims=True) / _MOST_GAIN)
    whole = (below / needs).max(1) + (above / needs).max(1)
    best = np.argmin(whole**2 * np.square(needs / widths).mean(1))
    return np.asarray(needs[best] * whole[best])


def _balanced(
    full: Array,
    region: Region,
    layers: list[ops.Affine],
    seen: Mapping[Value, Statistics],
    earlier: Mapping[Value, Array],
) -> Array:
    """What the activations gain, these layers' weights lose. This weighs one against the other."""
    choices = [full**strength for strength in _STRENGTHS]
    noise = np.zeros(len(choices))
    for layer in layers:
        assert layer.weights.constant is not None
        weights = layer.weights.constant.numpy() / earlier.get(layer.x, 1)
        statistics = seen[layer.x]
        weights = weights.reshape(len(weights), -1, weights.shape[-1])
        peaks, power = np.abs(weights).max(1), np.einsum("otc,otc->c", weights, weights)
        variances = statistics.kept.var(0)
        for i, choice in enumerate(choices):
            gains = choice[region.channels[layer.x]].astype(np.float32)
            low, high = statistics.extremes(gains)
            step = (max(high, 0) - min(low, 0)) / 255
            steps = (peaks / gains).max(1) / 127
            noise[i] += _ACTIVATION_WEIGHT * step**2 * (power / gains**2).sum()
            noise[i] += np.square(steps).sum() * weights.shape[1] * (variances * gains**2).sum()
    return choices[int(np.argmin(noise))]
