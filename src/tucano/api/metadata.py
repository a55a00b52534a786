"""The arguments of `convert` that become metadata."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

from tucano.api.outputs import PathLike
from tucano.errors import UsageError, in_words

_TEXT_FLAGS = "--vocabulary", "--token-delimiter", "--bert-inputs"


class MetadataSettings(NamedTuple):
    """What the result is to tell apps."""

    description: str | None
    labels: PathLike | None
    input_mean: Sequence[float] | None
    input_std: Sequence[float] | None
    sample_rate: int | None = None
    vocabulary: PathLike | None = None
    token_delimiter: str | None = None
    bert_inputs: Sequence[str] | None = None

    @property
    def is_given(self) -> bool:
        stated = self.input_mean, self.input_std, self.sample_rate, self.vocabulary
        return bool(self.description or self.labels) or any(x is not None for x in stated)

    @property
    def flags(self) -> list[str]:
        """Those that were given."""
        given = [name for name, value in self._asdict().items() if value is not None]
        return [f"--{name.replace('_', '-')}" for name in given]

    @property
    def text_flags(self) -> str:
        """Those of a tokenizer, which go together."""
        return in_words([flag for flag in self.flags if flag in _TEXT_FLAGS])

    def check(self) -> None:
        rate = self.sample_rate
        if rate is not None and not (isinstance(rate, Integral) and 0 < int(rate) < 2**31):
            raise UsageError(f"--sample-rate takes a whole number above zero, not {rate!r}")
        if self.vocabulary is None and (self.token_delimiter is not None or self.bert_inputs):
            raise UsageError("a tokenizer needs a vocabulary", "Add --vocabulary.")
        if self.vocabulary is not None and self.sample_rate is not None:
            cause = "a model takes either audio or text"
            raise UsageError(cause, f"Leave --sample-rate out, or leave {self.text_flags} out.")
