import pytest

import tucano

# In the order in which they are reported, each with a part of its message.
MISTAKES = [
    ({"to": "other"}, "there is no format"),
    ({"target_runtime": "other"}, "is not a runtime"),
    ({"keep": {"op": "other"}}, "cannot be kept as"),
    ({"input_stats": {"x": (0, 1)}, "io_type": "int16"}, "takes encoded inputs only"),
    ({"tolerance": 0.1}, "serve only a verification"),
    ({"to": "graphdef", "description": "text"}, "apply only to"),
    ({"integer_only": True}, "without a scheme"),
    ({}, "cannot be read"),
]


@pytest.mark.parametrize("first", range(len(MISTAKES)))
def test_the_first_mistake_is_reported_before_the_model_is_read(tmp_path, first):
    arguments = {}
    for mistake, _ in reversed(MISTAKES[first:]):
        arguments |= mistake
    with pytest.raises(tucano.UsageError, match=MISTAKES[first][1]):
        tucano.convert(tmp_path / "absent", **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"feedback": {"x": "y"}, "to": "dot"}, "with feedback"),
        ({"to": "dot", "quantize": "other"}, "a drawing cannot be verified"),
        ({"quantize": "other"}, "there is no scheme"),
    ],
)
def test_the_groups_must_fit_each_other(tmp_path, arguments, message):
    with pytest.raises(tucano.UsageError, match=message):
        tucano.convert(tmp_path / "absent", verify=True, **arguments)
