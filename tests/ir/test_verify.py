from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import build_model
from tucano import ops
from tucano.ir import DType, Graph, Quantization, constant
from tucano.ir.verify import InvalidIRError, verify
from tucano.rewrite import apply_rules, rule


def _parts():
    def build(b, x):
        y = b.exp(x) * b.constant(np.float32([1, 2]))
        return b.cond(b.sum(y) > 0, lambda: [-y], lambda: [b.abs(y)])

    model = build_model(build, np.zeros(2, np.float32))
    exp, mul, _, _, branch = graph = model.main
    return SimpleNamespace(model=model, graph=graph, exp=exp, mul=mul, branch=branch)


def _retype(value, **changes):
    value.type = value.type._replace(**changes)


def _use_in_a_dropped_graph(p):
    graph = Graph()
    ops.Builder(graph).maximum(graph.add_input(p.mul.y.type), p.mul.y)


def _use_other_sizes(p):
    p.mul.set_input(1, constant(np.float32([1, 2, 3])))


def _define_an_input_twice(p):
    p.graph.inputs.append(p.exp.x)
    p.model.signatures[0].input_keys.append("again")


FAULTS = {
    "MUL.* not in the use list": lambda p: p.exp.output.uses.clear(),
    "MUL.* a value that it does not use": lambda p: p.exp.x.uses.update({(p.mul, 0): None}),
    "EXP.* links back to": lambda p: setattr(p.mul, "previous", p.graph.end),
    "MUL.* belongs to None": lambda p: setattr(p.mul, "graph", None),
    "MUL.* before it is defined": lambda p: p.graph.move_to_start(p.mul),
    "EXP.* of another graph": lambda p: p.exp.set_input(0, p.branch.then_subgraph.inputs[0]),
    "EXP.* belongs elsewhere": lambda p: setattr(p.exp.output, "producer", p.mul),
    "main.* again": _define_an_input_twice,
    "EXP.* has 2 operands": lambda p: p.exp.inputs.append(None),
    "MUL.* 'y' of Mul must be a Value": lambda p: p.mul.set_input(1, None),
    "IF.* no attribute 'else_subgraph'": lambda p: delattr(p.branch, "else_subgraph"),
    r"EXP.* its result is int32\[2\]": lambda p: _retype(p.exp.output, dtype=DType.INT32),
    r"EXP.* its result is float32\[3\]": lambda p: _retype(p.exp.output, shape=(3,)),
    r"EXP.* its result is float32\[\]": lambda p: _retype(p.exp.output, shape=()),
    "MUL.* does not fit its operands": _use_other_sizes,
    "MUL.* whose data is": lambda p: _retype(p.mul.y, shape=(1, 2)),
    "MUL.* a constant of a graph": lambda p: setattr(p.mul.y, "graph", p.graph),
    "MAXIMUM.* in no graph of the model": _use_in_a_dropped_graph,
    "IF.* passes .* for": lambda p: p.branch.then_subgraph.add_input(p.mul.y.type),
    "IF.* passes .*int32": lambda p: p.branch.else_subgraph.set_outputs([constant([1, 2])]),
    "IF.* shares": lambda p: setattr(p.branch, "else_subgraph", p.branch.then_subgraph),
    "IF.* calls the entry": lambda p: setattr(p.branch, "else_subgraph", p.graph),
    "IF.* not among the callers": lambda p: setattr(p.branch, "else_subgraph", Graph()),
    "IF.* lacks a subgraph": lambda p: setattr(p.branch, "else_subgraph", None),
    "IF.* must be one bool": lambda p: p.branch.set_input(0, p.exp.x),
    "no tuple": lambda p: _retype(p.exp.output, shape=[2]),
    "partial values of another shape": lambda p: setattr(p.exp.x, "partial", np.zeros(3, object)),
    "one scale for each": lambda p: _retype(p.exp.x, quantization=Quantization([1, 2, 3])),
    "signature.* has the keys": lambda p: p.model.signatures[0].input_keys.clear(),
    "main.* lacks a name": lambda p: p.graph.output_names.clear(),
}


@pytest.mark.parametrize("message", FAULTS)
def test_each_fault_is_caught(message):
    parts = _parts()
    verify(parts.model)
    FAULTS[message](parts)
    with pytest.raises(InvalidIRError, match=message):
        verify(parts.model)


@pytest.mark.parametrize("condition", [[], [1.0], [True, True]])
def test_a_loop_has_one_bool_for_a_condition(condition):
    model = build_model(
        lambda b, x: b.while_loop(lambda y: y < 3, lambda y: [y + 1], [x]), np.float32(0)
    )
    (loop,) = model.main
    loop.cond_subgraph.set_outputs(list(map(constant, condition)))
    with pytest.raises(InvalidIRError, match=r"WHILE.* must be one bool"):
        verify(model)


def test_it_leaves_no_symbols_behind():
    model = build_model(lambda b, x, sizes: b.reshape(x, sizes), np.zeros(4), np.int32([2, 2]))
    sizes = model.main.inputs[1]
    sizes.partial = None
    verify(model)
    assert sizes.partial is None


@rule
def _spoil(b, op: "ops.Exp"):
    return b.add(ops.Log(b.concat([op.x, op.x])), op.x.type)


def test_it_runs_after_rules_only_if_asked(monkeypatch):
    monkeypatch.setenv("TUCANO_VERIFY_IR", "1")
    with pytest.raises(InvalidIRError, match="LOG"):
        apply_rules(build_model(lambda b, x: b.exp(x), np.zeros(2)), [_spoil])
    monkeypatch.delenv("TUCANO_VERIFY_IR")
    assert apply_rules(build_model(lambda b, x: b.exp(x), np.zeros(2)), [_spoil])
