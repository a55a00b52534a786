"""The order of the legalizing steps."""

from __future__ import annotations

from importlib import import_module

from tucano.errors import UnsupportedError
from tucano.ir import DType, Graph, Model, Op
from tucano.ops import Bitcast, Builder, FakeQuant
from tucano.passes.legalize import dtypes, fake_quant, faults, special
from tucano.passes.legalize.aliases import protect_shared_memory
from tucano.passes.legalize.blocks import reshape_blocks
from tucano.passes.legalize.exact_kernels import use_exact_kernels
from tucano.passes.legalize.finishing import finish, settle_input_ranks
from tucano.passes.legalize.gpu import avoid_gpu_faults
from tucano.passes.legalize.guards import defer_shape_checks
from tucano.passes.legalize.indices import index_rule
from tucano.passes.legalize.infinities import keep_infinities
from tucano.passes.legalize.outputs import deliver_outputs
from tucano.passes.legalize.rank_limits import rank_rule
from tucano.passes.legalize.spare_rows import add_spare_rows
from tucano.passes.legalize.target import Target
from tucano.passes.legalize.variables import store_growing_variables_as_bits
from tucano.passes.legalize.verdict import Unsupported, find_unsupported, refusal
from tucano.rewrite import Rule, Skip, apply_rules
from tucano.rewrite.rule import Outcome


def legalize(
    model: Model,
    target: Target,
    *,
    final: bool = True,
    from_tflite: bool = False,
    guarded: bool = False,
    settled: bool = False,
) -> bool:
    """Rewrite what the target cannot run, and refuse what is left. Returns whether it changed.

    Unless `final`, FakeQuant ops stay for the quantizer, and nothing is done that the optimizer
    would undo. A model `from_tflite` has the kernels' semantics already: what runs in it stays.
    If it was `guarded` by deferred shape checks, which the optimizer removes, it gets them again.
    It is `settled` if it is as a run that was not final has found and left it.
    """
    run = _Legalization(model, target, from_tflite)
    changed = run.try_last_steps() if settled else False
    if changed or not settled:
        changed |= run.rewrite(final)
        if found := run.unsupported():
            raise refusal(found)
    if final and target.runtime != "micro":
        changed |= avoid_gpu_faults(model, target, from_tflite=from_tflite)
    if final and (guarded or not from_tflite):
        changed |= defer_shape_checks(model)
    if final and not from_tflite and (not run.targets or run.targets.has_op(target, Bitcast)):
        changed |= store_growing_variables_as_bits(model)
    if final:
        changed |= finish(model, fills=not from_tflite and target.runtime != "micro")
    if final and target.runtime != "micro":
        changed |= deliver_outputs(model)
        for graph in model.graphs():
            changed |= protect_shared_memory(graph)
    if final and run.targets:
        run.targets.check(model, target)
    return changed


def unsupported(model: Model, target: Target) -> list[Unsupported]:
    """What `legalize` would refuse. The model stays as it is."""
    copy = Model([s._replace(graph=_copied(s.graph)) for s in model.signatures])
    run = _Legalization(copy, target, from_tflite=False)
    run.rewrite(final=True)
    found = run.unsupported()
    for signature in copy.signatures:
        signature.graph.clear()
    return found


def _copied(graph: Graph) -> Graph:
    """Op for op, and with the same types."""
    copy = Graph(graph.name)
    values = {x: copy.add_input(x.type, x.name) for x in graph.inputs}
    for op in graph:
        attributes = op.attributes | {n: _copied(getattr(op, n)) for n in op.graph_names}
        twin = op.create([x and values.get(x, x) for x in op.inputs], attributes)
        twin.origins = op.origins
        copy.insert(twin, [y.type for y in op.outputs])
        values.update(zip(op.outputs, twin.outputs, strict=True))
    copy.set_outputs([values.get(x, x) for x in graph.outputs])
    return copy


class _Legalization:
    def __init__(self, model: Model, target: Target, from_tflite: bool) -> None:
        self._model, self._target, self._from_tflite = model, target, from_tflite
        self._refused: dict[Op, str] = {}
        self._spared = self._widened = False
        self._values_kept = from_tflite
        self.targets = import_module("tucano.passes.legalize.fallbacks") if target.runtime else None

    def try_last_steps(self) -> bool:
        """Whether what only a final run does finds anything to change, or to refuse."""
        self._spared = True
        changed = not self._from_tflite and add_spare_rows(self._model)
        changed |= self._keep_values()
        return self._apply(self._last_rules()) or changed or bool(self._refused)

    def rewrite(self, final: bool) -> bool:
        changed = bool(self.targets and self.targets.prepare(self._model, self._target))
        if not self._from_tflite:
            settle_input_ranks(self._model)
            changed |= final and not self._spared and add_spare_rows(self._model)
        changed |= self._change_number_types()
        # The rules may build ops that lack a type which the op they replace had.
        while self._apply(self._rules(final)):
            changed = True
            if not self._change_number_types():
                break
        if final and self._keep_values():
            self._apply(self._rules(final))
            changed = True
        return changed

    def _keep_values(self) -> bool:
        """Once: give steps the exact values, and tests the infinities, that TensorFlow has."""
        if self._values_kept:
            return False
        self._values_kept = True
        has_xnnpack = self._target.runtime != "micro"
        changed = use_exact_kernels(self._model, has_xnnpack=has_xnnpack)
        return keep_infinities(self._model) or changed

    def unsupported(self) -> list[Unsupported]:
        return find_unsupported(self._model, self._target, self._refused, self._from_tflite)

    def _change_number_types(self) -> bool:
        """Each step may leave types that a later one removes."""
        model, portable = self._model, self._target.runtime is not None
        present = dtypes.dtypes_in(model)
        if changed := any(dtype.kind == "q" for dtype in present):
            dtypes.use_storage_types(model)
        if DType.FLOAT64 in present and not self._from_tflite and not self._widened:
            from tucano.passes.legalize.doubles import keep_float64

            self._widened = True
            has_bitcast = not self.targets or self.targets.has_op(self._target, Bitcast)
            changed |= keep_float64(model, has_bitcast=has_bitcast)
        if has_complex := any(dtype.is_complex for dtype in present):
            from tucano.passes.legalize.complex_numbers import complex_rules

            for rules in complex_rules(portable):
                changed |= self._apply(rules)
        if DType.UINT64 in present:
            changed |= self._apply([dtypes.replace_cast])
        if has_complex or any(d.is_float and d is not DType.FLOAT32 for d in present):
            from tucano.passes.legalize.floats import compute_in_float32

            changed |= compute_in_float32(model, keep_half=self._from_tflite, portable=portable)
        return changed

    def _rules(self, final: bool) -> list[Rule]:
        from_tensorflow = not self._from_tflite
        rules = [index_rule(self._target)] if from_tensorflow or self.targets else []
        if self.targets:
            rules += self.targets.rules_for(self._target)
        if from_tensorflow:
            rules += faults.LIKE_TENSORFLOW
        rules += [*faults.ALWAYS, *special.RULES, reshape_blocks]
        rules += [dtypes.replace_cast, dtypes.replace_lacking_type]
        rules.append(rank_rule(self._target, self._from_tflite))
        return rules + self._last_rules() if final else rules

    def _last_rules(self) -> list[Rule]:
        rules = []
        if not self._from_tflite:
            rules += [fake_quant.fold_fake_quant, faults.propagate_nan]
            if self._target.runtime != "micro":
                rules.append(faults.keep_infinity_at_zero)
        lacks = self.targets and not self.targets.has_op(self._target, FakeQuant)
        return [*rules, fake_quant.spell_out_fake_quant if lacks else fake_quant.spell_out_ranges]

    def _apply(self, rules: list[Rule]) -> bool:
        return apply_rules(self._model, [self._collecting(rule) for rule in rules])

    def _collecting(self, rule: Rule) -> Rule:
        """The rule, with its refusals kept for the one error at the end."""

        def function(b: Builder, op: Op) -> Outcome:
            try:
                return rule.function(b, op)
            except UnsupportedError as error:
                self._refused[op] = error.cause
                return Skip(error.cause)

        function.__name__ = rule.function.__name__
        return rule._replace(function=function)
