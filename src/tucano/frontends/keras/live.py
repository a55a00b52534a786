"""Saves a live TensorFlow or Keras object, with the TensorFlow that the caller has."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tucano.errors import UsageError
from tucano.frontends.keras.names import keyed

_KEY = "serving_default"
_SOURCES = "Pass a path, a file's bytes, a Keras model, a tf.function, a tf.Module or an Exported."
_TRACE = "Pass tf.function(model).get_concrete_function(tf.TensorSpec(...))."
_UPDATES = "weight_mask_op", "update_clustered_weights_associations"


class Owned(NamedTuple):
    """Signatures, and the object that holds their tables."""

    functions: Mapping[str, Any]
    owner: object


def save_live_object(source: Any, path: Path) -> None:
    """As a SavedModel, or as the GraphDef or the JAX export that it is."""
    if type(source).__name__ == "GraphDef":
        path.write_bytes(source.SerializeToString())
        return
    if type(source).__name__ == "Exported":  # of JAX
        path.write_bytes(source.serialize())
        return
    if (tf := sys.modules.get("tensorflow")) is None:
        raise UsageError(f"a {type(source).__name__} is no model", _SOURCES)
    source, owner = source if isinstance(source, Owned) else (source, source)
    functions = {key: _concrete(tf, f) for key, f in _entry_points(tf, source).items()}
    functions = {key: _with_set_shapes(tf, f) for key, f in functions.items()}
    holder = tf.Module()
    # TensorFlow does not find those of Keras 3, nor any that a bare function uses.
    holder.used = [variable for f in functions.values() for variable in f.variables]
    holder.tables = _tables(tf, owner)
    tf.saved_model.save(holder, str(path), signatures=functions)


def _is_keras(source: object) -> bool:
    return hasattr(source, "_flatten_layers")


def _is_function(tf: Any, source: object) -> bool:
    return isinstance(source, tf.types.experimental.Callable) or hasattr(source, "python_function")


def _entry_points(tf: Any, source: Any) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    if _is_keras(source) or _is_function(tf, source):
        return {_KEY: source}
    if signatures := getattr(source, "signatures", None):
        return dict(signatures)
    if not isinstance(source, tf.__internal__.tracking.Trackable):
        raise UsageError(f"a {type(source).__name__} is no model", _SOURCES)
    members = {**vars(type(source)), **vars(source)}
    found = {name: getattr(source, name) for name, f in members.items() if _is_function(tf, f)}
    found = {name: f for name, f in found.items() if hasattr(f, "graph") or _traces(f)}
    if not found:
        raise UsageError("the module has no tf.function with an input_signature", _TRACE)
    return {_KEY if name == "__call__" or len(found) == 1 else name: f for name, f in found.items()}


def _traces(function: Any) -> list[Any]:
    if function.input_signature is not None:
        return [function.get_concrete_function()]
    return list(function._list_all_concrete_functions_for_serialization())


def _concrete(tf: Any, function: Any) -> Any:
    if _is_keras(function):
        return _traced_model(tf, function)
    if hasattr(function, "graph"):
        return function
    if len(traces := _traces(function)) != 1:
        raise UsageError(f"the tf.function has {len(traces)} input signatures, not one", _TRACE)
    return traces[0]


def _with_set_shapes(tf: Any, function: Any) -> Any:
    """`inputs[0].set_shape` changes a function's placeholders, which saving does not look at."""
    declared = tf.nest.flatten(function.structured_input_signature, expand_composites=True)
    shapes = [spec.shape for spec in declared if isinstance(spec, tf.TensorSpec)]
    if all(x.shape == shape for x, shape in zip(function.inputs, shapes, strict=False)):
        return function
    names = [tf.compat.as_str(name) for name in function._arg_keywords]
    specs = [
        tf.TensorSpec(x.shape, x.dtype, name)
        for name, x in zip(names, function.inputs, strict=False)
    ]

    def call(*tensors: Any) -> Any:
        return function(**dict(zip(names, tensors, strict=True)))

    return tf.function(call, input_signature=specs, autograph=False).get_concrete_function()


def _traced_model(tf: Any, model: Any) -> Any:
    structure = _input_structure(tf, model)
    inputs = keyed(structure, lambda x: getattr(x, "name", None) or "input")
    specs = [tf.TensorSpec(x.shape, x.dtype, key.partition(":")[0]) for key, x in inputs.items()]
    outputs = [y._keras_history[0].name for y in getattr(model, "outputs", None) or ()]

    def named(results: Any) -> Any:
        names = iter(outputs)
        return _in_order(keyed(results, lambda _: next(names, "output")))

    # AutoGraph is for the model's code, and would print warnings about ours.
    unconverted = tf.autograph.experimental.do_not_convert(named)

    def serve(*tensors: Any) -> Any:
        given = tf.nest.pack_sequence_as(structure, list(tensors))
        return unconverted(model(given, training=False))

    with _weights_settled(tf, model):
        return tf.function(serve, input_signature=specs).get_concrete_function()


@contextmanager
def _weights_settled(tf: Any, model: Any) -> Iterator[None]:
    """A pruned or clustered layer assigns its weights in each call. Here it does so once, ahead."""
    owners = [getattr(layer, "pruning_obj", layer) for layer in model._flatten_layers()]
    updates = [(owner, name) for owner in owners for name in _UPDATES if hasattr(owner, name)]
    with ExitStack() as stack:
        for owner, name in updates:
            getattr(owner, name)()
            vars(owner)[name] = tf.no_op
            stack.callback(vars(owner).pop, name)
        yield


def _input_structure(tf: Any, model: Any) -> Any:
    """A subclassed model knows its inputs only from a call."""
    if inputs := getattr(model, "inputs", None):
        nested = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))
        return nested if nested is not None else inputs[0] if len(inputs) == 1 else inputs
    shapes = list((getattr(model, "_build_shapes_dict", None) or {}).values())
    if len(shapes) == 1 and all(isinstance(size, int | None) for size in shapes[0]):
        return tf.TensorSpec([None, *shapes[0][1:]], model.input_dtype)  # Keras 3 keeps no dtype
    if (recorded := getattr(model, "_saved_model_inputs_spec", None)) is None:
        raise UsageError("the model's inputs are not known", _TRACE)
    return tf.nest.map_structure(lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), recorded)


def _in_order(results: Mapping[str, Any]) -> Sequence[Any]:
    """TensorFlow sorts a dict, but not a named tuple. These names need not be identifiers."""

    class Outputs(tuple[Any, ...]):
        _fields = tuple(results)

        def __new__(cls, *items: Any) -> Outputs:
            return super().__new__(cls, items)

        def __getattr__(self, name: str) -> Any:
            if name not in self._fields:
                raise AttributeError(name)
            return self[self._fields.index(name)]

        def _asdict(self) -> dict[str, Any]:
            return dict(zip(self._fields, self, strict=True))

    return Outputs(*results.values())


def _tables(tf: Any, owner: Any) -> list[Any]:
    if _is_keras(owner):
        members = [x for layer in owner._flatten_layers() for x in vars(layer).values()]
    elif isinstance(owner, tf.__internal__.tracking.Trackable):
        members = tf.train.TrackableView(owner).descendants()
    else:
        return []
    kinds = tf.saved_model.experimental.TrackableResource, tf.saved_model.Asset
    return [x for x in members if isinstance(x, kinds)]
