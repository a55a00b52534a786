import numpy as np
import pytest

import tucano
from tests.support.arrays import assert_close, random_array
from tests.support.command import succeeds
from tests.support.lite import run_tflite, to_tflite
from tests.support.models import build_model
from tests.support.rules import conv, weights
from tucano.ops import Padding

IMAGE = random_array((1, 3, 6, 5))


def channels_first_conv(b, x, units=4):
    y = conv(b, b.move_axis(x, 1, -1), units=units, padding=Padding.SAME)
    return b.move_axis(y, -1, 1)


def network(b, x):
    features = b.relu(channels_first_conv(b, x * weights(x.shape[1], 1, 1)))
    return b.sigmoid(channels_first_conv(b, features, 2)), b.max(features, [2, 3])


def source(function=network, *inputs, open_axes=()):
    return to_tflite(build_model(function, *(inputs or [IMAGE]), open_axes=open_axes))


def shapes(conversion):
    (signature,) = conversion.result.signatures
    return [tensor.shape for tensor in (*signature.inputs, *signature.outputs)]


def last(array):
    return np.moveaxis(array, 1, -1).copy()


@pytest.mark.parametrize("channels", [1, 3, 7])
def test_every_image_moves_and_no_transposition_is_left(channels):
    image = random_array((1, channels, 6, 5))
    model = source(network, image)
    conversion = tucano.convert(model, channels_last=True)
    assert "TRANSPOSE" not in conversion.result.operators
    assert "the channels are now last in 'in0', 'out0'" in conversion.notices
    mask, scores = run_tflite(model, [image])
    assert_close(run_tflite(conversion.data, [last(image)]), [last(mask), scores])


def test_only_the_named_tensors_move():
    assert shapes(tucano.convert(source(), channels_last="in0"))[:2] == [[1, 6, 5, 3], [1, 2, 6, 5]]
    signal = source(lambda b, x: b.tanh(x), random_array((1, 2, 9)))
    assert shapes(tucano.convert(signal, channels_last=["out0"])) == [[1, 2, 9], [1, 9, 2]]


@pytest.mark.parametrize(
    ("function", "shape"),
    [(conv, (1, 3, 6, 5)), (lambda b, x: b.matmul(x, x, adj_y=True), (1, 3, 6, 8))],
    ids=["channels last already", "attention"],
)
def test_what_only_has_the_shape_of_such_an_image_stays(function, shape):
    conversion = tucano.convert(source(function, random_array(shape)), channels_last=True)
    assert shapes(conversion)[0] == list(shape)
    assert "no input or output is an image" in conversion.warnings[0]


@pytest.mark.parametrize("given", [[2, 3, 8, 3], [2, 3, 8, 7], [2, 8, 7, 3]])
def test_a_shape_may_be_in_either_layout(given):
    model = source(open_axes=[0, 2, 3])
    conversion = tucano.convert(model, channels_last=True, inputs={"in0": given})
    assert shapes(conversion)[0] == [2, 8, 3 if given[1] == given[3] else 7, 3]


def test_fed_back_state_keeps_its_layout():
    def recurrent(b, x, state):
        state = b.tanh(channels_first_conv(b, x, 5) + state)
        return b.max(state, [2, 3]), state

    model = source(recurrent, random_array((1, 3, 5, 5)), random_array((1, 5, 5, 5)))
    conversion = tucano.convert(model, channels_last=True, feedback={"in1": "out1"})
    assert "the channels are now last in 'in0'" in conversion.notices
    with pytest.raises(tucano.UsageError, match="`feedback` keeps"):
        tucano.convert(model, channels_last="in1", feedback={"in1": "out1"})


def test_samples_and_metadata_describe_the_result():
    samples = random_array((8, 6, 5, 3))
    flags = {"channels_last": True, "quantize": "int8", "input_mean": [1, 2, 3], "input_std": [2]}
    conversion = tucano.convert(source(), calibration=samples, **flags)
    assert tucano.inspect(conversion.data).metadata["inputs"][0]["content"] == "image"
    with pytest.raises(tucano.UsageError, match="Transpose the array"):
        tucano.convert(source(), calibration=IMAGE, **flags)


@pytest.mark.thorough
def test_the_source_is_the_reference_in_its_own_layout(tmp_path):
    model, result = tmp_path / "first.tflite", tmp_path / "last.tflite"
    model.write_bytes(source())
    assert succeeds("convert", model, "-o", result, "--channels-last", "--verify")
    mask = tucano.run(model, [last(IMAGE)], channels_last=True)["out0"]
    assert_close([mask], [last(run_tflite(source(), [IMAGE])[0])])


@pytest.mark.parametrize(("name", "cause"), [("image", "no input or"), ("out1", "no axis behind")])
def test_wrong_names(name, cause):
    with pytest.raises(tucano.UsageError, match=cause):
        tucano.convert(source(), channels_last=name)
