"""A cure runs only where its check fires."""

from tests.support.models import build_model
from tucano import ops
from tucano.ir import DType, TensorType
from tucano.ir.semantics import FRAMEWORK_SEMANTICS, KERNEL_SEMANTICS
from tucano.ops import Builder
from tucano.passes.legalize.cures import bind_cures, cures
from tucano.rewrite import apply_rules
from tucano.targets.target import Target, deviates, miscomputes


class Engine(Target):
    @miscomputes
    def vector(self, op: "ops.Unary"):
        return "it is a vector" if op.x.rank == 1 else None

    @deviates
    def scalar(self, op: "ops.Neg"):
        return "it is a scalar" if op.x.rank == 0 else None


ENGINES = [Engine()]


@cures(Engine.vector, Engine.scalar)
def multiply(b: Builder, op: "ops.Neg"):
    return op.x * -1


def _is_cured(shape, engines=ENGINES, semantics=FRAMEWORK_SEMANTICS, kind=ops.Neg):
    model = build_model(lambda b, x: b.add(kind(x)), TensorType(DType.FLOAT32, shape))
    return apply_rules(model, bind_cures([multiply], engines, semantics))


def test_either_check_has_to_fire():
    assert _is_cured((3,))
    assert _is_cured(())
    assert not _is_cured((2, 3))


def test_the_rule_sees_only_its_own_classes():
    assert not _is_cured((3,), kind=ops.Abs)


def test_an_engine_has_to_have_the_check():
    assert not _is_cured((3,), engines=[Target()])


def test_the_kernels_semantics_keep_a_deviation_but_no_fault():
    assert not _is_cured((), semantics=KERNEL_SEMANTICS)
    assert _is_cured((3,), semantics=KERNEL_SEMANTICS)
