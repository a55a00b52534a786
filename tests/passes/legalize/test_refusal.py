"""What is refused, and how it is reported."""

import numpy as np
import pytest

from tests.support import build_model, lite_ops, op_counts, to_tflite
from tests.support.stages import legalize_fully
from tucano import ops
from tucano.errors import UnsupportedError
from tucano.ir import DType, TensorType
from tucano.ir.printer import format_model
from tucano.passes.legalize import unsupported
from tucano.targets.litert import LiteRT


def _model(*names, **fields):
    def build(b, x):
        for number, name in enumerate(names):
            b.origins = (f"node{number}",)
            x = b.add(ops.TfOp([x], (x.type,), name, {}, **fields))
        return x

    return build_model(build, np.float32([1]))


def _refusal(model, **target):
    with pytest.raises(UnsupportedError) as caught:
        legalize_fully(model, LiteRT(**target))
    return str(caught.value)


def test_one_error_lists_every_kind():
    def build(b, x, words, n):
        b.origins = ("first",)
        y = b.add(ops.TfOp([x], (x.type,), "Svd", {}, "the matrix is too large"))
        y = b.add(ops.TfOp([y], (x.type,), "Conv2D", {}, "no rank", follows=True))
        b.origins = ("second",)
        return y, b.concat([words, words[:1]]), b.sin(b.sin(n)), b.add(ops.Erf(x))

    model = build_model(build, np.float32([1]), np.array([b"a", b"b"], object), np.int32([1]))
    before = format_model(model)
    found = unsupported(model, LiteRT())
    assert format_model(model) == before
    assert [entry[:3] for entry in found] == [
        ("Svd", 1, "first"),
        ("CONCATENATION", 1, "second"),
        ("SIN", 2, "second"),
        ("Conv2D", 1, "first"),
    ]
    text = _refusal(model)
    assert all(str(entry) in text for entry in found[:3])
    assert "the matrix is too large" in text
    assert "no kernel runs it on int32" in text
    assert "Conv2D" not in text
    assert "1 more" in text


def test_many_kinds_fit_in_fifteen_lines():
    names = [f"Mine{i}" for i in range(30)]
    text = _refusal(_model(*names, "Svd"))
    assert len(text.splitlines()) <= 15
    assert all(f"{name} x1" in text for name in names)
    assert "--allow-custom-ops" in text
    assert "--allow-flex-ops" not in text  # it would let only Svd through


def test_custom_and_flex_ops_need_their_own_permission():
    assert "Svd" not in _refusal(_model("Mine", "Svd"), flex_ops=True)
    model = _model("Mine", "Svd")
    legalize_fully(model, LiteRT(custom_ops=True, flex_ops=True))
    assert lite_ops(to_tflite(model)) == {"Mine": 1, "FlexSvd": 1}


def test_tensorflows_own_op_can_be_custom_and_then_states_its_defaults():
    model = _model("StringLower")
    legalize_fully(model, LiteRT(custom_ops=True))
    assert lite_ops(to_tflite(model)) == {"StringLower": 1}
    assert next(model.ops()).attrs == {"encoding": ""}
    assert "--allow-custom-ops" not in _refusal(_model("While"), custom_ops=True)
    assert "Conv2D" in _refusal(_model("Conv2D", follows=True), custom_ops=True)


def test_custom_result_without_a_type_takes_its_operands():
    unknown = TensorType(DType.UNKNOWN, None)
    model = build_model(lambda b, x: b.add(ops.TfOp([x], (unknown,), "Mine", {})), np.int32([1]))
    legalize_fully(model, LiteRT(custom_ops=True))
    assert model.main.outputs[0].dtype is DType.INT32
    assert [note.kind for note in model.notes] == ["warning"]


def test_an_op_that_was_kept_as_custom_passes():
    model = _model("Svd", encoding="custom")
    assert not legalize_fully(model)
    assert op_counts(model) == {"Svd": 1}


def test_fourier_lengths_that_the_kernel_lacks():
    x = np.zeros((1, 6), np.float32)
    model = build_model(lambda b, x: b.add(ops.Rfft2D(x, b.constant([1, 6]))), x)
    assert "powers of two" in _refusal(model)
