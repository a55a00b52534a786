"""Inputs whose rank the source leaves open."""

from __future__ import annotations

from tucano import ops
from tucano.errors import shell_word
from tucano.ir import Model, Note, Symbol

_KEEP_RANK = (
    ops.Convolution, ops.Pool, ops.Resize, ops.BlockShuffle, ops.Transpose, ops.Padder, ops.Slice,
    ops.Tile, ops.Concatenation,
)  # fmt: skip


def settle_input_ranks(model: Model) -> None:
    """A .tflite stores an input of unknown rank as a scalar, unless a user shows its rank."""
    for signature in model.signatures:
        for x, key in zip(signature.graph.inputs, signature.input_keys, strict=True):
            if x.type.shape is not None:
                continue
            users = (user for user in x.users if isinstance(user, _KEEP_RANK) and user.data is x)
            ranks = (len(user.output.type.shape or ()) for user in users)
            if rank := next(filter(None, ranks), None):
                x.type = x.type.with_shape(Symbol() for _ in range(rank))
                continue
            message = (
                f"the input {key!r} has an unknown rank, so it is stored as a scalar that must be "
                f"resized before each run; --input {shell_word(f'{key}=SHAPE')} avoids that"
            )
            if (note := Note("warning", message)) not in model.notes:
                model.notes.append(note)
