"""Writes the page of `--report` and `--html`, and runs the trial conversion that it asks for."""

from __future__ import annotations

from pathlib import Path

from tucano import pipeline
from tucano.backends.report.html import write_report
from tucano.backends.report.subject import Subject
from tucano.errors import TucanoError
from tucano.files import staged
from tucano.ir import Model, Note
from tucano.ir.clone import clone
from tucano.targets.gpu_runtime import GpuRuntime
from tucano.targets.litert import LiteRT


def write_page(model: Model, subject: Subject, destination: Path) -> None:
    """Whole or not at all."""
    with pipeline.in_stage("report"), staged(destination) as path:
        write_report(model, subject, path, _try_on_gpu)


def _try_on_gpu(model: Model, target: LiteRT) -> Model | None:
    copy = clone(model)
    gpu = GpuRuntime(custom_ops=target.custom_ops, flex_ops=target.flex_ops)
    try:
        refused = pipeline.try_stages(copy, pipeline.Settings(gpu))
    except TucanoError:
        return None
    except Exception as error:  # a fault of ours costs the advice, and not the result
        cause = f"the report's trial of --target-runtime gpu met an internal error: {error!r}"
        model.notes.append(Note("notice", cause, ""))
        return None
    return None if refused else copy
