"""What the user may say about how a model is read, and what it is read for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tucano.targets.litert import LiteRT
from tucano.targets.target import Target

if TYPE_CHECKING:
    from tucano.composite import Composite
    from tucano.ir import Model, Value
    from tucano.ops import Builder

    ExpandComposite = Callable[
        [Builder, Composite, Sequence[Value], Mapping[str, Any], "ImportOptions"], list[Value]
    ]

# The values of `--quantize` that leave activations in float.
FLOAT_SCHEMES = None, "float16", "dynamic", "int4"


class ImportOptions(NamedTuple):
    """The reading flags of docs/reference.md, and what a front end has to know of the rest."""

    # In order. None keeps the model's shape; -1 leaves a dimension open.
    inputs: Mapping[str, Sequence[int] | None] = {}
    outputs: Sequence[str] = ()
    # Text from the command line, or arrays.
    constants: Mapping[str, Any] = {}
    signatures: Sequence[str] = ()
    tags: Sequence[str] | None = None
    # The file of a Keras or TensorFlow.js model's weights, if the user names one.
    weights: Path | None = None
    # LoRA's alpha over its rank, for the updates whose scale a Keras file does not record.
    lora_scale: float | None = None
    # Whether the functions that a Keras Lambda calls are TensorFlow 1's or 2's.
    lambda_tf: int | None = None
    composites: Sequence[Composite] = ()
    # The files that the user named for them.
    composite_files: Sequence[Path] = ()
    keep: Mapping[str, Literal["custom", "composite"]] = {}
    # The inputs and outputs of `--channels-last`, and those of `--feedback`, which it spares.
    # The API applies it to what a front end has read.
    channels_last: Sequence[str] = ()
    fed_back: Sequence[str] = ()
    # Gives a model the interface that apps need, and tells whether that is another. The API
    # applies it last.
    fit_interface: Callable[[Model], bool] | None = None
    # Adds the ops of a Composite. Their bodies are TensorFlow's ops, which few front ends know.
    expand_composite: ExpandComposite | None = None
    # If given, the reader adds the name of each region that `keep` could take.
    found_regions: set[str] | None = None
    # What the model is read for. A fused layer that it objects to stays inline.
    target: Target = LiteRT()
    # The scheme of `--quantize`.
    scheme: str | None = None

    @property
    def quantizes_weights(self) -> bool:
        """Whether the weights are going to be integers."""
        return self.scheme not in (None, "float16")

    @property
    def quantizes_activations(self) -> bool:
        """Whether the ranges of training will become the parameters of integer tensors."""
        return self.scheme not in FLOAT_SCHEMES
