import numpy as np
import pytest

from tests.composite.support import marked_place, write_ops
from tests.support.command import refusal, succeeds
from tucano import Composite, UsageError, raw_ops
from tucano.composite import collect_composites
from tucano.composite.dtypes import FAMILIES
from tucano.formats.tensorflow.op_defs import REQUIRED, Argument, Attribute
from tucano.ir import DType


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("a: int", Attribute("int")),
        (" a:int>=-2=-1 ", Attribute("int", -1, (), -2)),
        ("a: float = 0.5", Attribute("float", 0.5)),
        ("a: bool = true", Attribute("bool", True)),
        ("a: string = 'x = {y}'", Attribute("string", "x = {y}")),
        ("""a: {"", 'a,}', "b\\""} = '' """, Attribute("string", "", ["", "a,}", 'b"'])),
        ("a: type = DT_HALF", Attribute("type", DType.FLOAT16)),
        ("a: {float, double}", Attribute("type", REQUIRED, [DType.FLOAT32, DType.FLOAT64])),
        ("a: numbertype", Attribute("type", REQUIRED, FAMILIES["numbertype"])),
        (
            "a: {bool, quantizedtype}",
            Attribute("type", REQUIRED, [DType.BOOL, *FAMILIES["quantizedtype"]]),
        ),
        ("a: shape = { dim { size: 2 } dim { size: -1 } }", Attribute("shape", (2, -1))),
        ("a: shape = { unknown_rank: true }", Attribute("shape", None)),
        ("a: func", Attribute("func")),
        ("a: list(int) >= 2 = [1, 1]", Attribute("list(int)", [1, 1], (), 2)),
        ("a: list(float) = []", Attribute("list(float)", [])),
        ("a: list({'x', 'y'}) = ['y']", Attribute("list(string)", ["y"], ["x", "y"])),
        ("a: list({int32}) = [DT_INT32]", Attribute("list(type)", [DType.INT32], [DType.INT32])),
        ("a: list(shape) = [{}, { dim { size: 3 } }]", Attribute("list(shape)", [(), (3,)])),
    ],
)
def test_attributes(spec, expected):
    assert Composite("Op", attrs=[spec]).op_def.attributes == {"a": expected}


def test_a_tensor_as_a_default():
    spec = "a: tensor = { dtype: DT_INT32 tensor_shape { dim { size: 2 } } int_val: [5, 6] }"
    assert Composite("Op", attrs=[spec]).op_def.attributes["a"].default.numpy().tolist() == [5, 6]


def test_arguments():
    inputs = ["a: half", "b: T", "c: N * T", "d:M*int64", "e: L", "f_2: Ref(N * T)"]
    op_def = Composite(
        "Op", inputs, [], ["T: type", "N: int", "M: int >= 0", "L: list(type)"]
    ).op_def
    assert op_def.inputs == [
        Argument("a", DType.FLOAT16),
        Argument("b", None, "T"),
        Argument("c", None, "T", "N"),
        Argument("d", DType.INT64, "", "M"),
        Argument("e", None, "", "", "L"),
        Argument("f_2", None, "T", "N", is_ref=True),
    ]
    assert [op_def.attributes[name].minimum for name in "NML"] == [1, 0, 1]


def test_the_families_are_tensorflows():
    import tensorflow as tf
    from tensorflow.python.framework import op_def_registry

    ops = {"numbertype": "Sum", "realnumbertype": "Less", "quantizedtype": "QuantizedRelu"}
    for family, op in ops.items():
        types = next(a for a in op_def_registry.get(op).attr if a.type == "type").allowed_values
        assert {tf.as_dtype(n).name for n in types.list.type} == set(map(str, FAMILIES[family]))


@pytest.mark.parametrize(
    ("keyword", "spec", "cause"),
    [
        ("attrs", "a int", "syntax"),
        ("attrs", "a: integer", "'integer' is no type"),
        ("attrs", "a: {float, flaot}", "'flaot' is no dtype"),
        ("attrs", "a: {}", "is no dtype"),
        ("attrs", "a: float >= 1", "minimum"),
        ("attrs", "a: int = 0.5", "the default is no value"),
        ("attrs", "a: int = [1]", "the default is no value"),
        ("attrs", "a: list(int) = 1", "the default is no value"),
        ("attrs", "a: int >= 2 = 1", "at least 2"),
        ("attrs", 'a: {"x"} = "y"', "must be one of 'x'"),
        ("inputs", "X: float", "lower case"),
        ("inputs", "x: Ref(float", "syntax"),
        ("inputs", "x: T", "'T' is neither"),
        ("outputs", "x: N * float", "'N' is no int attribute"),
    ],
)
def test_a_wrong_spec_is_refused_at_its_line(tmp_path, keyword, spec, cause):
    text = f"@Composite(\n'Op',\n{keyword}=[\n{spec!r},  # here\n])\ndef f(a): pass"
    message = refusal("composites", file := write_ops(tmp_path, text))
    assert marked_place(file) in message
    assert cause in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@Composite('Op', ['x: float'], ['n: int'])  # here\ndef f(x): pass", "(x), but the op"),
        ("@Composite('Op', ['x: T'], [], ['T: type'])  # here\ndef f(x, T): pass", "gives it (x)"),
        ("@Composite('Op', ['x: float'])  # here\ndef f(*x): pass", "takes (x)"),
        ("@Composite('Op', ['x: float'], ['x: int'])  # here\ndef f(x, y): pass", "two specs"),
        ("@Composite('Op', 'x: float')  # here\ndef f(x): pass", "a list of strings"),
        ("@Composite('AddN', ['x: float'])  # here\ndef f(x): pass", "has its specs already"),
        ("@Composite('AddV2')  # here\ndef f(x): pass", "gives it (x, y)"),
        ("@Composite('AddN')  # here\ndef f(xs, n): pass", "AddN has no attribute 'n'"),
        ("@Composite  # here\ndef f(x): pass", "needs one name"),
        ("@Composite('A', name='B')  # here\ndef f(x): pass", "needs one name"),
        (
            "@Composite('A')\ndef f(x): pass\n@Composite('A')  # here\ndef f(x): pass",
            "also defined",
        ),
        ("def f(:  # here", "SyntaxError"),
        ("import no_such_module  # here", "ModuleNotFoundError"),
    ],
)
def test_a_wrong_definition_is_refused_at_its_line(tmp_path, text, cause):
    message = refusal("composites", file := write_ops(tmp_path, text))
    assert marked_place(file) in message
    assert cause in message


def test_what_is_no_composite(tmp_path):
    assert "no such file" in refusal("composites", tmp_path / "absent.py")
    assert "defines no Composite" in refusal("composites", write_ops(tmp_path, ""))
    for item in (len, Composite("Undecorated")):
        with pytest.raises(UsageError, match="is not a Composite"):
            collect_composites([item])


def test_a_file_may_import_its_neighbour_which_may_also_be_named(tmp_path):
    inner = write_ops(tmp_path, "@Composite('In')\ndef f(x): return x", "neighbour_ops.py")
    outer = write_ops(tmp_path, "from neighbour_ops import f\nComposite('Out')(lambda x: f(x))")
    for files in ([outer], [outer], [outer, inner]):
        assert [composite.op_name for composite in collect_composites(files)] == ["Out", "In"]


def test_the_definitions_are_printed(tmp_path):
    text = """
        @Composite("Op", ["x: T"], ['mode: {"a"}'], ["T: type"], ["y: T"])
        def f(x, mode): return x
        @Composite("AddN")
        def g(xs): return xs[0]
    """
    lines = succeeds("composites", file := write_ops(tmp_path, text)).splitlines()
    assert lines == [
        f"// {file}:3",
        'REGISTER_OP("Op")',
        '    .Input("x: T")',
        '    .Attr("mode: {\\"a\\"}")',
        '    .Attr("T: type")',
        '    .Output("y: T");',
        "",
        f"// {file}:5",
        "// AddN(inputs: N * T) -> (sum: T) redefines TensorFlow's op.",
    ]


def test_dtypes_compare_with_those_of_numpy_and_tensorflow():
    import tensorflow as tf

    assert raw_ops.float32 == np.float32 == np.dtype(raw_ops.float32)
    assert tf.float16 == raw_ops.half == tf.float16
    assert raw_ops.int32 != tf.int64
    assert (raw_ops.int8.min, raw_ops.float16.max) == (-128, 65504)
