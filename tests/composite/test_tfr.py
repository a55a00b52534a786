"""The TFR text is parsed by xDSL, folded for given attributes, and held equal to the trace."""

import pytest

from tests.composite import library
from tests.composite.support import expansion, marked_place, write_ops
from tests.composite.tfr_dialect import Interpreter, parse_module
from tests.support.command import refusal, succeeds
from tucano import Composite
from tucano.composite.binding import leaves
from tucano.composite.specs import is_list
from tucano.composite.tfr.signatures import symbol


@pytest.fixture(scope="module")
def interpreter():
    return Interpreter(succeeds("composites", library.__file__, "--mlir"))


def structure(value):
    """All that a value is computed from."""
    if value.constant is not None:
        return value.type, value.array.tolist()
    if (op := value.producer) is None:
        return value.graph.inputs.index(value)
    return op.name, op.attributes, op.outputs.index(value), [x and structure(x) for x in op.inputs]


@pytest.mark.parametrize("call", library.CALLS, ids=library.CALL_IDS)
def test_the_text_folds_to_the_traced_expansion(interpreter, call):
    composite, arrays, attributes, _ = call

    @Composite("Interpreted")
    def interpreted(*tensors):
        inputs = [list(tensors)] if is_list(composite.op_def.inputs[0]) else tensors
        return list(leaves(interpreter.call(composite.op_name, inputs, attributes)))

    traced, folded = expansion(composite, *arrays, **attributes), expansion(interpreted, *arrays)
    outputs = [model.signatures[0].graph.outputs for model in (traced, folded)]
    assert [*map(structure, outputs[0])] == [*map(structure, outputs[1])]


def test_control_flow_stays_in_the_text(interpreter):
    kinds = [op.name for op in interpreter.functions["tf__scaled_sum"].walk()]
    assert (kinds.count("scf.for"), kinds.count("scf.if")) == (1, 3)


def test_signatures_and_declarations(tmp_path):
    file = write_ops(
        tmp_path,
        r"""
        @Composite("my.op", ["xs: N * float"],
                   ["tiny: float = 1e-30", "top: float = inf", "n: int", 'tag: string = "a\\"b"',
                    "size: shape = { dim { size: 2 } }",
                    "t: tensor = { dtype: DT_FLOAT float_val: 2 }"],
                   ["N: int"], ["y: float"])
        def f(xs, tiny, top, n, tag, size, t):
            return raw_ops.Mul(x=raw_ops.ConcatV2(values=xs, axis=n), y=raw_ops.LRN(input=t))
        """,
    )
    text = succeeds("composites", file, "--mlir")
    notes = [dict(x.data) for x in parse_module(text)["tf__my.op"].arg_attrs][1:]
    assert [x["tfr.name"].data for x in notes] == ["n", "tiny", "top", "tag", "size", "t"]
    assert [x["tfr.default"].value.data for x in notes[1:3]] == pytest.approx([1e-30, float("inf")])
    assert notes[3]["tfr.default"].data == 'a"b'
    assert (
        "tfr.func @tf__concat_v2_(!tfr.tensor_list<N,T>, !tfr.tensor<Tidx>) -> (!tfr.tensor<T>) "
        "attributes {N, T, Tidx}"
    ) in text


def test_names_in_snake_case():
    names = ["Conv2D", "LRN", "AddV2", "LSTMBlockCell", "a b"]
    expected = ["@tf__conv2_d", "@tf__lrn", "@tf__add_v2", "@tf__lstm_block_cell", '@"tf__a b"']
    assert [*map(symbol, names)] == expected


def test_tensorflows_raw_ops_give_the_same_text(tmp_path):
    body = """
        import tensorflow as tf
        @Composite("Up", ["x: float"], outputs=["y: double"])
        def up(x):
            return {0}.Cast(x={0}.Sum(input=x, axis=[0]), DstT={1}.float64)
    """
    ours = write_ops(tmp_path, body.format("raw_ops", "raw_ops"), "ours.py")
    theirs = write_ops(tmp_path, body.format("tf.raw_ops", "tf"), "theirs.py")
    assert succeeds("composites", ours, "--mlir") == succeeds("composites", theirs, "--mlir")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("while n:  # here\n    n -= 1", "a while loop"),
        ("if x:  # here\n    pass", "a tensor as a condition"),
        ("if n and n > 2:  # here\n    pass", "`and` or `or`"),
        ("f = lambda: x  # here", "a lambda"),
        ("x = raw_ops.Fill(dims=x.shape[1:], value=1.0)  # here", "a slice"),
        ("for item in [x, x]:  # here\n    pass", "a loop over `[x, x]`"),
        ("for i in range(0, 9, n):  # here\n    pass", "a step"),
        ("for i in range(n):\n    return x  # here", "a return from inside a loop"),
        ("for i in range(n):\n    break  # here", "`break`"),
        ("x = raw_ops.Neg(\n    x=x + x,  # here\n)", "a Python operator on tensors"),
        ("x = abs(x)  # here", "a call of abs"),
        ("assert n  # here", "`assert`"),
        ("xs = [x]\nxs.append(x)  # here", ".append of a list"),
        ("if n:\n    y = x\nx = y  # here", "only one branch sets it"),
        ("y = 1\nif n:\n    y = x\nx = y  # here", "it may be a tensor or 1"),
        ("for i in range(n):\n    y = x\nx = y  # here", "if the loop does not run"),
        ("x = raw_ops.Neg(y=x)  # here", "Neg has no argument 'y'"),
        ("x = raw_ops.Nope(x=x)  # here", "no op or Composite called 'Nope'"),
        ("x = raw_ops.MirrorPad(input=x, paddings=[[1, 1]], mode='X')  # here", "'REFLECT'"),
        ("x = raw_ops.Split(axis=0, value=x)  # here", "needs its attribute 'num_split'"),
        ("x = raw_ops.Split(axis=0.5, value=x, num_split=2)  # here", "0.5 is no tensor of int32"),
        ("return x, x  # here", "1 outputs, but this returns 2"),
    ],
)
def test_python_outside_the_subset_is_refused_at_its_line(tmp_path, body, cause):
    lines = "".join(f"    {line}\n" for line in [*body.split("\n"), "return x"])
    head = "@Composite('Op', ['x: float'], ['n: int'], outputs=['y: float'])\ndef op(x, n):\n"
    file = write_ops(tmp_path, head + lines)
    message = refusal("composites", file, "--mlir")
    assert marked_place(file) in message
    assert cause in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@Composite('Mine')  # here\ndef f(x): return x", "TFR needs its specs"),
        ("Composite('Neg')(lambda x: x)  # here", "without a `def`"),
        ("@Composite('Neg')  # here\ndef f(*x): return x[0]", "* or **"),
        ("@Composite('Neg')  # here\ndef f(x): return raw_ops.Neg(x=x)", "itself: Neg -> Neg"),
        (
            "@Composite('NEG', ['x: float'], outputs=['y: float'])  # here\n"
            "def f(x): return raw_ops.Neg(x=x)",
            "would both be @tf__neg",
        ),
    ],
)
def test_a_function_that_has_no_tfr_form(tmp_path, text, cause):
    file = write_ops(tmp_path, text)
    message = refusal("composites", file, "--mlir")
    assert marked_place(file) in message
    assert cause in message
