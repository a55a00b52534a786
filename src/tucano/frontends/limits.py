"""The limits that a graph with functions, an archive, and a user's shape are held to."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.errors import UnsupportedError, UsageError
from tucano.formats.wire import LARGEST_DIMENSION, LARGEST_RANK

DEEPEST_CALLS = 64
MOST_NODES = 5_000_000
MOST_MEMBERS = 100_000
# An archive may unpack to this many times its size, and a small one to this many bytes.
MOST_UNPACKED_RATIO = 100
ALWAYS_UNPACKED_BYTES = 256 << 20


def check_limits(depth: int, size: int) -> None:
    """For calls that are nested that deep, and that many nodes once they are inlined."""
    if depth > DEEPEST_CALLS:
        raise UnsupportedError(f"functions are nested more than {DEEPEST_CALLS} deep")
    if size > MOST_NODES:
        raise UnsupportedError(f"with its calls inlined, the graph has over {MOST_NODES:,} nodes")


def check_given_shape(name: str, shape: Sequence[int]) -> None:
    """For the shape of an `--input`."""
    if len(shape) > LARGEST_RANK or max(shape, default=0) > LARGEST_DIMENSION:
        raise UsageError(f"the shape given for {name!r} is too large")
