"""Passes on, byte for byte, a .tflite that a device's own tools have finished."""

from __future__ import annotations

from pathlib import Path

from tucano import pipeline
from tucano.api.settings import Settings
from tucano.backends.tflite import TFLiteBackend
from tucano.errors import UnsupportedError
from tucano.frontends.source import Source
from tucano.ir import Model, Note
from tucano.targets.litert import LiteRT


def copy_finished(source: Source, result: Path, settings: Settings) -> Model | None:
    """Copy the source to `result`, and return the model as it is stored.

    Returns None if it has to be written anew, and refuses a model which that would break.
    """
    model, backend, target = source.model, settings.outputs.backend, settings.targeting.litert
    if not isinstance(backend, TFLiteBackend):
        if backend.is_runnable or settings.changes_model:
            _require_unbound(model)
        return None
    is_unchanged = not (settings.changes_model or _is_changed_by_reading(source))
    objection = None
    if is_unchanged and _wants_copy(model, backend, target) and (stored := source.stored_model()):
        objection = _first_objection(stored, target)
        if objection is None:
            backend.copy(source.unpacked, result, stored)
            reason = model.bound_by or "it is prepared for Micro"
            stored.notes = [Note("notice", f"the model is copied byte for byte: {reason}")]
            pipeline.run_stages([], stored, pipeline.Settings(target), settings.outputs.dump)
            return stored
    _require_unbound(model, objection)
    plans = settings.targeting.optimize or settings.footprint.max_arena is not None
    _give_up_preparation(model, is_planned_anew=plans and target.plans_arena)
    return None


def _is_changed_by_reading(source: Source) -> bool:
    options = source.options
    cuts = options.inputs or options.outputs or options.constants or options.signatures
    edits = options.composites or options.keep or options.channels_last
    return bool(cuts or edits or source.model.weight_files)


def _wants_copy(model: Model, backend: TFLiteBackend, target: LiteRT) -> bool:
    """A memory plan and compression serve only a static arena. An old release gets no copy."""
    if target.npu is not None:  # its compiler would keep the plan, and number the tensors anew
        return bool(model.bound_by)
    if target.has_static_arena:
        return True
    return target.is_current and (backend.is_for_firmware or bool(model.bound_by))


def _first_objection(stored: Model, target: LiteRT) -> str | None:
    if target.is_current:  # the user has named no target that the file could be held to
        return None
    objections = filter(None, map(target.objection, stored.ops()))
    return next((f"on {target.name}, {why}" for why in objections), None)


def _require_unbound(model: Model, objection: str | None = None) -> None:
    if model.bound_by:
        cause = f"{model.bound_by}, so it can only be copied to a .tflite or a C array as it is"
        remedy = "Convert the model that it was made from, and then run that tool again."
        raise UnsupportedError(f"{cause}; {objection}" if objection else cause, remedy)


def _give_up_preparation(model: Model, *, is_planned_anew: bool) -> None:
    if model.has_memory_plan and not is_planned_anew:
        model.notes.append(Note("warning", "the offline memory plan is dropped"))
    model.has_memory_plan = False
    if model.is_compressed:
        model.notes.append(Note("warning", "the weights are decompressed; compress them again"))
        model.is_compressed = False
