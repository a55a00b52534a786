"""Every decomposition, on every sample that it takes, whether or not a target would choose it."""

import pkgutil
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from tests.support import assert_close, build_model, evaluate, run_tflite, to_tflite
from tests.support.decomposed_samples import FOREIGN_OPS, LOOSE_FORMS
from tests.support.mediapipe_ops import IMAGE, STORED_FORMS, classified
from tests.support.samples import runnable_samples, sample_model
from tucano import decompose, ops
from tucano.decompose.table import INDEX, decompositions_of, entries_in
from tucano.rewrite import Rule, apply_rules

ENTRIES = [entry for module in INDEX for entry in entries_in(module)]
# Only the real kernels can run these.
UNEVALUATED = "random bits", "case"


def _model(sample):
    if isinstance(sample, tuple):
        return sample_model(*sample)
    if sample in STORED_FORMS:
        return classified(sample), [IMAGE]
    function, inputs = (FOREIGN_OPS | LOOSE_FORMS)[sample]
    return build_model(function, *inputs), inputs


@cache
def _samples_by_function():
    found = {}
    for sample in [*runnable_samples(), *FOREIGN_OPS, *LOOSE_FORMS, *STORED_FORMS]:
        for function in {
            e.function for op in _model(sample)[0].main for e in decompositions_of(op)
        }:
            found.setdefault(function, []).append(sample)
    return found


def _apply_once(entry, model):
    originals = set(model.main)

    def function(b, op):
        return entry.function(b, op) if op in originals else None

    return apply_rules(model, [Rule(function, entry.classes, entry.quantized)], folding=False)


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.function.__name__)
def test_a_decomposition_has_a_case_and_keeps_the_values(entry):
    checked = 0
    for sample in _samples_by_function().get(entry.function, []):
        model, inputs = _model(sample)
        if not _apply_once(entry, model):
            continue
        original, _ = _model(sample)
        if sample in UNEVALUATED:
            expected = run_tflite(to_tflite(original), inputs)
        else:
            expected = evaluate(original, inputs)
        try:
            assert_close(evaluate(model, inputs), [np.asarray(array) for array in expected])
        except AssertionError as error:
            error.add_note(str(sample))
            raise
        checked += 1
    assert checked


def test_the_index_names_each_module_and_just_its_classes():
    modules = {module.name for module in pkgutil.iter_modules(decompose.__path__)} - {"table"}
    found = {name: {kind for e in entries_in(name) for kind in e.classes} for name in modules}
    indexed = {name: set(classes) for name, classes in INDEX.items()}
    # Its classes load only for a model that has them.
    assert found == indexed | {"mediapipe": set(ops.MediaPipeOp.__subclasses__())}


def test_the_legalizer_loads_no_decomposition_until_an_op_needs_it():
    code = "import sys, tucano.passes.legalize.legalizer; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in modules if ".decompose." in name] == ["tucano.decompose.table"]
