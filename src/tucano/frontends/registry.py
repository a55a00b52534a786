"""Finds the front end for a file, by its content."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from tucano.errors import UsageError
from tucano.frontends import json_models, keras, onnx, stablehlo, tensorflow, tflite
from tucano.frontends.options import ImportOptions
from tucano.frontends.other_files import refusal
from tucano.frontends.sniffing import head_of, is_packed_model
from tucano.frontends.source import FrontEnd, Source

# The first to claim a file reads it. TensorFlow's files have no mark, so it comes last.
FRONT_ENDS: list[FrontEnd] = [
    tflite,
    json_models,
    keras,
    stablehlo,
    onnx,
    tensorflow,
]


def read_model(path: Path, options: ImportOptions, *, unpacks: bool = True) -> Source:
    """If no front end claims the file or folder, the error says what it is instead."""
    head = head_of(path)
    if front_end := next((x for x in FRONT_ENDS if x.claims(path, head)), None):
        source = front_end.read(path, options)
    elif unpacks and is_packed_model(path, head):
        from tucano.frontends.packed import PackedSource

        source = PackedSource(path, options, partial(read_model, unpacks=False))
    else:
        raise refusal(path, head)
    if options.weights and not source.takes_weights:
        cause = "only a Keras or TensorFlow.js model takes its weights from another file"
        raise UsageError(cause, "Leave --weights out.")
    return source
