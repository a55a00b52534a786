"""Gives each op its operands in the type that it computes in, converting each at most once."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError, UsageError
from tucano.ir import DType, Op, Quantization, TensorType, Value
from tucano.ir.clone import Cloner
from tucano.ops import Builder
from tucano.passes.quantize import layers, parameters, substitutes
from tucano.passes.quantize.fixed_point import span_of
from tucano.passes.quantize.operands import is_float32, stored
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.ranges import Ranges
from tucano.targets.litert import LiteRT

# Beyond this, QUANTIZE may wrap round in int32.
_MOST_STEPS = 2.0**30


class ConvertingCloner(Cloner):
    """The part of `IntegerBuilder` that knows tensors, and no particular op."""

    def __init__(self, plan: Plan, target: LiteRT, ranges: Mapping[DType, Ranges]) -> None:
        super().__init__()
        self._plan, self._target, self._ranges = plan, target, ranges
        self._conversions: dict[tuple[Value, DType, Quantization | None], Value] = {}

    def _quantization(self, value: Value, dtype: DType) -> Quantization:
        # A narrow kernel may stand in for int16 where the plan has no int8.
        known = dtype if dtype in self._ranges else DType.INT16
        if (quantization := self._ranges[known].of(value)) is None:
            remedy = "Give samples with --calibration, or --default-range MIN,MAX."
            raise UsageError("the range of this tensor is unknown", remedy, node=value.label)
        return quantization if known is dtype else parameters.converted(quantization, known, dtype)

    def _integer_type(self, value: Value, dtype: DType) -> TensorType:
        if not is_float32(value):
            return value.type
        return value.type.with_dtype(dtype, self._quantization(value, dtype))

    def _as(self, b: Builder, value: Value, like: TensorType) -> Value:
        """The copy of a value. If that was a float, it gets the type and parameters of `like`."""
        if not is_float32(value):
            return self.copy_of(value)
        key = value, like.dtype, like.quantization
        if key not in self._conversions:
            type = value.type.with_dtype(like.dtype, like.quantization)
            convert = self._convert_constant if stored(value) else self._convert
            self._conversions[key] = convert(b, value, type)
        return self._conversions[key]

    def _as_it_was(self, b: Builder, value: Value | None) -> Value | None:
        return value and self._as(b, value, value.type)

    def _convert_constant(self, b: Builder, value: Value, type: TensorType) -> Value:
        if type.quantization:
            # No integer is NaN, with which JAX fills the rows at indices out of range.
            array = layers.float_array(value)
            array = np.where(np.isnan(array), np.float32(0), array)
            return parameters.quantized_constant(array, type.quantization, type.dtype, value.label)
        if value.constant:
            return self.copy_of(value)
        return b.constant(layers.float_array(value), name=value.label)

    def _convert(self, b: Builder, value: Value, type: TensorType) -> Value:
        copy, quantization = self.copies[value], type.quantization
        if quantization and self._looks_up(value):
            return self._looked_up(b, value, type)
        source = copy.producer
        if quantization and isinstance(source, ops.Dequantize) and source.x.type.quantization:
            copy = source.x
        if (copy.dtype, copy.type.quantization) == (type.dtype, quantization):
            return copy
        if quantization is None:
            op: Op = ops.Dequantize(copy)
        else:
            op = ops.Quantize(self._quantizable(b, value, copy, type.dtype, quantization))
        op.origins = (f"{value.label}/{type.dtype}",)
        return b.add(op, type)

    def _looks_up(self, value: Value) -> bool:
        cast = value.producer
        if cast is None or not self._plan.integer_only or not substitutes.counts_of(value):
            return False
        return self._plan.asked(cast).is_integer

    def _looked_up(self, b: Builder, value: Value, type: TensorType) -> Value:
        assert value.producer is not None and type.quantization is not None
        counts = self.copy_of(value.producer.data)
        if self._target.has_integer_kernel(ops.Gather(counts, counts, 0, 0), type.dtype):
            return substitutes.cast_by_looking_up(b, counts, type)
        narrow = parameters.converted(type.quantization, type.dtype, DType.INT8)
        found = self._as(b, value, type.with_dtype(DType.INT8, narrow))
        return b.add(ops.Quantize(found), type)

    def _quantizable(
        self, b: Builder, value: Value, copy: Value, dtype: DType, quantization: Quantization
    ) -> Value:
        """The value's copy, or else a form of it that one QUANTIZE takes to these integers."""
        if copy.dtype.is_integer:
            if copy.dtype.bits == dtype.bits:
                return copy
            overflows = max(map(abs, span_of(copy))) > _MOST_STEPS * quantization.scale.item(0)
            if self._target.requantizes(copy.dtype, dtype) and not overflows:
                return copy
            if dtype is DType.UINT8:
                signed = parameters.recoded(quantization, dtype, DType.INT8)
                return self._as(b, value, value.type.with_dtype(DType.INT8, signed))
            if self._plan.integer_only:
                cause = f"{self._target.name} needs floats to take it from {copy.dtype} to {dtype}"
                raise UnsupportedError(cause, "Leave --integer-only out.", node=value.label)
            copy = self._as(b, value, value.type)
        limit = _MOST_STEPS * quantization.scale.item(0)
        least, most = next(iter(self._ranges.values())).extremes(value)
        low, high = parameters.range_of(quantization, dtype)
        copy = b.minimum(copy, high) if most > limit else copy
        # An overflow gives the least int32, which only a negative zero point wraps round.
        is_safe = self._plan.integer_only and quantization.zero_point.item(0) >= 0
        return b.maximum(copy, low) if least < -limit and not is_safe else copy
