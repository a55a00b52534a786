"""Builds the ops of a model, one call of a layer after another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from tucano.errors import InvalidModelError, UnsupportedError, context, listing
from tucano.ir import DType, Graph, Symbol, Value
from tucano.keras.architecture import MISFITS, Arguments, Layer, Source, leaves, mapped, sources
from tucano.keras.calls import EXPORT_INSTEAD, HALF_FLOATS, Call, Masked, dtype_named, policy_of
from tucano.keras.containers import Saved
from tucano.keras.custom import call_composite, find_composite
from tucano.keras.registry import Recipe, find_recipe
from tucano.ops import Builder
from tucano.tf.options import ImportOptions

MOST_CALLS = 1_000_000
# A layer's name, and which of its calls is meant.
Step: TypeAlias = tuple[str, int]
_DAMAGED = "The model's configuration is damaged: save it again."


def schedule(model: Layer, wanted: Sequence[Source], given: Sequence[str]) -> list[Step]:
    """The calls that the wanted tensors need, each after those that it takes tensors from."""
    needs = {
        (name, index): list(dict.fromkeys((s.layer, s.call) for s in sources(arguments)))
        for name, calls in model.calls.items()
        for index, arguments in enumerate(calls)
        if name not in given
    }
    needed: dict[Step, bool] = {}
    pending = [(source.layer, source.call) for source in wanted]
    while pending:
        if (step := pending.pop()) not in needed and step[0] not in given:
            if step not in needs:
                raise InvalidModelError(f"nothing computes {step[0]!r}", _DAMAGED)
            needed[step] = True
            pending += needs[step]

    # In the file's order where that is possible, as Keras runs them.
    order: dict[Step, None] = {}
    for first in filter(needed.get, needs):
        path = {first: None}
        while path:
            step = next(reversed(path))
            earlier = next((s for s in needs[step] if s in needed and s not in order), None)
            if earlier is None:
                order[path.popitem()[0]] = None
            elif earlier in path:
                raise InvalidModelError(f"{earlier[0]!r} depends on itself", _DAMAGED)
            else:
                path[earlier] = None
    return list(order)


class Tracer:
    def __init__(self, b: Builder, options: ImportOptions, saved: Saved) -> None:
        self.b = b
        self.options = options
        self.version = saved.version
        self.backend = saved.backend
        self.standalone = saved.standalone
        self.reverses_stacks = saved.reverses_stacks
        # Whether the inputs have the shapes that they were saved with, or narrower ones.
        self.sizes_hold = True
        self.mixed_precision = False
        # Gives the states of stateful layers their first values, and fills the tables.
        self.initializer = Graph("initialize")
        self.states: dict[tuple[Layer, int], str] = {}
        self.tables: list[Layer] = []
        self._training = False
        self._calls = 0

    def run_steps(
        self, model: Layer, steps: Sequence[Step], given: Mapping[str, Masked]
    ) -> dict[Step, Sequence[Masked]]:
        layers = {layer.name: layer for layer in model.children}
        results: dict[Step, Sequence[Masked]] = {(name, 0): [x] for name, x in given.items()}

        def resolve(leaf: Any) -> Any:
            return self.fetch(results, leaf) if isinstance(leaf, Source) else leaf

        for name, index in steps:
            layer = layers[name]
            positional, named = mapped(resolve, list(model.calls[name][index]))
            if self.version < (3, 0) and not _keeps_list(layer):
                positional = [_unwrapped(positional[0])]
            results[name, index] = self.call(layer, positional, named)
        return results

    def fetch(self, results: Mapping[Step, Sequence[Masked]], source: Source) -> Masked:
        made = results.get((source.layer, source.call), ())
        if not 0 <= source.output < len(made):
            raise InvalidModelError(f"{source.layer!r} has no output {source.output}", _DAMAGED)
        value = made[source.output].value
        # Old releases left options out of the file, such as `output_padding`.
        if self.sizes_hold and source.shape is not None and not _agree(value, source.shape):
            cause = f"its configuration gives {value.type}, but Keras saved {list(source.shape)}"
            raise UnsupportedError(cause, EXPORT_INSTEAD, node=source.layer)
        return made[source.output]

    def call(self, layer: Layer, positional: list[Any], named: dict[str, Any]) -> list[Masked]:
        """A layer's outputs, flattened."""
        self._calls += 1
        if self._calls > MOST_CALLS:
            raise UnsupportedError(f"the model calls more than {MOST_CALLS:,} layers")
        outer = self.b.origins, self._training
        self.b.origins = (layer.name,)
        named = dict(named)
        if (training := named.pop("training", None)) is not None:
            self._training = bool(training)
        try:
            with context(node=layer.name):
                results = self._dispatch(layer, Arguments(positional, named))
        except MISFITS as error:
            cause = f"the inputs, weights and options of this {layer.kind} do not fit ({error!r})"
            raise InvalidModelError(cause, EXPORT_INSTEAD, node=layer.name) from error
        finally:
            self.b.origins, self._training = outer
        for index, result in enumerate(results):
            if not result.value.name:
                result.value.name = f"{layer.name}:{index}" if index else layer.name
        return results

    def _dispatch(self, layer: Layer, arguments: Arguments) -> list[Masked]:
        if composite := find_composite(layer, self.options):
            return call_composite(self, layer, composite, arguments)
        if layer.is_model:
            return self._call_model(layer, arguments)
        if (recipe := find_recipe(layer)) is None:
            raise UnsupportedError(f"{layer.kind} is a custom layer", EXPORT_INSTEAD)
        self.check(layer, recipe)
        given = recipe.signature.bind(*arguments.positional, **arguments.named).arguments
        call = Call(self, layer, given)

        def plain(leaf: Any) -> Any:
            if not isinstance(leaf, Masked):
                return leaf
            is_cast = leaf.value.dtype.is_float and not (layer.is_op or _keeps_list(layer))
            return call.real(leaf.value) if is_cast else leaf.value

        positional, named = mapped(plain, list(arguments))
        options = {name: layer.config[name] for name in recipe.options if name in layer.config}
        results = recipe.build(call, *positional, **named, **options)
        first = next(leaves(arguments.positional), None)
        if recipe.keeps_mask and isinstance(results, Value) and isinstance(first, Masked):
            return [first if results is first.value else Masked(results, first.mask)]
        return [x if isinstance(x, Masked) else Masked(x) for x in leaves(results)]

    def check(self, layer: Layer, recipe: Recipe) -> None:
        if unknown := recipe.unknown_options(layer.config):
            cause = f"this {layer.kind} has options that tucano does not know: {listing(unknown)}"
            raise UnsupportedError(cause, EXPORT_INSTEAD)
        drops = layer.config.get("dropout") or layer.config.get("recurrent_dropout")
        # These record an augmentation's default of training=True, and predict without it.
        augments = recipe.augments and not (3, 0) <= self.version < (3, 16)
        if self._training and (recipe.trains_differently or drops or augments):
            cause = f"this {layer.kind} is called with training=True"
            raise UnsupportedError(cause, "Build the model without that, and load the weights.")

    def _call_model(self, model: Layer, arguments: Arguments) -> list[Masked]:
        structure = arguments.positional[0] if arguments.positional else arguments.named["inputs"]
        inputs = [x if isinstance(x, Masked) else self._literal(x) for x in leaves(structure)]
        if (masks := arguments.named.get("mask")) is not None:
            pairs = zip(inputs, leaves(masks), strict=True)
            inputs = [Masked(x.value, mask.value) if mask else x for x, mask in pairs]
        if not model.calls:
            return self.run_chain(model.children, inputs)
        names = [source.layer for source in sources(model.inputs)]
        if isinstance(structure, dict) and not isinstance(model.inputs, dict):
            inputs = [structure[name] for name in names]
        layers = {layer.name: layer for layer in model.children}
        given = {n: self._entering(layers[n], x) for n, x in zip(names, inputs, strict=True)}
        wanted = sources(model.outputs)
        # What Keras recorded inside a model is for that model's own input shapes.
        held, self.sizes_hold = self.sizes_hold, False
        results = self.run_steps(model, schedule(model, wanted, names), given)
        self.sizes_hold = held
        return [self.fetch(results, source) for source in wanted]

    def _literal(self, array: Any) -> Masked:
        return Masked(self.b.constant(array))

    def run_chain(self, layers: Sequence[Layer], inputs: list[Masked]) -> list[Masked]:
        for layer in layers:
            if layer.kind == "InputLayer":
                inputs = [self._entering(layer, x) for x in inputs]
            else:
                inputs = self.call(layer, [_unwrapped(inputs)], {})
        return inputs

    def _entering(self, declared: Layer, x: Masked) -> Masked:
        """A model casts its inputs, and adds or drops a last axis of one to fit their ranks."""
        value, (shape, dtype) = x.value, declared_input(declared)
        value = self.b.cast(value, self.computed_as(dtype))
        if shape is not None and value.rank == len(shape) + 1 and value.shape[-1] == 1:
            value = self.b.squeeze(value, -1)
        elif shape is not None and value.rank == len(shape) - 1 and shape[-1] == 1:
            value = self.b.expand_dims(value, -1)
        return x if value is x.value else Masked(value, x.mask)

    def computed_as(self, name: Any) -> DType:
        """The type of this name, but float32 for the half of a mixed precision."""
        dtype = dtype_named(name)
        return DType.FLOAT32 if self.mixed_precision and dtype in HALF_FLOATS else dtype


def declared_input(layer: Layer) -> tuple[list[int | None] | None, str]:
    """The shape and the dtype that an InputLayer, or the first layer of a Sequential, states."""
    config = layer.config
    if config.get("sparse") or config.get("ragged"):
        raise UnsupportedError("a .tflite has no sparse or ragged inputs", node=layer.name)
    return config.get("batch_shape") or config.get("batch_input_shape"), policy_of(layer)


def layers_in_use(layer: Layer, options: ImportOptions) -> Iterator[Layer]:
    """Not those inside a layer that a Composite replaces."""
    yield layer
    for child in () if find_composite(layer, options) else layer.children:
        yield from layers_in_use(child, options)


def _keeps_list(layer: Layer) -> bool:
    """Keras 2 wraps the first argument of all other layers in a list."""
    return layer.kind in ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")


def _unwrapped(item: Any) -> Any:
    return item[0] if isinstance(item, list) and len(item) == 1 else item


def _agree(value: Value, shape: Sequence[int | None]) -> bool:
    pairs = zip(value.shape, shape, strict=False)
    return value.rank == len(shape) and all(
        ours == saved or saved is None or isinstance(ours, Symbol) for ours, saved in pairs
    )
