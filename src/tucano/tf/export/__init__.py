"""Rewrites a model until each of its ops is one TensorFlow node that runs on the CPU."""

from __future__ import annotations

from tucano.ir import Model
from tucano.rewrite import apply_rules
from tucano.tf.export import affine, detection, elementwise, foreign, indexing, spatial
from tucano.tf.export.control import inline_composites
from tucano.tf.export.fake_quant import FAKE_QUANT_RULES
from tucano.tf.export.real_values import use_real_values
from tucano.tf.export.resources import Resources, take_resources
from tucano.tf.export.state import expose_state

_FAMILIES = affine, elementwise, spatial, indexing, detection, foreign


def prepare(model: Model, *, fake_quant: bool, allow_custom_ops: bool) -> Resources:
    """Change the model in place. Returns its variables and tables, which no op fills any more."""
    if not allow_custom_ops:
        foreign.refuse_custom_ops(model)
    notes = len(model.notes)
    inline_composites(model)
    expose_state(model, use_real_values(model, fake_quant))
    resources = take_resources(model)
    apply_rules(model, [rule for family in _FAMILIES for rule in family.RULES])
    # Last, since the rules above move weights under their FakeQuant.
    apply_rules(model, FAKE_QUANT_RULES)
    del model.notes[notes:]  # translating an op is no rewrite that a report should list
    return resources
