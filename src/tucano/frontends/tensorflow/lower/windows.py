"""The attributes of an op that slides a window, which name the batch and the channels too."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.lib.windows import Sliding
from tucano.ops import Padding


def sliding_of(
    rank: int,
    strides: Sequence[int],
    padding: str,
    dilations: Sequence[int] = (),
    explicit_paddings: Sequence[int] = (),
) -> Sliding:
    """Over `rank` spatial axes, with the channels last."""
    if len(strides) != rank + 2:
        raise InvalidModelError(f"expected {rank + 2} strides, got {len(strides)}")
    dilations = dilations or [1] * len(strides)
    amounts = explicit_paddings if padding == "EXPLICIT" else [0, 0] * len(strides)
    if len(dilations) != len(strides) or len(amounts) != 2 * len(strides):
        raise InvalidModelError("the strides, dilations and paddings differ in length")
    pads = list(zip(amounts[::2], amounts[1::2], strict=True))
    kind = Padding.SAME if padding == "SAME" else Padding.VALID
    sliding = Sliding(strides[1:-1], kind, dilations[1:-1], pads[1:-1])
    if {strides[0], strides[-1], dilations[0], dilations[-1]} != {1}:
        raise UnsupportedError("a window strides over the batch or the channels")
    if any(pads[0] + pads[-1]):
        raise InvalidModelError("the batch or the channels are padded")
    return sliding


def window_of(rank: int, ksize: Sequence[int]) -> Sequence[int]:
    """The window's sizes on `rank` spatial axes, with the channels last."""
    if len(ksize) != rank + 2:
        raise InvalidModelError(f"a window of {ksize} is not of rank {rank + 2}")
    if ksize[0] != 1 or ksize[-1] != 1:
        raise UnsupportedError("a window spans the batch or the channels")
    return ksize[1:-1]
