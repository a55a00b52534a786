"""Brings a model into the form that quantization starts from."""

from __future__ import annotations

from collections.abc import Callable

from tucano import ops
from tucano.ir import DerivedTensor, DType, Model, Op, Value, constant
from tucano.ops import Builder
from tucano.passes.legalize import legalize
from tucano.passes.legalize.gpu.blockwise_tables import join_codes_and_scales
from tucano.passes.optimize.sharing import share_results
from tucano.passes.quantize import integer_forms, one_hot, thin_inputs
from tucano.passes.quantize.formulas import find_approximations
from tucano.passes.quantize.operands import float_operands, float_results
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.recurrent import unfuse_for_int16, unroll_for_npu
from tucano.passes.quantize.residual_means import centre_in_weights
from tucano.passes.quantize.tables import tie_equal_weights
from tucano.rewrite import Rule, apply_rules, rule
from tucano.rewrite.rule import Outcome
from tucano.targets.litert import LiteRT


def _as_float(stored: Value) -> Value:
    assert stored.constant is not None
    quantization = stored.type.quantization
    expand = quantization.dequantize if quantization else lambda array: array
    tensor = DerivedTensor(DType.FLOAT32, stored.constant.shape, expand, [stored.constant])
    return constant(tensor, name=stored.name)


@rule(quantized=True)
def expand_stored_weights(b: Builder, op: ops.Dequantize | ops.Densify) -> Value | None:
    stored = op.x.producer.x if isinstance(op.x.producer, ops.Densify) else op.x
    return _as_float(stored) if stored.constant and op.output.dtype is DType.FLOAT32 else None


@rule(quantized=True)
def expand_hybrid_weights(
    b: Builder, op: ops.Affine | ops.BatchMatMul | ops.Cell
) -> list[Value] | None:
    stored = {v for v in op.operands if v.constant and v.type.quantization}
    if op.data.dtype is not DType.FLOAT32 or not stored:
        return None
    inputs = [_as_float(v) if v and v in stored else v for v in op.inputs]
    return b.add_all(op.create(inputs, op.attributes))


@rule(quantized=True)
def expand_stored_table(b: Builder, op: ops.EmbeddingLookup) -> Value | None:
    if op.x.constant is None or op.output.dtype is not DType.FLOAT32:
        return None
    return b.add(ops.Gather(_as_float(op.x) if op.is_quantized else op.x, op.ids))


@rule(quantized=True)
def expand_gathered_table(b: Builder, op: ops.Dequantize) -> Value | None:
    lookup = op.x.producer
    if not isinstance(lookup, ops.Gather | ops.GatherNd) or lookup.x.constant is None:
        return None
    is_plain = op.x.has_one_use and lookup.x.type.quantization == op.x.type.quantization
    return b.add(lookup.replaced(x=_as_float(lookup.x))) if is_plain else None


@rule
def expand_encoded_weights(b: Builder, op: ops.FakeQuant) -> Value | None:
    return op.x if op.is_encoding and op.x.constant is not None else None


@rule
def expand_wider_encodings(b: Builder, op: ops.FakeQuant) -> Value | None:
    """Weights of four bits would lose by being rounded to four bits again."""
    return op.x if op.is_encoding and op.x.constant is not None and op.num_bits > 4 else None


_FLOAT_WEIGHTS: list[Rule] = [expand_stored_weights, expand_hybrid_weights, expand_stored_table]


def expand_weights(model: Model) -> None:
    """Make plain floats of the weights that a float op has as int8, float16 or sparse."""
    apply_rules(model, [join_codes_and_scales])
    apply_rules(model, [*_FLOAT_WEIGHTS, expand_gathered_table])


def prepare(model: Model, plan: Plan, target: LiteRT, *, has_samples: bool) -> None:
    """Weights become plain floats. For integers, ops with no such kernel become ones with it."""
    forms = [as_planned(form, plan) for form in integer_forms.EVERYWHERE]
    if plan.integer_types and not plan.integer_only:
        find_approximations(model)
    # An integer scheme keeps the scales that they have.
    is_int4 = plan.default.weights is DType.INT4
    expansion = expand_wider_encodings if is_int4 else expand_encoded_weights
    encoded = [] if plan.integer_types else [expansion]
    apply_rules(model, _FLOAT_WEIGHTS + encoded + forms)
    tie_equal_weights(model, among_layers=has_samples)
    if plan.integer_types and not target.is_current:
        legalize(model, target)  # the optimizer may have fused what the target takes only apart
    if plan.default.is_integer and has_samples:
        if plan.default.activations.bits == 8 and target.relies_on_xnnpack:
            apply_rules(model, [as_planned(form, plan) for form in thin_inputs.RULES])
        if not target.prefers_gpu:
            apply_rules(model, [as_planned(form, plan) for form in one_hot.RULES])
        for graph in model.graphs():
            centre_in_weights(graph, plan)
    # The other forms add tensors, for which training has left no ranges.
    if not (plan.shuns_floats(target) and (has_samples or plan.default_range)):
        return
    if target.npu and has_samples:
        unroll_for_npu(model, plan, target)
    unfuse_for_int16(model, plan, target)
    if apply_rules(model, forms + _forms_for(plan, target)):
        for graph in model.graphs():
            share_results(graph)
        legalize(model, target)


def _forms_for(plan: Plan, target: LiteRT) -> list[Rule]:
    def lacks_kernel(op: Op) -> bool:
        is_left = target.npu is not None and not target.npu.has(type(op))
        return is_left or not target.has_integer_kernel(op, plan[op].activations)

    def is_int16(op: Op) -> bool:
        return plan[op].activations is DType.INT16

    def suits_dense_layers(op: Op) -> bool:
        return target.npu is not None or is_int16(op)

    forms = [as_planned(form, plan) for form in integer_forms.WITHOUT_FLOATS]
    forms += [as_planned(form, plan, lacks_kernel) for form in integer_forms.WITHOUT_KERNEL]
    if plan.integer_only:
        forms += [as_planned(form, plan) for form in integer_forms.INTEGER_ONLY]
    if target.has_static_arena:
        dense_form = integer_forms.multiply_by_each_constant_matrix
        forms.append(as_planned(dense_form, plan, suits_dense_layers))
    if target.npu:
        from tucano.passes.legalize import npu

        forms += [as_planned(form, plan) for form in npu.rounding_rules(target)]
        forms += [as_planned(form, plan, lacks_kernel) for form in npu.exact_rules(target)]
        forms += [as_planned(form, plan, is_int16) for form in npu.rules_for_int16()]
    return forms


def as_planned(form: Rule, plan: Plan, applies: Callable[[Op], bool] = lambda op: True) -> Rule:
    """The rule spares an op that is to stay in float, and hands any other's precision on."""

    def rewrite(b: Builder, op: Op) -> Outcome:
        precision, before = plan[op], op.previous
        has_floats = float_operands(op) or float_results(op)
        if not (precision.is_integer and has_floats and applies(op)):
            return None
        outcome = form.function(b, op)
        if precision != plan.default:
            plan.give_to_ops_between(before, op, precision)
        return outcome

    return form.wrapped_in(rewrite)
