"""What a page is about, beyond the model itself."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tucano.targets.target import Target

if TYPE_CHECKING:
    from tucano.passes.quantize import QuantizationReport


class File(NamedTuple):
    name: str
    format: str
    bytes: int


class Subject(NamedTuple):
    """The file that a command wrote or inspected, and how it came about."""

    file: File
    # What runs the model, if anything does.
    target: Target | None
    # What it was converted from. None for a model that is only inspected.
    source: File | None = None
    # The scheme that the conversion quantized with.
    scheme: str | None = None
    # The conversion's flags for quantization and footprint, without their values.
    flags: Collection[str] = ()
    quantization: QuantizationReport | None = None
    # The notices that are not among the model's notes.
    notices: Sequence[str] = ()
    # What an inspection found that would not convert.
    unsupported: Sequence[str] = ()

    @property
    def is_as_stored(self) -> bool:
        """Whether the model is just what its file holds, with no stage run on it."""
        return self.source is None and self.file.format == "tflite"
