"""Makes a model of a Keras file: its inputs and outputs, and the user's cuts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tucano.errors import InvalidModelError, UnsupportedError, UsageError, context, shell_word
from tucano.formats.wire import LARGEST_DIMENSION, LARGEST_RANK
from tucano.frontends.keras.annotations import EXPORT_INSTEAD
from tucano.frontends.keras.architecture import (
    Arguments,
    Layer,
    Source,
    leaves,
    sources,
    trusting_the_configuration,
)
from tucano.frontends.keras.calls import Masked, dtype_named, policy_of
from tucano.frontends.keras.containers import Saved
from tucano.frontends.keras.custom import assign_composites, is_custom, refuse_custom_layers
from tucano.frontends.keras.names import keyed
from tucano.frontends.keras.network import NetworkTracer, declared_input, layers_in_use
from tucano.frontends.keras.opening import open_saved
from tucano.frontends.keras.optimized.modes import mark_quantized_layers, refuse_unreadable
from tucano.frontends.keras.origin import mark_users_layers
from tucano.frontends.keras.parser import parse_model
from tucano.frontends.keras.schedule import schedule
from tucano.frontends.keras.weights import bind_weights
from tucano.frontends.options import ImportOptions
from tucano.ir import Graph, Model, Note, Signature, TensorType, Value
from tucano.ir.dims import open_dims
from tucano.ops import Builder, CallOnce
from tucano.rewrite.cut import cut_model

_KEY = "serving_default"


class KerasModel(NamedTuple):
    """A model, and what reading it showed about its file."""

    model: Model
    # How many layers of each class the file has.
    layer_counts: dict[str, int]
    # Whether a layer has an output_padding that the file lacks.
    recovered_padding: bool
    # Its files are closed.
    saved: Saved


def read_keras(path: Path, options: ImportOptions) -> KerasModel:
    """Read a model of layers from any of its containers, and make the user's cuts."""
    with context(file=path), open_saved(path, options.weights) as saved:
        with trusting_the_configuration():
            root = read_layers(saved)
            if not root.is_model:
                cause = f"{root.kind} is a subclassed model: the file has its weights, not its code"
                raise UnsupportedError(cause, EXPORT_INSTEAD)
            assign_composites(root, options)
            reader = _Reader(root, saved, options)
        return reader.read()


def read_layers(saved: Saved) -> Layer:
    """The outermost model, with the layers in it that are not Keras's own marked as such."""
    root = parse_model(saved.config, saved.version, saved.layer_names)
    mark_users_layers(root, saved.version)
    mark_quantized_layers(root)
    return root


def input_keys(root: Layer) -> dict[str, str]:
    """For each input, its key in the signature and its layer."""
    if not root.calls:
        _connect_in_turn(root)
    return {key: source.layer for key, source in _keyed(root.inputs).items()}


class _Reader:
    def __init__(self, root: Layer, saved: Saved, options: ImportOptions) -> None:
        self.root, self.saved, self.options = root, saved, options
        # Taken first, since a Sequential gains an InputLayer when it is connected.
        self.counts = Counter(layer.kind for layer in root.walk() if not layer.is_model)
        self.inputs = input_keys(root)
        self.layers = {layer.name: layer for layer in root.children}
        self.shapes = {name.removesuffix(":0"): shape for name, shape in options.inputs.items()}
        # A cut after a layer that cannot be converted is made before anything is built.
        for name, shape in self.shapes.items():
            layer = self.layers.get(name)
            if shape is not None and layer and (is_custom(layer) or layer.kind == "Lambda"):
                self.inputs[name] = name
        chosen = {name: self._source_named(name) for name in options.outputs}
        self.outputs = {name: source for name, source in chosen.items() if source}
        # Other names, such as those inside a nested model, are looked up once it is built.
        self.cuts_later = len(self.outputs) < len(chosen)
        if self.cuts_later or not chosen:
            self.outputs = _keyed(root.outputs)
        self.model = Model()
        self.model.notes += saved.notes

    def _source_named(self, name: str) -> Source | None:
        if source := _keyed(self.root.outputs).get(name.removesuffix(":0")):
            return source
        layer, _, index = name.partition(":")
        if len(self.root.calls.get(layer, ())) == 1 and (index or "0").isdecimal():
            return Source(layer, 0, int(index or 0))
        return None

    def read(self) -> KerasModel:
        root, options, model = self.root, self.options, self.model
        wanted = list(self.outputs.values())
        with trusting_the_configuration():
            steps = schedule(root, wanted, list(self.inputs.values()))
            used = [x for name, _ in steps for x in layers_in_use(self.layers[name])]
            refuse_custom_layers(used)
            refuse_unreadable(used, self.saved)
            bind_weights(root, self.saved, options.lora_scale)

        graph = Graph(_KEY)
        with Builder(graph, model.notes) as b:
            tracer = NetworkTracer(b, options, self.saved, root)
            if any("float16" in policy_of(layer) for layer in used if layer.kind != "InputLayer"):
                tracer.mixed_precision = True
                model.notes.append(Note("notice", "layers of half precision compute in float32"))
            given = {
                name: Masked(graph.add_input(self._input_type(key, tracer), key))
                for key, name in self.inputs.items()
            }
            results = tracer.run_steps(root, steps, given)
            outputs = [tracer.fetch(results, source) for source in wanted]
            graph.set_outputs([self._as_output(b, y) for y in outputs], list(self.outputs))
        for inner in reversed(list(graph.walk())):
            inner.remove_dead_ops()
        if tracer.states or tracer.tables:
            graph.insert(CallOnce(tracer.initializer), [], before=next(iter(graph)))
        model.signatures.append(Signature(_KEY, graph, list(self.inputs), list(self.outputs)))
        self._cut()
        return KerasModel(
            model, dict(self.counts.most_common()), tracer.recovered_padding, self.saved
        )

    def _as_output(self, b: Builder, y: Masked) -> Value:
        """With Keras's half precision, except in an integer scheme or a runtime without it."""
        cast = b.cast(y.value, y.dtype)
        if cast is y.value or cast.producer is None:
            return cast
        if self.options.quantizes_activations or self.options.target.objection(cast.producer):
            message = f"this output is not cast to {y.dtype}, which it has in Keras"
            self.model.notes.append(Note("notice", message, y.value.name))
            return y.value
        return cast

    def _input_type(self, key: str, tracer: NetworkTracer) -> TensorType:
        if (layer := self.layers.get(self.inputs[key])) is None:
            raise InvalidModelError(f"the input {key!r} has no layer", "Save the model again.")
        saved, dtype = declared_input(layer) if layer.kind == "InputLayer" else self._after(layer)
        shape: Sequence[int | None] | None = self.shapes.get(key)
        if shape is None and (shape := saved) is None:
            remedy = f"Give it, as in --input {shell_word(f'{key}=1,224,224,3')}."
            raise UsageError("the model was saved without the shape of its input", remedy)
        if not _is_shape(shape):
            raise InvalidModelError(f"{shape!r:.80} is no shape for {key!r}")
        if saved is not None and shape is not saved:
            if len(saved) != len(shape):
                cause = f"the input {key!r} has rank {len(saved)}, and not the shape {list(shape)}"
                raise UsageError(cause, f"Give {len(saved)} sizes.")
            if any(old not in (None, new) for old, new in zip(saved, shape, strict=True)):
                tracer.has_saved_inputs = False
                message = f"{key!r} was saved with the shape {saved}; the model may rely on that"
                self.model.notes.append(Note("warning", message, layer.name))
        return TensorType(dtype_named(dtype.replace("mixed_", "")), open_dims(shape))

    def _after(self, layer: Layer) -> tuple[None, str]:
        """Only Keras 3 records what a layer gives."""
        calls = [list(call) for calls in self.root.calls.values() for call in calls]
        recorded = (source.dtype for source in sources(calls) if source.layer == layer.name)
        return None, next(filter(None, recorded), "float32")

    def _cut(self) -> None:
        """What is left to do: the order of the inputs, constants, and names not found so far."""
        options, (signature,) = self.options, self.model.signatures
        inputs = {n: None if n in self.inputs else shape for n, shape in self.shapes.items()}
        in_order = list(inputs) == signature.input_keys[: len(inputs)]
        outputs = options.outputs if self.cuts_later else ()
        if not (in_order and all(x.uses for x in signature.graph.inputs)) and not outputs:
            was_cut = options.outputs or len(self.inputs) > len(sources(self.root.inputs))
            outputs = signature.output_keys if was_cut else ()
        if outputs or options.constants or options.signatures or not in_order:
            cut_model(self.model, options.signatures, inputs, outputs, options.constants)


def _is_shape(shape: Any) -> bool:
    return (
        isinstance(shape, Sequence)
        and len(shape) <= LARGEST_RANK
        and all(d is None or (type(d) is int and -1 <= d <= LARGEST_DIMENSION) for d in shape)
    )


def _keyed(structure: Any) -> dict[str, Source]:
    if not (found := sources(structure)) or found != list(leaves(structure)):
        raise InvalidModelError("the model's inputs or outputs are damaged", "Save it again.")
    return keyed(structure, lambda source: source.layer, Source)


def _connect_in_turn(model: Layer) -> None:
    """Make a Sequential into the Functional model that it stands for."""
    layers = model.parts["layers"]
    if not layers:
        raise InvalidModelError("the model has no layers", "Save it again.")
    if layers[0].kind != "InputLayer":
        first = next(layer for layer in layers[0].walk() if not layer.is_model)
        shape = declared_input(first)[0] or model.config.get("build_input_shape")
        dtype = policy_of(first) if declared_input(first)[0] else "float32"
        config = {"batch_shape": shape, "dtype": "float32" if "mixed" in dtype else dtype}
        layers.insert(0, Layer("InputLayer", f"{layers[0].name}_input", "", config))
    previous = model.inputs = Source(layers[0].name, 0, 0)
    model.calls[previous.layer] = []
    for index, layer in enumerate(layers[1:], 1):
        if layer.name in model.calls:  # the same layer, added again
            layers[index] = next(x for x in layers if x.name == layer.name)
        calls = model.calls.setdefault(layer.name, [])
        calls.append(Arguments([previous], {}))
        previous = Source(layer.name, len(calls) - 1, 0)
    model.outputs = previous
