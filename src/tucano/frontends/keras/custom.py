"""Custom layers, and Lambdas that cannot be read. A Composite takes their place."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tucano.errors import UnsupportedError, UsageError, listing
from tucano.frontends.keras.activations import ACTIVATIONS
from tucano.frontends.keras.architecture import Arguments, Layer, leaves
from tucano.frontends.keras.calls import Call, Masked, Tracer
from tucano.frontends.keras.promotion import common_dtype, tensor
from tucano.frontends.keras.registry import find_recipe, obstacle_to
from tucano.frontends.options import ImportOptions
from tucano.ir import Value
from tucano.lib.windows import Sliding, as_one_row
from tucano.ops import Builder

if TYPE_CHECKING:
    from tucano.composite import Composite
WAYS_ON = (
    "Write a Composite of that name and pass it with --composites: it receives the inputs, the "
    "weights and the configuration.\nOr export a SavedModel where the model's code is, and "
    "convert that."
)
_MOST_KINDS_LISTED = 10


def composite_named(name: str, options: ImportOptions) -> Composite | None:
    return next((c for c in options.composites if c.op_name == name), None)


def assign_composites(root: Layer, options: ImportOptions) -> None:
    """One of the layer's own name comes first, since each Lambda is another function."""
    if not options.composites:
        return
    classes = {layer.kind for layer in root.walk() if not layer.is_op}
    for layer in root.walk():
        # Keras names the first Softmax layer "softmax", and the node of `x + y` is an Add.
        by_name = is_custom(layer) or layer.name not in ACTIVATIONS
        by_class = not layer.is_op or layer.kind not in classes
        if layer.kind in ("Conv2D", "Conv3D") and not is_custom(layer):
            by_class = False  # that Composite redefines TensorFlow's op, which the layer calls
        named = composite_named(layer.name, options) if by_name else None
        if layer.kind != "InputLayer" and not (layer is root and root.is_model):
            layer.composite = named or (composite_named(layer.kind, options) if by_class else None)


def expand(
    tracer: Tracer, composite: Composite, inputs: Sequence[Value], attributes: Mapping[str, Any]
) -> list[Value]:
    """Add the ops of a Composite, which takes those of the attributes that it knows."""
    from tucano.frontends.tensorflow.composites import expander

    return expander.expand(tracer.b, composite, inputs, attributes, tracer.options, strict=False)


def redefined_convolution(
    c: Call, x: Value, kernel: Value, sliding: Sliding, depthwise: bool
) -> Value | None:
    """The result of the Composite that redefines the op which Keras would call, if there is one."""
    op = "DepthwiseConv2dNative" if depthwise else "Conv3D" if sliding.rank == 3 else "Conv2D"
    if (composite := composite_named(op, c.tracer.options)) is None:
        return None
    x = sliding.padded(c.b, x)

    def build(_: Builder, x: Value, kernel: Value, sliding: Sliding) -> Value:
        attributes = {
            "padding": sliding.padding.name,
            "strides": [1, *sliding.strides, 1],
            "dilations": [1, *sliding.dilations, 1],
        }
        return expand(c.tracer, composite, [x, kernel], attributes)[0]

    if sliding.rank == 1:
        return as_one_row(c.b, build, x, kernel, sliding=sliding)
    return build(c.b, x, kernel, sliding)


def is_custom(layer: Layer) -> bool:
    return not (layer.is_model or layer.kind == "InputLayer" or find_recipe(layer))


def refuse_custom_layers(layers: Iterable[Layer]) -> None:
    kinds: dict[tuple[str, str], list[str]] = {}
    for layer in dict.fromkeys(layers):
        if is_custom(layer) and not layer.composite:
            kind = f"keras.ops {layer.kind}" if layer.is_op else layer.kind
            reason = layer.origin or obstacle_to(layer)
            kinds.setdefault((kind, reason and f" ({reason})"), []).append(layer.name)
    if kinds:
        lines = [f"  {kind}: {listing(names)}{reason}" for (kind, reason), names in kinds.items()]
        if len(lines) > _MOST_KINDS_LISTED:
            others = dict.fromkeys(kind for kind, _ in list(kinds)[_MOST_KINDS_LISTED - 1 :])
            lines[_MOST_KINDS_LISTED - 1 :] = [f"  and {listing(list(others))}"]
        heading = "tucano has no definition of these layers, and never runs code from a model:"
        raise UnsupportedError("\n".join([heading, *lines]), WAYS_ON)


def call_composite(
    tracer: Tracer, layer: Layer, composite: Composite, arguments: Arguments
) -> list[Masked]:
    b = tracer.b
    named = {k: v for k, v in arguments.named.items() if not k.endswith("mask") or v is not None}
    passed_mask = named.pop("mask", None)
    tensors = [x for x in leaves([arguments.positional, named]) if isinstance(x, Masked)]
    # Only Keras's own classes are known to pass a mask on.
    recipe = find_recipe(layer) if layer.module else None
    mask = tensors[0].mask if tensors and recipe and recipe.keeps_mask else None
    if not mask and (any(x.mask for x in tensors) or any(leaves(passed_mask))):
        b.note("warning", "the mask that reaches this layer does not pass through its Composite")
    weights = [weight for inner in layer.walk() for weight in inner.weights.values()]
    literals = {k: v for k, v in named.items() if not any(x in tensors for x in leaves(v))}
    inputs = [*(x.value for x in tensors), *weights]
    if layer.is_op and not any(isinstance(x, list | slice) for x in arguments.positional):
        dtype = common_dtype(*inputs)
        given = (
            x.value if isinstance(x, Masked) else tensor(b, x, dtype) for x in arguments.positional
        )
        inputs = [*given, *(x.value for x in leaves(named) if isinstance(x, Masked))]
    op_def = None if composite.specs else composite.op_def
    if op_def and len(inputs) != len(op_def.inputs) and (weights or not is_custom(layer)):
        cause = f"the Composite {composite.op_name} takes the inputs of TensorFlow's op"
        raise UsageError(cause, f"Name it {layer.name!r}, after the layer.")
    results = expand(tracer, composite, inputs, layer.config | literals)
    return [Masked(value, mask) for value in results]
