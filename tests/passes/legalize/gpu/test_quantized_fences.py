import tucano
from tests.support import assert_close, build_model, random_array, run_tflite, to_tflite


def test_the_parts_of_a_quantized_split_can_be_combined():
    def extents(b, boxes):
        low, high = b.split(b.tanh(boxes), 2, 1)
        return high - low

    samples = random_array((4, 13, 4))
    source = to_tflite(build_model(extents, samples[0]))
    result = tucano.convert(source, quantize="int8", calibration=samples, min_snr=None)
    assert result.result.operators["SUB"] == 2  # one keeps the GPU from merging them
    assert_close(run_tflite(result.data, [samples[0]]), run_tflite(source, [samples[0]]), 0.03)
