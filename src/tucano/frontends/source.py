"""What a front end is, and what it returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tucano.frontends.options import ImportOptions
from tucano.ir import DType, Model
from tucano.ops import StateTensor
from tucano.targets.target import Target

if TYPE_CHECKING:
    from tucano.runtime.runners import Runner


class FrontEnd(Protocol):
    """Reads one family of formats. A package with these two functions is a front end."""

    def claims(self, path: Path, head: bytes) -> bool:
        """Whether the file is its own. `head` is the file's start, and empty for a folder.

        It may be asked about any model, so it imports nothing heavy.
        """

    def read(self, path: Path, options: ImportOptions) -> Source:
        """Read a file that it has claimed, and cut it as the options say."""


class Source:
    """A model as it was read. A front end's subclass overrides what differs for its format."""

    # What `ModelInfo.format` calls it.
    format: str
    # The target that runs the file as it stands. None for a model that awaits conversion.
    written_for: Target | None = None
    # Whether the file fails to name its inputs and outputs, so that they are a guess.
    has_guessed_interface = False
    # Whether the file is all of the model, so that a result of its format may replace it.
    is_self_contained = True
    # Whether it has a use for `ImportOptions.weights`.
    takes_weights = False

    def __init__(
        self, path: Path, options: ImportOptions, model: Model, operators: Mapping[str, int]
    ) -> None:
        """`operators` counts what the file itself holds: nodes, layers or operators."""
        self.path = path
        # The model's folder if it has one, even where the user named a file in it.
        self.root = path
        # Where the model itself lies, if the user named an archive.
        self.unpacked = path
        self.options = options
        self.model = model
        self.operators = operators

    def parts(self) -> Iterable[Path]:
        """The other files that the model is made of, which no output may replace."""
        return self.model.weight_files

    def bytes_beside(self) -> int:
        """The size of the files that hold its weights, if its own path does not include them."""
        return 0

    def metadata(self) -> dict[str, Any]:
        """What the file tells apps about itself."""
        return {}

    def stored_model(self) -> Model | None:
        """The model just as the file has it. None unless the file can be passed on as a .tflite."""
        return None

    def hidden_dtypes(self) -> set[DType]:
        """The types that its own runtime computes in, although they were read as float32."""
        return set()

    def open_runner(self) -> Runner:
        """What runs it for `run` and `verify`: its own runtime if possible, else the evaluator."""
        from tucano.runtime.runners import Runner

        return Runner(self.path, self.model)


def operator_counts(model: Model) -> dict[str, int]:
    """How often each op occurs, the commonest first. In a file, a state tensor is no operator."""
    counts = Counter(op.name for op in model.ops() if not isinstance(op, StateTensor))
    return dict(counts.most_common())
