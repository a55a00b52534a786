import numpy as np

from tests.support import assert_close, build_model, evaluate, op_counts
from tucano import ops
from tucano.ir import Graph, scratch_graph
from tucano.ir.clone import clone
from tucano.ir.printer import format_model
from tucano.ir.semantics import KERNEL_SEMANTICS
from tucano.ir.verify import verify

X = np.float32([1, 2])


def _stateful(b, x):
    weight = b.constant(np.float32([3, 4]), name="weight")

    def initialize():
        b.add_all(ops.AssignVariable(b.add(ops.VarHandle("v")), weight))
        return []

    initializer = b.trace(initialize, []).graph
    b.add_all(ops.CallOnce(initializer))
    b.add_all(ops.CallOnce(initializer))
    state = b.add(ops.ReadVariable(b.add(ops.VarHandle("v")), weight.type))
    return b.cond(b.sum(x) > 0, lambda: [state * weight], lambda: [x + weight])


def _parts(model):
    graphs, all_ops = model.graphs(), list(model.ops())
    return {*graphs, *all_ops, *(v for op in all_ops for v in (*op.operands, *op.outputs))}


def test_a_clone_is_the_same_model():
    model = build_model(_stateful, X)
    model.semantics, model.metadata["key"] = KERNEL_SEMANTICS, b"value"
    twin = clone(model)
    verify(twin)
    assert format_model(twin) == format_model(model)
    assert (twin.semantics, twin.metadata) == (KERNEL_SEMANTICS, {"key": b"value"})
    assert twin.main.output_names == model.main.output_names
    assert_close(evaluate(twin, [X]), [np.float32([9, 16])])


def test_a_clone_shares_nothing_that_can_change():
    model = build_model(_stateful, X)
    twin = clone(model)
    assert _parts(model).isdisjoint(_parts(twin))
    twin.metadata["key"] = b""
    twin.notes.append(None)
    twin.signatures[0].input_keys.append("more")
    assert not model.metadata
    assert not model.notes
    verify(model)


def test_what_was_shared_is_shared_within_the_clone():
    twin = clone(build_model(_stateful, X))
    first, second = (op for op in twin.main if isinstance(op, ops.CallOnce))
    assert first.init_subgraph is second.init_subgraph
    assert len({v for op in twin.ops() for v in op.operands if v.name == "weight"}) == 1


def test_dropping_a_scratch_copy_leaves_the_original_whole():
    model = build_model(_stateful, X)
    before = format_model(model)
    with scratch_graph() as graph, ops.Builder(graph) as b:
        b.inline(model.main, [graph.add_input(model.main.inputs[0].type)])
    verify(model)
    assert format_model(model) == before


def test_a_rehearsal_leaves_no_notes_and_no_uses():
    b = ops.Builder(Graph())
    weight = b.constant(X)

    def function(x):
        b.note("warning", "only a trial")
        return [b.maximum(x, weight)]

    assert [op.name for op in b.rehearse(function, [weight.type])] == ["MAXIMUM"]
    assert not b.notes
    assert not weight.uses


def test_the_branches_of_an_erased_op_no_longer_count_as_users():
    model = build_model(_stateful, X)
    model.main.set_outputs(model.main.inputs)
    model.main.remove_dead_ops()
    assert "IF" not in op_counts(model)
    verify(model)
