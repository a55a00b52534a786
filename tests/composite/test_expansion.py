import subprocess
import sys

import numpy as np
import pytest
from flatbuffers import flexbuffers

import tucano
from tests.composite import library
from tests.composite.library import IMAGE, WHOLE, A, B
from tests.composite.support import (
    UNARY,
    converted,
    expanded_values,
    expansion,
    graph_def,
    marked_place,
    one_node,
    write_ops,
)
from tests.support.arrays import assert_close, random_array
from tests.support.command import refusal, succeeds
from tests.support.files import unpacked
from tests.support.lite import lite_ops, run_tflite
from tests.support.sources import break_lowering
from tucano import Composite, UsageError, convert, raw_ops
from tucano.composite.binding import leaves
from tucano.composite.locations import InternalError
from tucano.frontends.tensorflow.composites import symbolic
from tucano.frontends.tensorflow.lower.registry import Lowering, all_lowerings
from tucano.ir import DType

each_call = pytest.mark.parametrize("call", library.CALLS, ids=library.CALL_IDS)


@each_call
def test_a_node_expands(call):
    composite, arrays, attributes, expected = call
    attributes = {k: DType.FLOAT32 if k == "to" else x for k, x in attributes.items()}
    outputs = [f"y:{index}" for index in range(len(expected))]
    lengths = {"M": 2} if composite is library.halves else {}
    model = one_node(composite.op_name, *arrays, **attributes, **lengths)
    inputs = [f"x{index}" for index in range(len(arrays))]
    data = tucano.convert(model, inputs=inputs, outputs=outputs, composites=composite).data
    assert not {"IF", "WHILE"} & set(lite_ops(data))
    assert_close(run_tflite(data, arrays), expected)


@each_call
def test_a_call_on_arrays_gives_arrays(call):
    composite, arrays, attributes, expected = call
    results = composite(*([arrays] if composite.op_def.list_inputs else arrays), **attributes)
    assert_close(list(leaves(results)), expected)


def test_no_tensorflow_is_needed(tmp_path):
    (model := tmp_path / "model.pb").write_bytes(one_node("Pooled", IMAGE, size=1, wide=True))
    script = "import sys; sys.modules['tensorflow'] = None; from tucano.cli import main; "
    script += "sys.exit(main() or main(['composites', sys.argv[-1], '--mlir']))"
    words = ["convert", model, "-o", tmp_path / "m.tflite", "--verify", "--composites"]
    root = library.__file__.rpartition("tests")[0]
    subprocess.run([sys.executable, "-c", script, *words, library.__file__], check=True, cwd=root)


def test_an_expansion_is_optimized_like_any_graph():
    @Composite("Layer", ["x: float", "w: float", "b: float"], outputs=["y: float"])
    def layer(x, w, b):
        w = raw_ops.Mul(x=w, y=raw_ops.Sqrt(x=4.0))
        y = raw_ops.Conv2D(input=x, filter=w, strides=[1] * 4, padding="SAME", name="ignored")
        return raw_ops.Relu(features=y + b)

    weights = {"w": random_array((1, 1, 3, 2)), "b": random_array((2,))}
    model = graph_def({"x": IMAGE}, ("y", "Layer", ["x", "w", "b"], {}), constants=weights)
    data = tucano.convert(model, composites=[layer]).data
    assert lite_ops(data) == {"CONV_2D": 1}
    expected = np.maximum(IMAGE @ (2 * weights["w"][0, 0]) + weights["b"], 0)
    assert_close(run_tflite(data, [IMAGE]), [expected])


def test_open_sizes_are_none():
    @Composite("Flat", **UNARY)
    def flat(x):
        assert x.shape == [None, 4]
        return raw_ops.Reshape(tensor=x, shape=[raw_ops.Shape(input=x)[0], 2, x.shape[1] // 2])

    data = tucano.convert(one_node("Flat", A), inputs={"x0": [-1, 4]}, composites=flat).data
    assert_close(run_tflite(data, [x := random_array((5, 4))]), [x.reshape(5, 2, 2)])


def test_operators_on_tensors():
    def formula(x, y):
        first, second = x
        return [
            (2 - x) * -y / 3 + 1 / (abs(y) + 1) ** 2,
            np.float32([[1, 2]]) @ x - second // 2 + first % 3,
            ~(x < y) & (x >= 0) | (y == 1),
            x[..., None, 1:][-1],
        ]

    assert_close(expanded_values(Composite("Formula")(formula), A, B), formula(A, B))


def test_an_existing_op_gets_its_attributes_by_name_or_by_position():
    by_name = Composite("LeakyRelu")(lambda x, alpha, T: x * alpha if T.is_floating else x)
    by_position = Composite("LeakyRelu")(lambda x, slope: x * slope)
    by_keywords = Composite("LeakyRelu")(lambda x, **others: x * others["alpha"])
    for composite in (by_name, by_position, by_keywords):
        assert_close(expanded_values(composite, A), [A * 0.2])
        assert_close(expanded_values(composite, A, alpha=3.0), [A * 3])


def test_an_attribute_that_is_left_out_is_warned_of_unless_it_is_the_default():
    composite = Composite("LeakyRelu")(lambda x: x)
    assert not expansion(composite, A, alpha=float(np.float32(0.2)), T=DType.FLOAT32).notes
    assert "ignores 'alpha'" in expansion(composite, A, alpha=0.5).notes[0].message


def test_a_redefinition_holds_in_other_bodies_but_only_where_it_is_given():
    twice = Composite("Twice", **UNARY)(lambda x: raw_ops.AddN(inputs=[x, x]))
    assert_close(expanded_values(twice, A), [2 * A])
    assert_close(expanded_values(twice, A, others=[library.last_minus_others]), [0 * A])


def test_an_op_without_specs_gets_tensors_by_position_and_attributes_by_name():
    composite = Composite("Unlisted")(lambda x, y, gain, bias=1: (x * gain + bias, y))
    model = one_node("Unlisted", A, B, gain=2.0, _note="x", device="cpu")
    result = tucano.convert(model, outputs=["y", "y:1"], composites=composite)
    assert not result.warnings
    assert_close(run_tflite(result.data, [A, B]), [2 * A + 1, B])


def test_a_layers_configuration_may_hold_more_than_the_function_takes():
    config = {"name": "layer", "dtype": {"class_name": "DTypePolicy"}, "units": 3, "x": None}
    plain = Composite("MyLayer")(lambda x, *weights, units: x * weights[0] * units)
    greedy = Composite("MyLayer")(lambda x, w, **config: x * w * len(config["name"][2:]))
    specified = Composite("MyLayer", ["xs: N * float"], ["units: int"], ["N: int"], ["y: float"])
    for composite in (plain, greedy, specified(lambda xs, n: xs[0] * xs[1] * n)):
        assert_close(expanded_values(composite, A, B, strict=False, **config), [A * B * 3])


def test_the_lengths_of_several_lists():
    specs = ["a: N * float", "b: M * float"], [], ["N: int", "M: int"], ["y: float"]
    composite = Composite("Lists", *specs)(lambda a, b: a[-1] - b[0])
    assert_close(expanded_values(composite, A, B, A * B, N=2, M=1), [B - A * B])
    with pytest.raises(UsageError, match="lacks its attribute 'N'"):
        expansion(composite, A, B)


def test_a_result_that_the_lowering_lacks_matters_only_if_it_is_used(monkeypatch):
    first_only = Lowering(lambda b, x, k: b.abs(x), handles=False, decomposes=False, error="")
    monkeypatch.setitem(all_lowerings(), "TopKV2", first_only)
    first = Composite("First", **UNARY)(lambda x: raw_ops.TopKV2(input=x, k=4).values)
    assert_close(expanded_values(first, A), [abs(A)])
    with pytest.raises(tucano.UnsupportedError, match="output 1 of TopKV2"):
        expansion(Composite("Second")(lambda x: raw_ops.TopKV2(input=x, k=4).indices), A)


def test_a_model_cannot_make_a_loop_endless(monkeypatch):
    monkeypatch.setattr(symbolic, "MOST_CALLS", 100)
    with pytest.raises(tucano.UnsupportedError, match="expands to over 100 ops"):
        converted(library.polynomial, A, degree=2**30)


def test_a_constant_has_the_dtype_that_it_is_given():
    assert raw_ops.Const(value=0.1, dtype=raw_ops.float64) == np.float64(0.1)
    assert raw_ops.Sqrt(x=4).dtype == np.float32


def test_a_kept_op_is_read_back_from_a_saved_model(tmp_path):
    model, options = one_node("Halves", A, M=2), {"composites": library.halves}
    tucano.convert(model, tmp_path / "saved", to="saved_model", keep="Halves", **options)
    result = tucano.convert(tmp_path / "saved", **options)
    assert result.source.operators["Halves"] == 1
    assert_close(run_tflite(result.data, [A]), list(leaves(library.halves(A))))


def test_an_op_without_a_lowering_is_reported_like_any_other():
    composite = Composite("Eigen", **UNARY)(lambda x: raw_ops.MatrixSquareRoot(input=x))
    with pytest.raises(tucano.UnsupportedError, match="MatrixSquareRoot"):
        converted(composite, A[:, :2])


OP = """
@Composite(
    "Op",
    inputs=[
        "x: T",
        "z: T",  #1
    ],
    attrs=['mode: {"a", "b"} = "a"'],  #2
    derived_attrs=["T: {float}"],  #3
    outputs=["y: T"],  #4
)
def op(x, z, mode):
"""


def refused_conversion(folder, text, model):
    (folder / "model.pb").write_bytes(model)
    file = write_ops(folder, text)
    message = refusal(
        "convert", folder / "model.pb", "-o", folder / "m.tflite", "--composites", file
    )
    assert f"{marked_place(file)} node 'y'" in message
    return message


@pytest.mark.parametrize(
    ("mark", "body", "arrays", "attributes", "cause"),
    [
        ("#1", "return x", [A, WHOLE], {}, "input 'z' of Op must be float32, not int32"),
        ("#2", "return x", [A, A], {"mode": "c"}, "must be one of 'a', 'b', not 'c'"),
        ("#3", "return x", [WHOLE, WHOLE], {}, "must be one of 'float32', not int32"),
        ("#4", "return x > z", [A, A], {}, "output 'y' of Op must be float32, not bool"),
        ("#4", "return x, z", [A, A], {}, "1 outputs, but its function returns 2"),
        ("#4", "pass", [A, A], {}, "1 outputs, but its function returns 0"),
        ("@Composite(", "return x", [A], {}, "the inputs 'x', 'z', but gets 1 tensors"),
        ("@Composite(", "return x", [A, A], {"mood": "a"}, "Op has no attribute 'mood'"),
    ],
)
def test_a_misfit_is_refused_at_its_spec(tmp_path, mark, body, arrays, attributes, cause):
    text = OP.replace(mark, f"{mark}  # here") + f"    {body}"
    assert cause in refused_conversion(tmp_path, text, one_node("Op", *arrays, **attributes))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("raw_ops.AddV2(x=x, y=raw_ops.Shape(input=x))", "'y' of AddV2 must be float32, not int32"),
        ("raw_ops.Split(axis=0.5, value=x, num_split=2)", "0.5 is no tensor of int32"),
        ("raw_ops.Reshape(tensor=x, shape=[None, 2])", "use raw_ops.Shape"),
        ("raw_ops.MirrorPad(input=x, paddings=[[0, 0]] * 2, mode='X')", "one of 'REFLECT'"),
        ("raw_ops.Tanh(x=raw_ops.Shape(input=x))", "'complex128', not int32"),
        ("raw_ops.MatMul(a=x, b=x)", "in MatMul"),
        ("raw_ops.Relu(x=x)", "Relu has no argument 'x'"),
        ("raw_ops.Mul(x=x)", "Mul needs its input 'y'"),
        ("raw_ops.Cast(x=x)", "needs its attribute 'DstT'"),
        ("raw_ops.Relu(x)", "by keyword only"),
        ("raw_ops.AddN(inputs=x)", "must be a list"),
        ("raw_ops.Rleu(features=x)", "no op or Composite called 'Rleu'"),
        ("1 if x[0, 0] == 0 else 2", "no value until the model runs"),
        ("1 / 0", "ZeroDivisionError"),
        ("raw_ops.Op(x=x, z=z)", "reaches itself: Op -> Op"),
        ("op(x, z, 'b')", "reaches itself: Op -> Op"),
    ],
)
def test_a_fault_in_a_body_is_refused_at_its_line(tmp_path, line, cause):
    text = f"{OP}    {line}  # here\n    return x"
    assert cause in refused_conversion(tmp_path, text, one_node("Op", A, A))


def test_a_cycle_through_a_redefined_op(tmp_path):
    text = """
        @Composite("Abs")
        def f(x): return raw_ops.Neg(x=x)
        @Composite("Neg")
        def g(x): return raw_ops.Abs(x=x)  # here
    """
    model = one_node("Abs", A, T=DType.FLOAT32)
    assert "Abs -> Neg -> Abs" in refused_conversion(tmp_path, text, model)


def kept(tmp_path, *flags):
    (tmp_path / "model.pb").write_bytes(one_node("Pooled", IMAGE, size=1, wide=True))
    target = tmp_path / "model.tflite"
    succeeds(
        "convert", tmp_path / "model.pb", "-o", target, "--composites", library.__file__, *flags
    )
    return target.read_bytes()


@pytest.mark.parametrize(("name", "count"), [("Pooled", 1), ("ScaledSum", 2)])
def test_a_kept_composite_runs_in_stock_litert(tmp_path, name, count):
    data = kept(tmp_path, "--keep", f"{name}=composite")
    assert lite_ops(data)["STABLEHLO_COMPOSITE"] == count
    for xnnpack in (False, True):
        assert_close(run_tflite(data, [IMAGE], xnnpack), [library.pooled(IMAGE, 1, True)])


def test_a_kept_custom_op_has_all_its_attributes_as_options(tmp_path):
    data = kept(tmp_path, "--keep", "ScaledSum")
    assert lite_ops(data)["ScaledSum"] == 2
    options = flexbuffers.Loads(bytes(unpacked(data).subgraphs[0].operators[-1].customOptions))
    assert options == {"N": 2, "T": 0, "act": "", "gain": 2.0}


def test_a_bug_in_a_lowering_is_not_blamed_on_the_body(monkeypatch):
    break_lowering(monkeypatch, "Neg", IndexError)
    composite = Composite("Negated", **UNARY)(lambda x: raw_ops.Neg(x=x))
    with pytest.raises(InternalError, match="IndexError: a slip") as caught:
        converted(composite, A)
    assert caught.value.__notes__[0] == "while lowering node 'y/Neg' (Neg)"


@pytest.mark.parametrize("first", ["tucano.raw_ops", "tucano.composite.calls", "tucano"])
def test_direct_calls_work_whatever_is_imported_first(first):
    script = f"""
import {first}
import numpy as np
from tucano import Composite, raw_ops

twice = Composite("Twice")(lambda x: raw_ops.AddV2(x=x, y=x))
assert twice(np.float32([1, 2])).tolist() == raw_ops.Twice(x=np.float32([1, 2])).tolist() == [2, 4]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_region_that_is_cut_off_cannot_be_kept():
    composite = Composite("Negated", **UNARY)(lambda x: raw_ops.Neg(x=x))
    graph = graph_def(
        {"x": A}, ("mid", "Negated", ["x"], {"T": DType.FLOAT32}), ("y", "Abs", ["mid"], {})
    )
    assert convert(graph, composites=composite, keep=["Negated"]).data
    with pytest.raises(UsageError, match=r"no OpHint, .* called 'Negated'"):
        convert(graph, composites=composite, keep=["Negated"], inputs=["mid"])
