"""What a conversion does for the task libraries, before its stages and after them."""

from __future__ import annotations

import math

from tucano.api.metadata import MetadataSettings
from tucano.api.outputs import optional_path
from tucano.api.task_interfaces import needs_single_graph
from tucano.backends.tflite.metadata import attach_metadata
from tucano.backends.tflite.task_limits import task_refusals
from tucano.errors import UsageError
from tucano.ir import Model, Note, Value
from tucano.ops import DetectionPostProcess
from tucano.rewrite.detectors import find_detections, upper_bound

# No image is smaller. The bound of boxes that are divided by two unlike sides is a little above 1.
_PIXELS = 16


class App:
    """Make it before the stages, which leave less to tell a detector's outputs by."""

    def __init__(self, model: Model, metadata: MetadataSettings) -> None:
        self._model, self._metadata = model, metadata
        is_given = metadata.is_given
        self._detections = find_detections(model) if is_given else None
        if self._detections:
            model.notes += _on_units(model.main.outputs[self._detections.boxes])
        self.needs_single_graph = is_given and needs_single_graph(model, metadata)
        # What the source's own metadata met with already is no news.
        self._known = [] if is_given else task_refusals(model)

    def finish(self) -> None:
        """Attach the metadata, and warn of all for which a task library would refuse the model."""
        model, metadata = self._model, self._metadata
        self._require_exact_classes()
        if metadata.is_given:
            attach_metadata(
                model,
                description=metadata.description,
                labels=optional_path(metadata.labels),
                mean=metadata.input_mean,
                std=metadata.input_std,
                sample_rate=metadata.sample_rate,
                vocabulary=optional_path(metadata.vocabulary),
                token_delimiter=metadata.token_delimiter,
                bert_inputs=metadata.bert_inputs,
                detections=self._detections,
            )
        refusals = [reason for reason in task_refusals(model) if reason not in self._known]
        model.notes += [Note("warning", reason) for reason in refusals]

    def _require_exact_classes(self) -> None:
        graph = self._model.main
        if self._detections and any(y.type.quantization for y in graph.outputs):
            cause = "a detector's outputs have to stay floats, or apps would read wrong classes"
            io_type = f"{graph.inputs[0].dtype},float32"
            raise UsageError(cause, f"Quantize the float model with --io-type {io_type}.")


def _on_units(boxes: Value) -> list[Note]:
    """The libraries take boxes in pixels without an error, and put them all in one corner."""
    if isinstance(boxes.producer, DetectionPostProcess) or (most := upper_bound(boxes)) < _PIXELS:
        return []
    rule = "the task libraries read boxes from 0 to 1"
    remedy = "the model has to divide them by the image's size"
    if math.isinf(most):
        return [Note("notice", f"{rule}: if these are in pixels, {remedy}")]
    return [Note("warning", f"{rule}, and these reach {most:g}: {remedy}")]
