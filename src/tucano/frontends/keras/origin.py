"""Tells Keras's own layers and activations from a user's that have the same names.

A module or a registered package settles it. An `.h5` names neither for most objects, which leaves
the release that wrote the file, the keys of the configuration, and the place in the model.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from tucano.frontends.keras.architecture import Layer, sources
from tucano.frontends.keras.registry import in_ranks, words

AUGMENTATIONS_OF_KERAS_2 = words(
    """RandomBrightness RandomContrast RandomFlip RandomHeight RandomRotation RandomTranslation
    RandomWidth RandomZoom"""
)
AUGMENTATIONS_OF_KERAS_3 = words(
    """AugMix CutMix MixUp RandAugment RandomColorDegeneration RandomColorJitter
    RandomElasticTransform RandomErasing RandomGaussianBlur RandomGrayscale RandomHue RandomInvert
    RandomPerspective RandomPosterization RandomSaturation RandomSharpness RandomShear"""
)
# No release before these has the layer.
_FIRST_RELEASES = {
    **dict.fromkeys(["Conv1DTranspose", "EinsumDense", "MultiHeadAttention"], (2, 4)),
    "UnitNormalization": (2, 9),
    "GroupNormalization": (2, 11),
    "Identity": (2, 12),
    "SpectralNormalization": (2, 12),
    "GroupedQueryAttention": (3, 0),
    "MelSpectrogram": (3, 0),
    "Pipeline": (3, 5),
    **dict.fromkeys(["STFTSpectrogram", "ReversibleEmbedding"], (3, 6)),
    **dict.fromkeys(AUGMENTATIONS_OF_KERAS_3, (3, 7)),
    "RMSNormalization": (3, 9),
    **dict.fromkeys(in_ranks("AdaptiveMaxPooling#D", "AdaptiveAveragePooling#D"), (3, 13)),
}
_DROPOUTS = ["Dropout", "AlphaDropout", "GaussianDropout", *in_ranks("SpatialDropout#D")]
_RECURRENT = words("SimpleRNN LSTM GRU SimpleRNNCell LSTMCell GRUCell")
_CONVOLUTIONS = in_ranks("Conv#D", "Conv#DTranspose", "DepthwiseConv#D", "SeparableConv#D")
# Every release writes one of these keys, though the layer could be built without it.
_ALWAYS_WRITTEN = {
    **{kind: ["rate"] for kind in _DROPOUTS},
    **{kind: ["units"] for kind in ["Dense", *_RECURRENT]},
    **{kind: ["kernel_size"] for kind in _CONVOLUTIONS},
    **{kind: ["seed"] for kind in [*AUGMENTATIONS_OF_KERAS_2, *AUGMENTATIONS_OF_KERAS_3]},
    "ActivityRegularization": ["l1"],
    "Embedding": ["output_dim"],
    "GaussianNoise": ["stddev"],
    "GroupedQueryAttention": ["num_key_value_heads"],
    "LeakyReLU": ["alpha", "negative_slope"],
    "MultiHeadAttention": ["attention_axes"],
    "PReLU": ["shared_axes"],
}
_WITH_DATA_FORMAT = ["Flatten", *in_ranks("GlobalMaxPooling#D", "GlobalAveragePooling#D")]
_DATA_FORMAT_SINCE = (2, 3)
_INCEPTION_SCALES = (0.1, 0.17, 0.2, 1.0)


def mark_users_layers(root: Layer, version: tuple[int, int]) -> None:
    """Give a foreign `origin` to each layer without a module that cannot be Keras's own."""
    placed = {x for model in root.walk() if model.calls for x in _in_their_blocks(model)}
    for layer in root.walk():
        if layer.module or layer.kind == "InputLayer":
            continue
        if layer.kind in ("CustomScaleLayer", "LayerScale", "StochasticDepth"):
            doubt = "" if layer in placed else "not as keras.applications uses its own"
        else:
            doubt = _doubt(layer, version)
        layer.origin = layer.origin or doubt


def _doubt(layer: Layer, version: tuple[int, int]) -> str:
    if version < _FIRST_RELEASES.get(layer.kind, version):
        return f"Keras {version[0]}.{version[1]} has no such layer"
    keys = _ALWAYS_WRITTEN.get(layer.kind, [] if layer.is_model else ["name"])
    if layer.kind in _WITH_DATA_FORMAT and version >= _DATA_FORMAT_SINCE:
        keys = ["data_format"]
    if keys and layer.config.keys().isdisjoint(keys):
        return f"its configuration has no {keys[0]!r}"
    return ""


def _in_their_blocks(model: Layer) -> Iterator[Layer]:
    """The private layers of Inception-ResNet and ConvNeXt that stand where those put them."""
    layers = {layer.name: layer for layer in model.children}

    def feeders(layer: Layer) -> Iterator[Layer]:
        """Back along the last input of each."""
        while len(calls := model.calls[layer.name]) == 1 and (given := sources(calls[0])):
            yield (layer := layers[given[-1].layer])

    def follows(layer: Layer, *kinds: str) -> bool:
        return tuple(x.kind for _, x in zip(kinds, feeders(layer), strict=False)) == kinds

    expansion = "Dense", "Activation", "Dense", "LayerNormalization", "Conv2D"
    for layer in model.children:
        match layer.kind:
            case "CustomScaleLayer" if layer.config.get("scale") in _INCEPTION_SCALES:
                fits = follows(layer, "Conv2D", "Concatenate")
            case "LayerScale":
                fits = follows(layer, *expansion)
            case "StochasticDepth":
                fits = follows(layer, "LayerScale", *expansion) or follows(layer, *expansion)
            case _:
                fits = False
        if fits:
            yield layer


class Function(NamedTuple):
    """An activation's name, and the library whose function of that name it is, if any."""

    name: str
    library: Literal["keras 2", "keras 3", "keras.ops", "tensorflow"] | None


# Keras 2 before 2.12 writes the bare name of any function, and TensorFlow has some of its own.
_BARE_IN_KERAS_2 = words(
    """linear relu relu6 leaky_relu elu selu sigmoid hard_sigmoid tanh exp exponential softplus
    softsign softmax softmax_v2 log_softmax log_softmax_v2 log_sigmoid silu swish"""
)
_LATER_IN_KERAS_2 = {"gelu": (2, 4), "mish": (2, 12)}
_MODULES: list[tuple[str, Literal["keras 2", "keras 3", "keras.ops", "tensorflow"]]] = [
    ("keras._legacy.backend.", "keras 2"),
    ("keras.src.legacy.backend.", "keras 2"),
    ("tf_keras.", "keras 2"),
    ("tensorflow.python.keras.", "keras 2"),
    ("tensorflow.python.ops.", "tensorflow"),
    ("keras.ops.", "keras.ops"),
    ("keras.src.ops.", "keras.ops"),
    ("keras.activations.", "keras 3"),
    ("keras.src.activations.", "keras 3"),
]


def function_named(saved: str | dict[str, Any], version: tuple[int, int]) -> Function:
    """Of an activation that is saved as its name, or as a serialized function."""
    full_name = saved if isinstance(saved, str) else saved["config"]
    package, _, name = full_name.rpartition(">")
    if package or (isinstance(saved, dict) and saved.get("class_name") != "function"):
        return Function(name, None)
    if isinstance(saved, str):
        if version >= (3, 0):
            return Function(name, "keras 3")
        exists = name in _BARE_IN_KERAS_2 or version >= _LATER_IN_KERAS_2.get(name, (3, 0))
        return Function(name, "keras 2" if exists else None)
    # Before 3.16 this stands for any module, and says that keras.activations lacks the name.
    if (module := saved.get("module")) == "builtins":
        return Function(name, "tensorflow" if name in ("exp", "log_softmax_v2") else None)
    libraries = (library for prefix, library in _MODULES if f"{module}.".startswith(prefix))
    return Function(name, next(libraries, None))
