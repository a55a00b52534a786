"""How far a mask goes in a model that TensorFlow.js has saved.

There a recurrent layer that no mask reaches takes the last one that any layer was given. `path`
leads from the model to the layer that is being called.
"""

from __future__ import annotations

from collections.abc import Sequence

from tucano.errors import UnsupportedError
from tucano.frontends.keras.architecture import Layer, leaves
from tucano.frontends.keras.calls import Masked
from tucano.frontends.keras.registry import words
from tucano.ir import Value

_RECURRENT = words("RNN SimpleRNN GRU LSTM ConvLSTM2D Bidirectional")
_GIVE_MASKS = _RECURRENT + words(
    """Activation AlphaDropout BatchNormalization Concatenate Dense Dropout Embedding
    GaussianDropout GaussianNoise LayerNormalization Masking PReLU ReLU SpatialDropout1D
    TimeDistributed"""
)


def require_own_mask(path: Sequence[Layer], inputs: object) -> None:
    """Refuse a recurrent layer whose mask would depend on the order of evaluation."""
    if path[-1].kind not in _RECURRENT or path[-2].kind == "Bidirectional" or _mask_of(inputs):
        return
    if any(x.kind == "Masking" or x.config.get("mask_zero") for x in path[0].walk()):
        cause = "no mask reaches this layer, so TensorFlow.js may give it that of another tensor"
        raise UnsupportedError(cause, "Train the model without maskZero and Masking layers.")


def handed_on(path: Sequence[Layer], inputs: object, results: list[Masked]) -> list[Masked]:
    """Fewer layers give a mask than in Keras, but in a plain chain the last one stays in force."""
    model, first, mask = path[0], results[0], _mask_of(inputs)
    is_chain = model.is_sequential and not any(x.is_model for x in model.children)
    steps = first.value.shape[1:-1]
    if is_chain and len(results) == 1 and mask and steps and steps == mask.shape[1:]:
        return [Masked(first.value, first.mask or mask, first.dtype)]
    if path[-1].kind in _GIVE_MASKS:
        return results
    return [Masked(y.value, None, y.dtype) for y in results]


def _mask_of(inputs: object) -> Value | None:
    first = next(leaves(inputs), None)
    return first.mask if isinstance(first, Masked) else None
