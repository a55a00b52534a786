"""Builds the ops of a model, one call of a layer after another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tucano.errors import InvalidModelError, TucanoError, UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, bind, call_checked, conformed
from tucano.frontends.keras.architecture import Arguments, Layer, Source, leaves, mapped, sources
from tucano.frontends.keras.arguments import counted, numbers
from tucano.frontends.keras.calls import (
    Call,
    Masked,
    Tracer,
    agree,
    compute_dtype,
    dtype_named,
    policy_of,
)
from tucano.frontends.keras.containers import WEB_BACKEND
from tucano.frontends.keras.custom import WAYS_ON, call_composite
from tucano.frontends.keras.registry import find_recipe
from tucano.frontends.keras.schedule import DAMAGED, Step, schedule
from tucano.ir import DType, Formula, Value
from tucano.ops import Builder

MOST_CALLS = 1_000_000
# From this release on, Keras 3 keeps a tensor's mask when a layer casts it to its own dtype.
_AUTOCAST_KEEPS_MASKS = (3, 14)


class NetworkTracer(Tracer):
    """Follows the calls of a model, into the models and layers inside it."""

    _calls = 0

    def on(self, b: Builder) -> Tracer:
        tracer = NetworkTracer(b, self.options, self._saved, self.path[0])
        tracer.mixed_precision = self.mixed_precision
        return tracer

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
            raise InvalidModelError(f"{source.layer!r} has no output {source.output}", DAMAGED)
        value = made[source.output].value
        # Old releases left options out of the file. What Keras recorded inside a nested model is
        # for that model's own input shapes.
        sizes_hold = self.has_saved_inputs and len(self.path) == 1
        if sizes_hold and source.shape is not None and not agree(value, source.shape):
            cause = f"its configuration gives {value.type}, but Keras saved {list(source.shape)}"
            raise UnsupportedError(cause, EXPORT_INSTEAD, node=source.layer)
        return made[source.output]

    def call(self, layer: Layer, positional: list[Any], named: dict[str, Any]) -> list[Masked]:
        self._calls += 1
        if self._calls > MOST_CALLS:
            raise UnsupportedError(f"the model calls more than {MOST_CALLS:,} layers")
        outer = self.b.origins, self.b.formula, self.training
        self.b.origins = (layer.name,)
        self.b.formula = Formula() if layer.is_op else None
        self.path.append(layer)
        named = dict(named)
        training = named.pop("training", None)
        if isinstance(training, Masked):
            raise UnsupportedError(
                "a tensor decides whether it trains", EXPORT_INSTEAD, node=layer.name
            )
        if training is not None and not (self.overrides_training and self.training is not None):
            self.training = bool(training)
        try:
            dispatch = self._dispatch_on_web if self.backend == WEB_BACKEND else self._dispatch
            results = dispatch(layer, Arguments(positional, named))
        except TucanoError as error:
            error.at(node=layer.name)
            raise
        except OverflowError as error:  # any product of sizes can pass the 32 bits of a shape
            cause = f"this {layer.kind} needs a size or a number that is too large ({error})"
            raise InvalidModelError(cause, "Check the input shapes.", node=layer.name) from error
        except Exception as error:
            error.add_note(f"while building layer {layer.name!r} ({layer.kind})")
            raise
        finally:
            self.b.origins, self.b.formula, self.training = outer
            self.path.pop()
        for index, result in enumerate(results):
            if not result.value.name:
                result.value.name = f"{layer.name}:{index}" if index else layer.name
        return results

    def _dispatch_on_web(self, layer: Layer, arguments: Arguments) -> list[Masked]:
        from tucano.frontends.keras.web_masks import handed_on, require_own_mask

        require_own_mask(self.path, arguments.positional)
        return handed_on(self.path, arguments.positional, self._dispatch(layer, arguments))

    def _dispatch(self, layer: Layer, arguments: Arguments) -> list[Masked]:
        if layer.composite:
            results: Any = call_composite(self, layer, layer.composite, arguments)
            return [Masked(y.value, y.mask, self._result_dtype(layer)) for y in results]
        if layer.kind == "Sequential" and self.version >= (3, 0) and "dtype" in layer.config:
            arguments = self._autocast(layer, arguments, unaware_of_masks=False)
        if layer.is_model:
            return self._call_model(layer, arguments)
        if (recipe := find_recipe(layer)) is None:
            raise UnsupportedError(f"{layer.kind} is a custom layer", WAYS_ON)
        self.check(layer, recipe)
        if recipe.autocasts:
            arguments = self._autocast(layer, arguments, recipe.unaware_of_masks)
        given = bind(recipe.signature, *arguments).arguments
        call = Call(self, layer, given)
        positional, named = mapped(_value, list(arguments))
        options = {name: layer.config[name] for name in recipe.options if name in layer.config}
        results = call_checked(recipe.build, call, *positional, **(named | options))
        parameter, first = next(iter(given.items()), ("", None))
        if recipe.keeps_mask and isinstance(results, Value) and isinstance(first, Masked):
            mask = call.onward_mask(parameter, _value(given.get("mask")))
            is_same = results is first.value and mask is first.mask
            results = first if is_same else Masked(results, mask)
        made = [x if isinstance(x, Masked) else Masked(x) for x in leaves(results)]
        if layer.is_op or _keeps_list(layer):
            return made
        dtype, inputs = call.gives or self._result_dtype(layer), call.tensors(parameter)
        return [x if x in inputs else Masked(x.value, x.mask, dtype) for x in made]

    def _autocast(self, layer: Layer, arguments: Arguments, unaware_of_masks: bool) -> Arguments:
        """A layer casts floats to its dtype: in Keras 3, even to an integer."""
        dtype, keras_2 = compute_dtype(layer), self.version < (3, 0)
        if keras_2 and not dtype.is_float:
            return arguments
        keeps_mask = not unaware_of_masks if keras_2 else self.version >= _AUTOCAST_KEEPS_MASKS

        def cast(x: Any) -> Any:
            is_float = isinstance(x, Masked) and x.dtype.is_float
            return self.cast(x, dtype, keeps_mask) if is_float else x

        return Arguments(*mapped(cast, list(arguments)))

    def _result_dtype(self, layer: Layer) -> DType:
        """Of its floats. The wrappers of Keras 2 leave that to what they wrap."""
        if layer.is_model:
            outputs = [source.layer for source in sources(layer.outputs)]
            last = next((x for x in layer.children if x.name in outputs), layer.children[-1])
            return self._result_dtype(last)
        for inner in layer.parts.get("layer", layer.parts.get("forward_layer", [])):
            if self.version < (3, 0) or inner.is_model:
                return self._result_dtype(inner)
        return compute_dtype(layer)

    def _call_model(self, model: Layer, arguments: Arguments) -> list[Masked]:
        structure = next(iter(arguments.positional), arguments.named.get("inputs"))
        inputs = [x if isinstance(x, Masked) else self._literal(x) for x in leaves(structure)]
        if (masks := arguments.named.get("mask")) is not None:
            masks = conformed("mask", list(leaves(masks)), list[Masked | None])
            for x, mask in zip(inputs, counted("masks", masks, len(inputs)), strict=True):
                x.mask = mask.value if mask else x.mask  # Keras sets it on the tensor itself
        if not model.calls:
            return self.run_chain(model.children, inputs)
        names = [source.layer for source in sources(model.inputs)]
        if isinstance(structure, dict) and not isinstance(model.inputs, dict):
            inputs = [conformed(name, structure.get(name), Masked) for name in names]
        counted("inputs", inputs, len(names))
        layers = {layer.name: layer for layer in model.children}
        if unknown := set(names) - layers.keys():
            raise InvalidModelError(f"the input {min(unknown)!r} has no layer", DAMAGED)
        given = {n: self._entering(layers[n], x) for n, x in zip(names, inputs, strict=True)}
        wanted = sources(model.outputs)
        results = self.run_steps(model, schedule(model, wanted, names), given)
        return [self.fetch(results, source) for source in wanted]

    def _literal(self, array: Any) -> Masked:
        return Masked(self.b.constant(numbers("input", array)))

    def run_chain(self, layers: Sequence[Layer], inputs: list[Masked]) -> list[Masked]:
        for layer in layers:
            if layer.kind == "InputLayer":
                inputs = [self._entering(layer, x) for x in inputs]
            else:
                inputs = self.call(layer, [_unwrapped(inputs)], {})
        return inputs

    def _entering(self, declared: Layer, x: Masked) -> Masked:
        """A model casts its inputs, and adds or drops a last axis of one to fit their ranks."""
        (shape, dtype), keeps_mask = declared_input(declared), self.version >= (3, 0)
        x = self.cast(x, dtype_named(dtype), keeps_mask)
        value = x.value
        if shape is not None and value.rank == len(shape) + 1 and value.shape[-1] == 1:
            value = self.b.squeeze(value, -1)
        elif shape is not None and value.rank == len(shape) - 1 and shape[-1] == 1:
            value = self.b.expand_dims(value, -1)
        return x if value is x.value else Masked(value, x.mask if keeps_mask else None, x.dtype)


def declared_input(layer: Layer) -> tuple[list[int | None] | None, str]:
    """The shape and the dtype that an InputLayer, or the first layer of a Sequential, states."""
    config = layer.config
    if config.get("sparse") or config.get("ragged"):
        raise UnsupportedError("a .tflite has no sparse or ragged inputs", node=layer.name)
    shape = config.get("batch_shape") or config.get("batch_input_shape")
    return conformed("batch_shape", shape, list[int | None] | None), policy_of(layer)


def layers_in_use(layer: Layer) -> Iterator[Layer]:
    """Not those inside a layer that a Composite replaces."""
    yield layer
    for child in () if layer.composite else layer.children:
        yield from layers_in_use(child)


def _keeps_list(layer: Layer) -> bool:
    """Keras 2 wraps the first argument of all other layers in a list."""
    return layer.kind in ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")


def _unwrapped(item: Any) -> Any:
    return item[0] if isinstance(item, list) and len(item) == 1 else item


def _value(leaf: Any) -> Any:
    return leaf.value if isinstance(leaf, Masked) else leaf
