"""How an application registers a model's operators with TFLite Micro."""

from __future__ import annotations

import json

from tucano import ops
from tucano.ir import Model
from tucano.targets.releases import builtin_name

# Where the resolver's method is not the operator's name in camel case.
_METHODS = {
    ops.BatchMatMul.builtin: "BatchMatMul",
    ops.Cumsum.builtin: "CumSum",
    "ethos-u": "EthosU",
    ops.PadV2.builtin: "PadV2",
    "TFLM_DECODE": "Decode",
    ops.DetectionPostProcess.custom: "DetectionPostprocess",
    ops.SequenceLstm.builtin: "UnidirectionalSequenceLSTM",
}


def resolver_lines(model: Model) -> list[str]:
    """C++ that declares a resolver with just the model's operators."""
    calls = set()
    for op in model.ops():
        if name := op.custom or builtin_name(op):
            calls.add(f"resolver.Add{_METHODS.get(name) or name.title().replace('_', '')}();")
        elif op.name in _METHODS:
            calls.add(f"resolver.Add{_METHODS[op.name]}();")
        elif not isinstance(op, ops.StateTensor):
            calls.add(f"resolver.AddCustom({json.dumps(op.name)}, /* your registration */);")
    return [f"tflite::MicroMutableOpResolver<{max(len(calls), 1)}> resolver;", *sorted(calls)]
