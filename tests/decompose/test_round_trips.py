"""What the export takes apart comes back as one op."""

import pytest

import tucano
from tests.support import assert_close, build_model, lite_ops, run_tflite, to_tflite
from tests.support.decomposed_samples import X
from tucano import ops

ACTIVATIONS = {
    "gelu": ops.Gelu,
    "approximate gelu": lambda x: ops.Gelu(x, approximate=True),
    "hard swish": ops.HardSwish,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("destination", ["model.pb", "saved_model"])
def test_an_activation(name, destination, tmp_path):
    source = to_tflite(build_model(lambda b, x: b.add(ACTIVATIONS[name](x)), X))
    tucano.convert(source, tmp_path / destination)
    data = tucano.convert(tmp_path / destination).data
    assert lite_ops(data) == lite_ops(source)
    assert_close(run_tflite(data, [X]), run_tflite(source, [X]))
