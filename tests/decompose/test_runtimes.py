"""What Micro and TensorFlow 2.3 get for the ops that they lack, run by those runtimes."""

import pytest

from tests.support import assert_close, build_model, lite_ops, to_tflite
from tests.support.decomposed_samples import FOREIGN_OPS, SEQUENCE, lstm_cell
from tests.support.lite import interpreter, invoke
from tests.support.runtimes import for_target, run_in_micro, run_in_tensorflow_2_3
from tests.support.stages import as_stored
from tucano import ops
from tucano.errors import UnsupportedError

# With the op that the refusal names. Neither can split a generator's uint64 state into words, and
# 2.3 has no variables to keep a layer's state in.
REFUSED = {
    "micro": {"random bits": "BITCAST"},
    "2.3": {"random bits": "RNG_BIT_GENERATOR", "diagonal lstm": "UNIDIRECTIONAL_SEQUENCE_LSTM"},
}


def _converted(name, runtime):
    """The bytes, the inputs, and what today's LiteRT gives for the original on its second call."""
    function, inputs = FOREIGN_OPS[name]
    model = as_stored(build_model(function, *inputs))
    lite = interpreter(to_tflite(model))
    invoke(lite, inputs)
    return for_target(model, runtime), list(inputs), invoke(lite, inputs)


@pytest.mark.parametrize("name", sorted(FOREIGN_OPS.keys() - REFUSED["micro"].keys()))
def test_micro(name):
    data, inputs, expected = _converted(name, "micro")
    assert_close(run_in_micro(data, inputs, len(expected)), expected)


@pytest.mark.thorough
def test_tensorflow_2_3():
    cases = {name: _converted(name, "2.3") for name in FOREIGN_OPS if name not in REFUSED["2.3"]}
    results = run_in_tensorflow_2_3([case[:2] for case in cases.values()])
    for (name, (_, _, expected)), result in zip(cases.items(), results, strict=True):
        assert not isinstance(result, str), f"{name}: {result}"
        assert_close(result, expected)


@pytest.mark.parametrize(
    ("runtime", "name"),
    [(runtime, name) for runtime in REFUSED for name in sorted(REFUSED[runtime])],
)
def test_what_no_decomposition_reaches_is_refused(runtime, name):
    with pytest.raises(UnsupportedError, match=REFUSED[runtime][name]):
        _converted(name, runtime)


def test_an_lstm_whose_kernel_misplaces_its_results_is_not_given_other_results():
    def function(b, x):
        first, second = lstm_cell(b), lstm_cell(b, seed=20)
        cells = [*first.flat()[:17], *second.flat()[:17], first.h, first.c, second.h, second.c]
        options = {"time_major": False, "merge_outputs": True}
        return b.add(ops.BidirectionalSequenceLstm(x, cells + [None] * 9, **options))

    with pytest.raises(UnsupportedError, match="BIDIRECTIONAL_SEQUENCE_LSTM"):
        for_target(as_stored(build_model(function, SEQUENCE)), "micro")
    data = for_target(build_model(function, SEQUENCE), "micro")
    assert "WHILE" in lite_ops(data)
