"""What the user may say about how a TensorFlow or Keras model is read."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from tucano.composite import Composite
    from tucano.ir import Op


class ImportOptions(NamedTuple):
    # In order. None keeps the model's shape; -1 leaves a dimension open.
    inputs: Mapping[str, Sequence[int] | None] = {}
    outputs: Sequence[str] = ()
    # Text from the command line, or arrays.
    constants: Mapping[str, Any] = {}
    signatures: Sequence[str] = ()
    tags: Sequence[str] | None = None
    composites: Sequence[Composite] = ()
    keep: Mapping[str, Literal["custom", "composite"]] = {}
    # If given, the reader adds the name of each region that `keep` could take.
    found_regions: set[str] | None = None
    # Whether the model will be written as TensorFlow ops again.
    for_tensorflow: bool = False
    flex: bool = False
    # Whether the ranges of training will become the parameters of integer tensors.
    for_quantization: bool = False
    # Whether a forward and a backward hinted layer may become one op. Micro and the oldest
    # releases have none such, and they quantize badly or not at all.
    bidirectional: bool = True
    # Why the target runtime could not run a fused layer, in which case its region stays inline.
    target_problem: Callable[[Op], str | None] | None = None
