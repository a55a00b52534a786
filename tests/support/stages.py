"""The pipeline, and parts of it, on a model that a test has built."""

from tucano import pipeline
from tucano.ir.semantics import KERNEL_SEMANTICS
from tucano.passes.legalize import finalize, legalize
from tucano.targets.litert import LiteRT


def prepare_tflite(model, target=None, **settings):
    """Run all the stages that come before a .tflite is written."""
    settings = pipeline.Settings(target or LiteRT(), **settings)
    pipeline.run_stages(pipeline.TO_TFLITE, model, settings)


def legalize_fully(model, target=None):
    """Legalize and finalize. Returns whether either changed anything."""
    target = target or LiteRT()
    return legalize(model, target) | finalize(model, target)


def as_stored(model):
    """The model, with the semantics that it would have if it were read from a .tflite."""
    model.semantics = KERNEL_SEMANTICS
    return model
