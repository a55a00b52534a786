from tests.support import build_model, random_array
from tests.support.op_samples import draw
from tests.support.op_samples.registry import SAMPLES, usual_dtype
from tucano.backends.report import memory
from tucano.backends.report.nodes import Nodes
from tucano.targets.speeds import PHONE

X = random_array((4, 256))


def memory_facts(model):
    return memory.memory_facts(model, Nodes(model, PHONE, is_as_stored=False))


def test_without_a_plan_nothing_shares_memory():
    facts = memory_facts(build_model(lambda b, x: b.tanh(-x) * x, X))
    assert facts["arena"] is None
    assert [step[1] // X.nbytes for step in facts["steps"]] == [2, 3, 3]


def test_open_sizes_have_no_plot():
    assert memory_facts(build_model(lambda b, x: -x, X, open_axes=[0])) is None


def test_any_op_can_be_plotted():
    for kind in SAMPLES:
        for computed in False, True:
            facts = memory_facts(draw(kind, usual_dtype(kind), computed=computed).model)
            peak = facts and max(step[1] for step in facts["steps"])
            assert facts is None or peak >= sum(row[2] for row in facts["peak"])


def test_strings_and_computed_indices_can_be_plotted():
    inputs = random_array((4, 4)).astype("S").astype(object), random_array((), "i4", 0, 0, 3)
    assert len(memory_facts(build_model(lambda b, x, i: x[i], *inputs))["steps"]) >= 1
