"""Bodies that call TensorFlow, and Composites that are called while a model is built."""

import inspect

import numpy as np
import pytest
import tensorflow as tf
from flatbuffers import flexbuffers

import tucano
from tests.composite import library
from tests.composite.library import IMAGE, WHOLE, A, B
from tests.composite.support import UNARY, expanded_values, expansion, graph_def, one_node
from tests.support.arrays import assert_close, random_array
from tests.support.files import unpacked
from tests.support.lite import lite_ops, run_tflite
from tools.generate_op_dtypes import table
from tucano import Composite, UsageError, raw_ops
from tucano.composite import stock
from tucano.composite.binding import leaves
from tucano.composite.calls import PYTHON_NAMES
from tucano.composite.specs import implied_names
from tucano.formats.tensorflow.op_defs import find_op_def, op_names
from tucano.formats.tensorflow.schema.saved_model_pb2 import SavedModel
from tucano.ir import DType


def test_the_table_of_dtypes_is_current():
    assert stock.TABLE.read_text("utf-8").splitlines() == table().splitlines()


def test_every_op_takes_the_keywords_of_tensorflows():
    for name in set(op_names()) & set(dir(tf.raw_ops)):
        op_def, renamed = find_op_def(name), PYTHON_NAMES.get(name, {})
        ours = {a.name for a in op_def.inputs} | (op_def.attributes.keys() - implied_names(op_def))
        theirs = inspect.signature(getattr(tf.raw_ops, name)).parameters
        assert {renamed.get(key, key) for key in ours} | {"name"} == set(theirs), name


@pytest.mark.parametrize(
    ("op", "keywords"),
    [
        ("Range", {"start": 0, "limit": 5, "delta": 2}),
        ("Pack", {"values": [0.5, 1]}),
        ("OneHot", {"indices": 1, "depth": 3, "on_value": True, "off_value": False}),
        ("Fill", {"dims": [2], "value": 2**40}),
        ("Mul", {"x": A.astype(np.float64), "y": 0.1}),
        ("Select", {"condition": A > 0, "x": A, "y": B}),
        ("Squeeze", {"input": A[None], "axis": (0,)}),
        ("SplitV", {"value": A, "size_splits": [1, -1], "axis": 1, "num_split": 2}),
        ("IdentityN", {"input": [A, 3]}),
        ("ArgMax", {"input": A, "dimension": 1, "output_type": np.int32}),
        ("EnsureShape", {"input": A, "shape": [None, 4]}),
    ],
)
def test_literals_are_read_as_tensorflow_reads_them(op, keywords):
    expected = [x.numpy() for x in leaves(getattr(tf.raw_ops, op)(**keywords))]
    actual = list(leaves(getattr(raw_ops, op)(**keywords)))
    assert [x.dtype for x in actual] == [x.dtype for x in expected]
    assert_close(actual, expected)


@pytest.mark.parametrize("call", library.CALLS, ids=library.CALL_IDS)
def test_a_call_runs_in_tensorflow(call):
    composite, arrays, attributes, expected = call
    tensors = [tf.constant(x) for x in arrays]
    results = composite(*([tensors] if composite.op_def.list_inputs else tensors), **attributes)
    assert_close([x.numpy() for x in leaves(results)], expected)


def test_gradients_pass_through_and_a_body_is_traced_once():
    traces = []

    @Composite("Cube", **UNARY)
    def cube(x):
        traces.append(x)
        return x * raw_ops.Square(x=x)

    x = tf.Variable(A)
    for _ in range(3):
        with tf.GradientTape() as tape:
            y = cube(x)
    assert_close([tape.gradient(y, x).numpy()], [3 * A * A])
    assert len(traces) == 1


def test_a_wrong_call_is_refused_at_the_callers_line():
    with pytest.raises(UsageError, match="must be one of '', 'TANH'") as caught:
        library.scaled_sum([tf.constant(A)], act="GELU")
    assert caught.value.file == f"{__file__}:{caught.tb.tb_lineno}"


class Network(tf.Module):
    def __init__(self):
        self.offset = tf.Variable(B)

    @tf.function(input_signature=[tf.TensorSpec(A.shape)])
    def __call__(self, x):
        y = library.scaled_sum([x, self.offset], 0.5, "TANH")
        return raw_ops.Signed(x=tf.exp(y), a=-1, b=5)


def test_a_call_is_one_op_to_keep_after_saving(tmp_path):
    tf.saved_model.save(network := Network(), tmp_path, signatures=network.__call__)
    expected = [np.exp(np.tanh((A + B) / 2)) - 3]
    result = tucano.convert(tmp_path)
    assert not result.warnings
    assert_close(run_tflite(result.data, [A]), expected)

    data = tucano.convert(tmp_path, keep={"ScaledSum": "composite", "Signed": "composite"}).data
    assert lite_ops(data)["STABLEHLO_COMPOSITE"] == 2
    assert_close(run_tflite(data, [A]), expected)

    data = tucano.convert(tmp_path, keep="ScaledSum").data
    options = flexbuffers.Loads(bytes(unpacked(data).subgraphs[0].operators[0].customOptions))
    assert options == {"N": 2, "T": 0, "act": "TANH", "gain": 0.5}
    data = tucano.convert(data, composites=library.scaled_sum, to="tflite").data
    assert_close(run_tflite(data, [A]), expected)


def test_a_call_without_specs_is_kept_with_its_attributes():
    composite = Composite("Shaped")(
        lambda x, shape, note=None: raw_ops.Reshape(tensor=x, shape=shape)
    )
    function = tf.function(lambda x: composite(x, (-1, 2)), autograph=False)
    graph = function.get_concrete_function(tf.TensorSpec(A.shape)).graph.as_graph_def()
    data = tucano.convert(graph.SerializeToString(), keep="Shaped").data
    (operator,) = unpacked(data).subgraphs[0].operators
    assert flexbuffers.Loads(bytes(operator.customOptions)) == {"shape": [-1, 2]}


def test_a_node_in_a_function_of_a_saved_model(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec(A.shape)], autograph=False)
    def function(x):
        values, indices = tf.raw_ops.TopKV2(input=x, k=2)
        return {"y": values + tf.cast(indices, tf.float32)}

    tf.saved_model.save(tf.Module(), tmp_path, signatures=function)
    saved = SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes())
    for inner in saved.meta_graphs[0].graph_def.library.function:
        for node in inner.node_def:
            if node.op == "TopKV2":
                node.op = "FirstK"
                node.ClearField("attr")
    (tmp_path / "saved_model.pb").write_bytes(saved.SerializeToString())

    @Composite("FirstK", ["x: float", "k: int32"], outputs=["values: float", "indices: int32"])
    def first(x, k):
        return x[:, :k], raw_ops.Range(start=0, limit=k, delta=1)

    data = tucano.convert(tmp_path, composites=first).data
    assert_close(run_tflite(data, [A]), [A[:, :2] + np.float32([0, 1])])


def test_the_target_may_be_a_graph_def():
    composite = Composite("Smooth", **UNARY)(lambda x: raw_ops.Erf(x=library.polynomial(x, 1)))
    data = tucano.convert(one_node("Smooth", A), composites=composite, to="graphdef").data
    graph = tf.compat.v1.GraphDef.FromString(data)
    assert "Erf" in {node.op for node in graph.node}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        actual = session.run("y:0", {"x0:0": A})
    assert_close([actual], [composite(tf.constant(A)).numpy()])


CAPTURED = tf.constant(random_array((300, 4)))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (lambda x: tf.raw_ops.Sum(input=x, axis=[0]), A.sum(0)),
        (lambda x: tf.raw_ops.Pack(values=[x, raw_ops.Neg(x=x)]), np.stack([A, -A])),
        (lambda x: raw_ops.Mul(x=x, y=tf.raw_ops.Fill(dims=[4], value=2.0)), A * 2),
        (lambda x: tf.nn.relu(library.polynomial(x, 1, 1)) + 1, np.maximum(2 * A + 2, 0) + 1),
        (lambda x: tf.cond(tf.size(x) > 1, lambda: -x, lambda: x), -A),
        (lambda x: x @ tf.transpose(CAPTURED), A @ CAPTURED.numpy().T),
        (lambda x: x / x.shape.num_elements(), A / 8),
        (tf.identity, A),
    ],
)
def test_a_body_may_call_tensorflow(body, expected):
    composite = Composite("Body", **UNARY)(lambda x: body(x))
    assert_close(expanded_values(composite, A), [expected])


def test_random_numbers_of_tensorflows_are_not_frozen():
    composite = Composite("Noisy", **UNARY)(lambda x: x + tf.random.uniform([4]))
    assert "RANDOM_UNIFORM" in {op.name for op in expansion(composite, A).ops()}
    noise = tf.function(lambda: raw_ops.RandomUniform(shape=[4], dtype=tf.float32), autograph=False)
    assert "RandomUniform" in {
        op.type for op in noise.get_concrete_function().graph.get_operations()
    }


def test_each_node_has_its_own_attributes_and_what_is_inside_can_be_kept():
    @Composite("Outer", ["x: T"], ["to: type", "by: float"], ["T: type"], ["y: to", "same: T"])
    def outer(x, to, by):
        y = tf.raw_ops.Cast(x=x, DstT=to)
        return raw_ops.ScaledSum(xs=[y], gain=by) if to == tf.float32 else y, x

    nodes = [
        ("a", "Outer", ["x"], {"to": DType.FLOAT32, "by": 2.0}),
        ("b", "Outer", ["a:1"], {"to": DType.FLOAT32, "by": 3.0}),
        ("c", "Outer", ["b"], {"to": DType.INT32, "by": 3.0}),
    ]
    model, keep = graph_def({"x": WHOLE}, *nodes), {"ScaledSum": "composite"}
    data = tucano.convert(model, outputs=["a", "c"], composites=outer, keep=keep).data
    assert lite_ops(data)["STABLEHLO_COMPOSITE"] == 2
    assert_close(run_tflite(data, [WHOLE]), [np.float32(WHOLE * 2), WHOLE * 3])


def test_faults_in_a_body_that_calls_tensorflow():
    mismatched = Composite("Bad", **UNARY)(lambda x: tf.raw_ops.MatMul(a=x, b=x))
    with pytest.raises(UsageError, match="ValueError: Dimensions must be equal") as caught:
        expansion(mismatched, A)
    assert caught.value.file == mismatched.place()

    endless = Composite("Neg")(lambda x: tf.raw_ops.Neg(x=x))
    with pytest.raises(UsageError, match="reaches itself: Neg -> Neg") as caught:
        expansion(endless, A, others=[endless])
    assert caught.value.file == endless.place()

    variable = tf.Variable(2.0)
    with pytest.raises(UsageError, match="uses a variable"):
        expansion(Composite("Stateful", **UNARY)(lambda x: x * variable), IMAGE)
