"""Passes on, byte for byte, a .tflite that a device's own tools have finished."""

from __future__ import annotations

import shutil
from pathlib import Path

from tucano.api.sources import Source
from tucano.errors import UnsupportedError
from tucano.frontends.tflite.reader import read_tflite
from tucano.ir import Model, Note
from tucano.targets.litert import LiteRT


def model_to_copy(source: Source, format: str, target: LiteRT, changed: bool) -> Model | None:
    """The model as it is stored, if its bytes are to be the result. Else it has to be rewritten.

    `changed` tells whether a change was asked for beyond the options of reading.
    """
    model, options = source.model, source.options
    if format == "dot" and not changed:
        return None
    cuts = options.inputs or options.outputs or options.constants or options.signatures
    changed = changed or bool(cuts or options.composites or options.keep or model.weight_files)
    for_micro = target.has_static_arena or (target.is_current and format == "c_array")
    may_copy = format in ("tflite", "c_array") and (target.is_current or for_micro) and not changed
    problem = None
    if may_copy and (for_micro or model.bound_by):
        stored = read_tflite(source.path)
        if (problem := _first_problem(stored, target)) is None:
            reason = model.bound_by or "it is prepared for Micro"
            stored.notes = [Note("notice", f"the model is copied byte for byte: {reason}")]
            return stored
    if model.bound_by:
        cause = f"{model.bound_by}, so it can only be copied to a .tflite or a C array as it is"
        remedy = "Convert the model that it was made from, and then run that tool again."
        raise UnsupportedError(f"{cause}; {problem}" if problem else cause, remedy)
    if format in ("tflite", "c_array") and model.has_memory_plan:
        model.notes.append(Note("warning", "the offline memory plan is dropped; plan it again"))
    if format in ("tflite", "c_array") and model.is_compressed:
        model.notes.append(Note("warning", "the weights are decompressed; compress them again"))
        model.is_compressed = False
    return None


def _first_problem(model: Model, target: LiteRT) -> str | None:
    return next((f"on Micro, {why}" for op in model.ops() if (why := target.objection(op))), None)


def write_copy(source: Path, path: Path, format: str) -> None:
    if format == "c_array":
        from tucano.backends.c_array import write_c_array

        write_c_array(source, path)
    else:
        shutil.copyfile(source, path)
