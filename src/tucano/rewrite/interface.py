"""Changes to what a model takes: inputs that remember an output, and inputs that come encoded."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from tucano import ops
from tucano.errors import UsageError, suggestion
from tucano.ir import DType, Model, Quantization, Signature, SplatTensor, Value
from tucano.ops import Builder
from tucano.rewrite.open_inputs import input_flags, open_inputs


def _position(keys: Sequence[str], name: str, side: str) -> int:
    for candidate in (name, name.removesuffix(":0"), f"{name}:0"):
        if candidate in keys:
            return keys.index(candidate)
    raise UsageError(f"there is no {side} {name!r}", suggestion(name, keys))


def feed_back(model: Model, feedback: Mapping[str, str], visible: Sequence[str] = ()) -> None:
    """Make each input a variable that starts at zero and then holds an output of the last call.

    Those outputs are dropped, unless they are among the `visible` ones.
    """
    if len(model.signatures) > 1:
        raise UsageError("feedback needs one signature", "Choose it with --signature.")
    key, graph, input_keys, output_keys = model.signatures[0]
    loops = {
        _position(input_keys, x, "input"): _position(output_keys, y, "output")
        for x, y in feedback.items()
    }
    zeros = {}
    for i, j in loops.items():
        state, result = graph.inputs[i].type, graph.outputs[j].type
        if state.static_shape is None or result.refined(state) != state:
            cause = f"{output_keys[j]!r} is {result}, and cannot feed {input_keys[i]!r} of {state}"
            if flags := input_flags(open_inputs(model)):
                raise UsageError(cause, f"State needs a fixed shape. Give {flags}")
            raise UsageError(cause, "Feed back an output of the input's own type and shape.")
        element = SplatTensor(
            state.dtype,
            state.static_shape,
            state.quantization.zero_point[0] if state.quantization else 0,
        )
        zeros[input_keys[i]] = Builder.constant(element, quantization=state.quantization)

    def initialize() -> list[Value]:
        for name, zero in zeros.items():
            b.add_all(ops.AssignVariable(b.add(ops.VarHandle(name, "feedback")), zero))
        return []

    with Builder(graph, model.notes) as b:
        b.move_before(graph.end.next)
        b.add_all(ops.CallOnce(b.trace(initialize, [], "feedback").graph))
        handles = {i: b.add(ops.VarHandle(input_keys[i], "feedback")) for i in loops}
        for i, handle in handles.items():
            graph.inputs[i].replace_uses(b.add(ops.ReadVariable(handle, graph.inputs[i].type)))
        b.move_before(None)
        for i, j in loops.items():
            b.add_all(ops.AssignVariable(handles[i], graph.outputs[j]))

    hidden = set(loops.values()) - {_position(output_keys, name, "output") for name in visible}
    inputs = [i for i in range(len(input_keys)) if i not in loops]
    outputs = [j for j in range(len(output_keys)) if j not in hidden] or range(len(output_keys))
    graph.inputs = [graph.inputs[i] for i in inputs]
    graph.set_outputs([graph.outputs[j] for j in outputs], [graph.output_names[j] for j in outputs])
    model.signatures = [
        Signature(key, graph, [input_keys[i] for i in inputs], [output_keys[j] for j in outputs])
    ]


def input_encodings(
    model: Model, stats: Mapping[str, tuple[float, float]], dtype: DType
) -> dict[Value, Quantization]:
    """For each input named: real = (q - mean) / std, with the mean rounded."""
    encodings: dict[Value, Quantization] = {}
    keys = [key for signature in model.signatures for key in signature.input_keys]
    values = [value for signature in model.signatures for value in signature.graph.inputs]
    for name, (mean, std) in stats.items():
        key = keys[_position(keys, name, "input")]
        if not (std > 0 and dtype.limits[0] <= mean <= dtype.limits[1]):
            cause = f"the mean {mean} and the deviation {std} of {name!r} do not fit {dtype}"
            raise UsageError(cause, "The mean is the integer that stands for zero.")
        encoding = Quantization(1 / std, math.floor(mean + 0.5))
        encodings |= {
            v: encoding for k, v in zip(keys, values, strict=True) if k == key and v.dtype.is_float
        }
    return encodings


def encode_inputs(model: Model, stats: Mapping[str, tuple[float, float]], dtype: DType) -> None:
    """Let a float model take integers."""
    for value, encoding in input_encodings(model, stats, dtype).items():
        graph, real = value.graph, value.type
        assert graph is not None
        uses, decode = list(value.uses), ops.Dequantize(value)
        graph.insert(decode, [real], graph.end.next)
        for user, position in uses:
            user.set_input(position, decode.output)
        value.type = real.with_dtype(dtype, encoding)
