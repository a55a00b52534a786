import numpy as np
import pytest
import tensorflow as tf

from tucano.errors import InvalidModelError
from tucano.formats.tensorflow.attributes import Attributes, FunctionName, set_attributes
from tucano.formats.tensorflow.schema.graph_pb2 import NodeDef, TensorProto
from tucano.formats.tensorflow.tensors import tensor_from_proto, tensor_to_proto
from tucano.ir import ArrayTensor, DType, SplatTensor

DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 bfloat16 float16 float32 float64 "
    "complex64 complex128"
)


def ours(proto):
    return tensor_from_proto(TensorProto.FromString(proto.SerializeToString()))


def parsed_by_tensorflow(proto):
    return tf.io.parse_tensor(proto.SerializeToString(), tf.as_dtype(proto.dtype)).numpy()


@pytest.mark.parametrize("name", DTYPES.split())
def test_tensors_go_both_ways(name):
    dtype = DType[name.upper()]
    whole = (np.arange(-3, 3) * (1 + 2j if dtype.is_complex else 1)).astype(dtype.numpy)
    for values, shape in (whole, (2, 3)), (whole[:2], (5,)), (whole[0], (2, 2)), (whole[0], ()):
        proto = tf.make_tensor_proto(values.tolist(), name, shape)
        expected = parsed_by_tensorflow(proto)
        tensor = ours(proto)
        assert tensor.dtype is dtype
        np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)
        np.testing.assert_array_equal(parsed_by_tensorflow(tensor_to_proto(tensor)), expected)


def test_strings_in_both_encodings():
    strings = np.array([[b"a\0", b""], [b"\xff" * 200, b"bc"]], object)
    for proto in (
        tf.make_tensor_proto(strings),
        TensorProto.FromString(tf.io.serialize_tensor(strings).numpy()),
        tensor_to_proto(ArrayTensor(strings)),
    ):
        assert ours(proto).numpy().tolist() == strings.tolist()


def test_an_empty_list_means_zeros_and_takes_no_memory():
    proto = TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": [{"size": 2**28}]})
    assert isinstance(ours(proto), SplatTensor) and ours(proto).element == 0


@pytest.mark.parametrize(
    ("sizes", "content", "message"),
    [
        ([2**21, 2**21], b"", "16,384 GiB"),
        ([2**40], b"", "beyond the limits"),
        ([-1], b"", "cannot have the shape"),
        ([2], b"1234", "4 bytes of data"),
    ],
)
def test_impossible_constants(sizes, content, message):
    shape = {"dim": [{"size": size} for size in sizes]}
    with pytest.raises(InvalidModelError, match=message):
        ours(TensorProto(dtype="DT_FLOAT", tensor_shape=shape, tensor_content=content))


def test_attributes_go_both_ways():
    attributes = {
        "text": "é\udcff",
        "number": -3,
        "real": 0.5,
        "flag": False,
        "type": DType.FLOAT16,
        "shape": (2, -1),
        "scalar": (),
        "unranked": None,
        "empty": [],
        "shapes": [(1,), None],
        "names": ["a", "b"],
        "function": FunctionName("f", {"T": DType.INT32}),
    }
    node = NodeDef()
    set_attributes(node.attr, attributes)
    assert dict(Attributes(node)) == attributes
    assert node.attr["text"].s == b"\xc3\xa9\xff"


def test_the_op_decides_an_attributes_kind():
    node = NodeDef()
    set_attributes(node.attr, {"alpha": 1}, "LeakyRelu")
    set_attributes(node.attr, {"strides": (1, 2)}, "Conv2D")
    assert node.attr["alpha"].f == 1 and node.attr["strides"].list.i == [1, 2]
