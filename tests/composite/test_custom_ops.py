"""A .tflite's custom op, whose kernel is lost, is rescued by a Composite."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import tucano
from tests.composite import library
from tests.composite.library import IMAGE, WHOLE, A, B
from tests.composite.support import UNARY, one_node
from tests.support.arrays import assert_close
from tests.support.lite import lite_ops, run_tflite, to_tflite
from tests.support.models import build_model
from tucano import Composite, UnsupportedError, UsageError, ops, raw_ops
from tucano.ir import DType, Quantization, TensorType


def custom(b, code, xs, options=b"", type=None):
    options = bytes(flexbuffers.Dumps(options)) if isinstance(options, dict) else options
    return b.add(ops.CustomOp(xs, (type or xs[0].type,), code, options))


def rescued(function, *arrays, composites, **options):
    data = to_tflite(build_model(function, *arrays))
    return tucano.convert(data, composites=composites, to="tflite", **options)


@pytest.mark.parametrize(
    ("composite", "x", "attributes"),
    [
        (library.pooled, IMAGE, {"size": 2, "wide": False}),
        (library.convert, WHOLE, {"to": DType.FLOAT32, "order": [1, 0]}),
    ],
)
def test_what_was_kept_expands_again(composite, x, attributes):
    name = composite.op_name
    data = tucano.convert(one_node(name, x, **attributes), composites=composite, keep=name).data
    assert lite_ops(data) == {name: 1}
    for keep in ({}, {name: "composite"}):
        again = tucano.convert(data, composites=composite, keep=keep, to="tflite").data
        assert_close(run_tflite(again, [x]), [composite(x, **attributes)])
    again = tucano.convert(data, composites=composite, keep=name, to="tflite").data
    assert lite_ops(again) == {name: 1}


def test_the_ops_in_between_learn_their_shapes():
    def model(b, x):
        unknown = TensorType(DType.FLOAT32, None)
        return custom(b, "Last", [b.tanh(custom(b, "Last", [x], type=unknown))], type=unknown)

    last = Composite("Last", **UNARY)(lambda x: raw_ops.Sum(input=x, axis=x.shape.rank - 1))
    data = rescued(model, A, composites=last).data
    assert_close(run_tflite(data, [A]), [np.tanh(A.sum(1)).sum()])


def test_inside_a_branch():
    def model(b, x, y):
        inner = lambda: [custom(b, "ScaledSum", [x, y], {"gain": 2})]  # noqa: E731
        return b.cond(b.sum(x) > b.sum(y), inner, lambda: [y])

    data = rescued(model, A, B, composites=library.scaled_sum).data
    assert_close(run_tflite(data, [B + 1, B]), [4 * B + 2])


def test_a_body_computes_with_the_real_values_of_quantized_tensors():
    def model(b, x):
        q = b.add(ops.Quantize(x), TensorType(DType.INT8, A.shape, Quantization(0.25, 3)))
        result = TensorType(DType.INT8, A.shape, Quantization(0.125, -2))
        return b.add(ops.Dequantize(custom(b, "ScaledSum", [q], {"gain": 0.5, "T": 9}, result)))

    data = rescued(model, A, composites=library.scaled_sum).data
    assert_close(run_tflite(data, [A]), [np.round(A * 4) / 8])


def test_a_flex_op():
    x = np.diag(np.float32([4, 9]))
    model = one_node("MatrixSquareRoot", x, T=DType.FLOAT32)
    flex = tucano.convert(model, allow_flex_ops=True).data
    assert lite_ops(flex) == {"FlexMatrixSquareRoot": 1}
    diagonal = Composite("MatrixSquareRoot")(lambda x: raw_ops.Sqrt(x=x))
    data = tucano.convert(flex, composites=diagonal, to="tflite").data
    assert_close(run_tflite(data, [x]), [np.sqrt(x)])


def test_the_type_of_a_result_comes_from_the_file():
    cast = Composite("To", ["x: float"], ["out_type: type"], outputs=["y: out_type"])
    cast = cast(lambda x, out_type: raw_ops.Cast(x=x, DstT=out_type))
    result = TensorType(DType.INT32, A.shape)
    data = rescued(lambda b, x: custom(b, "To", [x], type=result), A, composites=cast).data
    assert_close(run_tflite(data, [A]), [A.astype(np.int32)])


@pytest.mark.parametrize(
    "type", [TensorType(DType.INT32, (2, 4)), TensorType(DType.FLOAT32, (4, 2))]
)
def test_a_result_must_be_what_the_file_has(type):
    with pytest.raises(UsageError, match=r"gives float32\[2,4\], where the model has"):
        rescued(
            lambda b, x: custom(b, "ScaledSum", [x], type=type), A, composites=library.scaled_sum
        )


def test_options_that_only_the_kernel_can_read():
    def model(b, x):
        return custom(b, "ScaledSum", [x], b"\x01\0\0\0\x02\0\0\0")

    with pytest.raises(UnsupportedError, match="no flexbuffer map"):
        rescued(model, A, composites=library.scaled_sum)
    result = rescued(model, A, composites=Composite("ScaledSum", **UNARY)(lambda x: x * 2))
    assert "were ignored" in result.warnings[0]
    assert_close(run_tflite(result.data, [A]), [A * 2])
