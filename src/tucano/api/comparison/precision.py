"""How closely two models must agree, by the numbers that they compute with."""

from __future__ import annotations

from typing import NamedTuple

from tucano import ops
from tucano.api.sources import Source
from tucano.ir import DType, Model, Op, Quantization


class Precision(NamedTuple):
    # The error allowed, as a share of an output's largest magnitude, and of its spread.
    of_size: float
    of_spread: float
    # The relative step between numbers.
    epsilon: float = 2.0**-23
    # How many times the measured effect of rounding an error may be.
    noise_margin: float = 32
    # The least signal-to-noise ratio in dB. Where there is one, it judges instead of the shares.
    decibels: float | None = None
    # A user's share of the largest magnitude, which replaces all the other bounds.
    tolerance: float | None = None

    @property
    def is_coarse(self) -> bool:
        """Whether a near tie may well be decided the other way."""
        return self.of_size > FLOAT32.of_size


FLOAT32 = Precision(1e-4, 1e-2)
FLOAT16 = Precision(1e-2, 0.1, epsilon=2.0**-10, noise_margin=2)
BFLOAT16 = Precision(5e-2, 0.25, epsilon=2.0**-7, noise_margin=2)
QUANTIZED = Precision(0.1, 0.1, decibels=10)
QUANTIZED_WEIGHTS = QUANTIZED._replace(decibels=15)
SAME_QUANTIZATION = QUANTIZED._replace(decibels=40)


def precision_of(reference: Source, candidate: Source, *, same_kernels: bool) -> Precision:
    """That of the coarser model. With `same_kernels`, both run in LiteRT."""
    models = reference.model, candidate.model
    if any(map(is_quantized, models)):
        same = _has_same_scales(*models)
        if same and same_kernels and any(map(_computes_quantized, models)):
            return SAME_QUANTIZATION
        # The same weights, expanded to floats, leave nothing to round.
        if not same or any(map(_computes_quantized, models)):
            return QUANTIZED if any(map(_is_rounded_coarsely, models)) else QUANTIZED_WEIGHTS
    dtypes = _dtypes(reference) | _dtypes(candidate)
    if DType.BFLOAT16 in dtypes:
        return BFLOAT16
    return FLOAT16 if DType.FLOAT16 in dtypes else FLOAT32


def is_quantized(model: Model) -> bool:
    """Whether it rounds to integer steps. Decoding an input loses nothing."""
    return any(map(_quantizes, model.ops()))


def _quantizes(op: Op) -> bool:
    if isinstance(op, ops.Dequantize) and op.x.constant is None:
        return False
    return op.is_quantized or isinstance(op, ops.FakeQuant)


def _computes_quantized(model: Model) -> bool:
    return any(_quantizes(op) and not isinstance(op, ops.Dequantize) for op in model.ops())


def _is_rounded_coarsely(model: Model) -> bool:
    """Whether its activations are integers, or it has weights of under 8 bits."""
    values = (value for op in model.ops() for value in op.operands)
    return any(
        value.type.quantization and (value.producer or value.dtype.bits < 8) for value in values
    )


def _has_same_scales(reference: Model, candidate: Model) -> bool:
    """Whether the candidate is the reference's own integer model, at most rewritten."""
    theirs = _scales(candidate)
    same_scheme = _is_rounded_coarsely(reference) == _is_rounded_coarsely(candidate)
    return same_scheme and bool(theirs) and theirs <= _scales(reference)


def _scales(model: Model) -> set[bytes]:
    found: set[Quantization | None] = {
        value.type.quantization for op in model.ops() for value in (*op.operands, *op.outputs)
    }
    return {quantization.scale.tobytes() for quantization in found if quantization}


def _dtypes(source: Source) -> set[DType]:
    dtypes = {value.dtype for op in source.model.ops() for value in (*op.operands, *op.outputs)}
    return dtypes | _mixed_dtypes(source) if source.format == "keras" else dtypes


def _mixed_dtypes(source: Source) -> set[DType]:
    """Keras computes in these, although its layers were read as float32."""
    from tucano.keras.architecture import parse_model
    from tucano.keras.calls import HALF_FLOATS, policy_of
    from tucano.keras.containers import open_saved

    with open_saved(source.path) as saved:
        root = parse_model(saved.config, saved.version, saved.layer_names)
        policies = {policy_of(layer).removeprefix("mixed_") for layer in root.walk()}
    return {dtype for dtype in HALF_FLOATS if str(dtype) in policies}
