"""Lambdas and custom layers. Their code is never run: a Composite takes their place."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tucano.errors import UnsupportedError, listing
from tucano.keras.architecture import Arguments, Layer, leaves
from tucano.keras.calls import Masked
from tucano.keras.registry import find_recipe
from tucano.tf.options import ImportOptions

if TYPE_CHECKING:
    from tucano.composite import Composite
    from tucano.keras.network import Tracer

WAYS_ON = (
    "Write a Composite of that name and pass it with --composites: it receives the inputs, the "
    "weights and the configuration.\nOr export a SavedModel where the model's code is, and "
    "convert that."
)
_MOST_KINDS_LISTED = 10


def composite_named(name: str, options: ImportOptions) -> Composite | None:
    return next((c for c in options.composites if c.op_name == name), None)


def find_composite(layer: Layer, options: ImportOptions) -> Composite | None:
    """One of the layer's own name comes first, since each Lambda is another function."""
    if not options.composites or layer.is_op:
        return None
    if is_custom(layer):
        return composite_named(layer.name, options) or composite_named(layer.kind, options)
    # Keras has layers named as TensorFlow's ops, such as Conv2D, whose Composites take those.
    from tucano.tf.op_defs import find_op_def

    return None if find_op_def(layer.kind) else composite_named(layer.kind, options)


def is_custom(layer: Layer) -> bool:
    return not (layer.is_model or layer.kind == "InputLayer" or find_recipe(layer))


def refuse_custom_layers(layers: Iterable[Layer], options: ImportOptions) -> None:
    kinds: dict[str, list[str]] = {}
    for layer in dict.fromkeys(layers):
        if is_custom(layer) and not find_composite(layer, options):
            kind = f"keras.ops {layer.kind}" if layer.is_op else layer.kind
            kinds.setdefault(kind, []).append(layer.name)
    if kinds:
        lines = [f"  {kind}: {listing(names)}" for kind, names in kinds.items()]
        if len(lines) > _MOST_KINDS_LISTED:
            lines[_MOST_KINDS_LISTED - 1 :] = [
                f"  and {listing(list(kinds)[_MOST_KINDS_LISTED - 1 :])}"
            ]
        heading = "tucano has no definition of these layers, and never runs code from a model:"
        raise UnsupportedError("\n".join([heading, *lines]), WAYS_ON)


def call_composite(
    tracer: Tracer, layer: Layer, composite: Composite, arguments: Arguments
) -> list[Masked]:
    from tucano.tf.extend.expansion import expand

    b = tracer.b
    named = {k: v for k, v in arguments.named.items() if not k.endswith("mask") or v is not None}
    passed_mask = named.pop("mask", None)
    tensors = [x for x in leaves([arguments.positional, named]) if isinstance(x, Masked)]
    if any(x.mask for x in tensors) or any(leaves(passed_mask)):
        b.note("warning", "the mask that reaches this layer does not pass through its Composite")
    weights = [weight for inner in layer.walk() for weight in inner.weights.values()]
    literals = {k: v for k, v in named.items() if not any(x in tensors for x in leaves(v))}
    inputs = [*(x.value for x in tensors), *weights]
    results = expand(b, composite, inputs, layer.config | literals, tracer.options, strict=False)
    return [Masked(value) for value in results]
