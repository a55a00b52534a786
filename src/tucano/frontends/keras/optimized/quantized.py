"""The dense layers and embeddings that Keras 3 has quantized, as float ops with the same results.

A scheme that stores weights as integers takes the place of Keras's rounding of the inputs.
"""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, conformed, misfit
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.layers.activations import activate
from tucano.frontends.keras.optimized import decoding
from tucano.frontends.keras.optimized.modes import family, slots
from tucano.frontends.keras.optimized_kinds import MODE
from tucano.frontends.keras.registry import layer
from tucano.ir import Array, DerivedTensor, DType, Value
from tucano.lib.einsum import einsum

_OPTIONS = [MODE, "quantization_config", "use_bias", "bias_axes", "gptq_unpacked_column_size"]
_EQUATION = re.compile(
    r"(\.\.\.)?([a-zA-Z]+)(\.\.\.)?,([a-zA-Z]+)->(?:\.\.\.)?([a-zA-Z]+)(?:\.\.\.)?"
)
_ROUNDED_IN_FLOAT = (
    "inputs are rounded in float, as Keras does; in LiteRT, --quantize dynamic is faster"
)
_LARGEST_FLOAT8 = 448


class _Product:
    """The axes of x times a kernel, by the letters of an EinsumDense's equation."""

    def __init__(self, equation: str, x: Value, output_shape: Sequence[int | None]) -> None:
        if not (parts := _EQUATION.fullmatch(equation)):
            raise misfit(f"its equation cannot be {equation!r:.60}")
        _, given, trailing, self.kernel, self.result = parts.groups()
        if x.rank < len(given):
            raise misfit(f"its equation {equation!r:.60} does not fit {x.type}")
        self._equation, self._given, self._is_right_aligned = equation, given, not trailing
        first = 0 if trailing else x.rank - len(given)
        self.summed_axes = [first + i for i, axis in enumerate(given) if axis not in self.result]
        self.summed = [axis for axis in self.kernel if axis not in self.result]
        self.shared = [axis for axis in self.kernel if axis in self.result and axis in given]
        self.free = [axis for axis in self.kernel if axis in self.result and axis not in given]
        # The output's shape leaves out the batch, and what an ellipsis stands for.
        pairs = (
            (self.result[1:], output_shape) if trailing else (self.result[::-1], output_shape[::-1])
        )
        self._sizes: dict[str, Any] = dict(zip(*pairs, strict=False))
        known = zip(given, x.shape[first:], strict=False)
        self._sizes |= {axis: size for axis, size in known if isinstance(size, int)}

    def sizes(self, axes: Sequence[str]) -> list[int]:
        sizes = [self._sizes.get(axis) for axis in axes]
        return list(conformed("kernel's shape", sizes, list[int]))

    def count(self, axes: Sequence[str]) -> int:
        return math.prod(self.sizes(axes))

    def of(self, c: Call, x: Value, matrix: Value, axes: Sequence[str]) -> Value:
        """The product with a matrix that holds the kernel with its axes in this order."""
        shape = matrix.type.static_shape
        if shape is None or math.prod(shape) != self.count(axes):
            raise misfit(f"its kernel is {matrix.type}, and not {self.sizes(axes)}")
        summed, free = "".join(axes[: len(self.summed)]), "".join(axes[len(self.summed) :])
        is_dense = self._given.endswith(summed) and self._is_right_aligned
        if summed and is_dense and self.result == self._given.removesuffix(summed) + free:
            # A layer takes its weights only from a FakeQuant itself, and not through a reshape.
            b, outer = c.b, c.b.dims(x)[: -len(summed)]
            y = b.matmul(b.reshape(x, [*outer, self.count(summed)]), c.real(matrix))
            return b.reshape(y, [*outer, *self.sizes(free)])
        equation = self._equation.replace(f",{self.kernel}->", f",{''.join(axes)}->")
        return einsum(c.b, equation, [x, c.real(c.b.reshape(matrix, self.sizes(axes)))])


@layer("quantized Dense", slots=slots, keeps_mask=True, ignores=_OPTIONS)
def dense(c: Call, inputs: Value, *, activation: Any, units: int) -> Value:
    return _project(c, inputs, _Product("...a,ab->...b", inputs, [units]), activation)


@layer("quantized EinsumDense", slots=slots, ignores=_OPTIONS)
def einsum_dense(
    c: Call, inputs: Value, *, equation: str, activation: Any, output_shape: list[int | None]
) -> Value:
    return _project(c, inputs, _Product(equation, inputs, output_shape), activation)


def _project(c: Call, x: Value, product: _Product, activation: Any) -> Value:
    x, bias = c.real(x), c.optional("bias")
    if c.layer.config[MODE] == "float8":
        matrix, axes = _float8_kernel(c), list(product.kernel)
        if bias and bias.array is not None:
            bias = c.b.constant(bias.array.astype(ml_dtypes.bfloat16).astype(bias.array.dtype))
    else:
        x = _rounded_input(c, x, product.summed_axes)
        matrix, axes = _kernel(c, product)
    y = product.of(c, x, matrix, axes)
    return activate(c, y + bias if bias else y, activation)


def _kernel(c: Call, product: _Product) -> tuple[Value, list[str]]:
    """A matrix of real values, and the kernel's axes in the order in which it holds them."""
    mode, kept = c.layer.config[MODE], [a for a in product.result if a in product.kernel]
    if mode == "int8":
        return _int8_kernel(c, product, kept), [*product.summed, *kept]
    if mode == "ternary":
        codes = decoding.ternary(c, product.count(kept))
        steps = decoding.variable(c, "kernel_scale", 1).repeat(product.count(kept))
        return decoding.scaled(c, codes, steps, 1), list(product.kernel)
    if family(mode) == "int4":
        codes = decoding.unpacked(c, "kernel", 4, product.count(kept))
        return _real_matrix(c, codes, "kernel_scale", "zero_point", 0), list(product.kernel)
    bits = {"2": 2, "4": 4}.get(f"{mode}/".split("/")[1], 8)
    codes = decoding.unpacked(c, "kernel", bits, product.count(product.free))
    axes = [*product.shared, *product.summed, *product.free]
    return decoding.grouped(c, codes, ["kernel_scale", "zero_point"], 0), axes


def _int8_kernel(c: Call, product: _Product, kept: list[str]) -> Value:
    """Its scales are stored in the order of the output's axes."""
    stored = decoding.bytes_of(c, "kernel", len(product.kernel))
    order = [product.kernel.index(axis) for axis in (*product.summed, *kept)]
    if sorted(order) != list(range(len(product.kernel))):
        raise misfit("its equation repeats an axis")
    columns = math.prod(stored.shape[axis] for axis in order[len(product.summed) :])
    shape = stored.size // columns, columns
    matrix = DerivedTensor(stored.dtype, shape, lambda q: q.transpose(order), [stored])
    codes = decoding.Codes(matrix, 8, c.layer.weights["kernel"].name)
    return decoding.scaled(c, codes, _steps(c, "kernel_scale", columns), 1)


def _real_matrix(c: Call, codes: decoding.Codes, scale: str, zero: str, summed: int) -> Value:
    if zero in c.layer.weights:
        return decoding.grouped(c, codes, [scale, zero], summed)
    return decoding.scaled(c, codes, _steps(c, scale, codes.tensor.shape[1 - summed]), 1 - summed)


def _steps(c: Call, name: str, count: int) -> Array:
    """Keras divides by a channel's scale."""
    with np.errstate(all="ignore"):
        return np.asarray(1 / decoding.variable(c, name, count))


def _float8_kernel(c: Call) -> Value:
    if c.tracer.options.scheme is None:
        cause = "Keras rounds its input to float8, which LiteRT cannot"
        remedy = "Convert it to a .tflite with --quantize float16, or another scheme, in its place."
        raise UnsupportedError(cause, remedy)
    kernel, scale = c.layer.weights["kernel"], decoding.variable(c, "kernel_scale")
    assert kernel.constant is not None

    def rounded(weights: Array) -> Array:
        steps = np.clip(weights / scale, -_LARGEST_FLOAT8, _LARGEST_FLOAT8)
        return np.asarray(steps.astype(ml_dtypes.float8_e4m3fn).astype(np.float32) * scale)

    c.b.note("notice", "inputs are not rounded to float8, as they are in Keras")
    tensor = DerivedTensor(DType.FLOAT32, kernel.constant.shape, rounded, [kernel.constant])
    return c.b.constant(tensor, name=kernel.name)


def _rounded_input(c: Call, x: Value, axes: Sequence[int]) -> Value:
    """Each row is scaled by its largest magnitude, rounded, and scaled back."""
    if (config := _input_quantizer(c)) is None or c.tracer.options.quantizes_weights:
        return x
    low, high = conformed("value_range", config.get("value_range", [-127, 127]), list[int])[:2]
    epsilon = conformed("epsilon", config.get("epsilon", 1e-7), float)
    b = c.b
    b.note("notice", _ROUNDED_IN_FLOAT)
    with b.one_formula():
        scale: Value = high / (b.max(b.abs(x), axes, keep_dims=True) + epsilon)
        steps = b.round(x * scale)
        return (steps if low <= -high else b.maximum(steps, low)) / scale


def _input_quantizer(c: Call) -> dict[str, Any] | None:
    """The configuration of its AbsMaxQuantizer."""
    mode = family(c.layer.config[MODE])
    given = c.layer.config.get("quantization_config")
    if mode not in ("int8", "int4") or given is None:
        return {} if mode == "int8" else None
    match given:
        case {"config": {"activation_quantizer": None}}:
            return None
        case {
            "config": {
                "activation_quantizer": {
                    "module": "keras.quantizers",
                    "class_name": "AbsMaxQuantizer",
                    "config": {"output_dtype": "int8", "value_range": [_, _]} as config,
                }
            }
        }:
            return dict(config)
    raise UnsupportedError("its inputs are rounded by a quantizer of your own", EXPORT_INSTEAD)


@layer("quantized Embedding", slots=slots, ignores=None, autocasts=False)
def embedding(c: Call, inputs: Value, *, output_dim: int) -> Sequence[Masked]:
    is_int8 = c.layer.config[MODE] == "int8"
    codes = decoding.unpacked(c, "embeddings", 8 if is_int8 else 4, output_dim)
    plain = copy.copy(c.layer)
    plain.config = {key: value for key, value in plain.config.items() if key not in _OPTIONS}
    plain.weights = {"embeddings": _real_matrix(c, codes, "embeddings_scale", "embeddings_zero", 1)}
    return c.run(plain, c.given["inputs"])
