"""Windows on Theano, which turns a kernel round, and pads by the window's size alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tucano.errors import UnsupportedError
from tucano.frontends.keras.arguments import KernelForm, Steps, per_axis
from tucano.frontends.keras.calls import Call
from tucano.ir import Value
from tucano.lib.pooling import max_pool
from tucano.lib.sizes import static_size
from tucano.lib.windows import Sliding
from tucano.ops import Builder

_ON_TENSORFLOW = "Load it with Keras 2 on TensorFlow, and save it again."


def theano_window(
    c: Call, kernel: Value, strides: Steps, padding: str, dilation: Steps, *, form: KernelForm
) -> tuple[Value, Sliding]:
    """What computes the same in TensorFlow."""
    rank = kernel.rank - 2
    sizes = [static_size(kernel, axis, "a kernel's size") for axis in range(rank)]
    dilations = per_axis(dilation, rank)
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilations, strict=True)]
    if padding not in ("valid", "same", "full"):
        raise UnsupportedError(f"there is no padding {padding!r:.40}")
    # There the result has another size than Keras states, or depends on the release of Theano.
    is_odd_case = (
        form == "transposed" or "Separable" in c.layer.kind or (rank, c.version[0]) == (3, 1)
    )
    if padding == "same" and is_odd_case and not all(size % 2 for size in sizes):
        cause = "Theano pads an even kernel of this layer in a way that the file does not tell"
        raise UnsupportedError(cause, _ON_TENSORFLOW)
    pads = [
        (span // 2, (span - 1) // 2) if padding == "same" else (span - 1, span - 1)
        for span in spans
    ]
    if form != "depthwise":  # for which Keras undoes it
        for axis in range(rank):
            kernel = c.b.reverse(kernel, axis)
    given = () if padding == "valid" else pads
    return kernel, Sliding(per_axis(strides, rank), dilations=dilations, pads=given)


def theano_pool(
    b: Builder, build: Callable[..., Value], x: Value, sliding: Sliding, window: Sequence[int]
) -> Value:
    """With "same" padding, which lies almost all ahead of the image, and is in no mean."""
    after = [int(size > 2 and size % 2 == 1) for size in window]
    pads = [(size - 1 - last, last) for size, last in zip(window, after, strict=True)]
    padded = Sliding(sliding.strides, pads=pads)
    if build is max_pool:
        return max_pool(b, x, padded, window=window)
    ones = b.fill([1, *b.dims(x)[1:-1], 1], 1, x.dtype)
    return build(b, x, padded, window=window) / build(b, ones, padded, window=window)
