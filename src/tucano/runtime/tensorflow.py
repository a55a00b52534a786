"""Runs a model in TensorFlow or Keras, where they are installed. Use it through `Remote`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tucano.ir import Array

NAME = "TensorFlow"


class GraphSession:
    """A serialized GraphDef, or the folder of a SavedModel, run exactly as it is written."""

    def __init__(self, model: bytes | str, tags: Sequence[str]) -> None:
        import tensorflow as tf

        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.Graph().as_default() as graph:
            self._session = tf.compat.v1.Session(config=config)
            if isinstance(model, bytes):
                tf.import_graph_def(tf.compat.v1.GraphDef.FromString(model), name="")
                fillers = ("InitializeTable", "LookupTableImport")
                self._session.run(
                    [op for op in graph.get_operations() if op.type.startswith(fillers)]
                )
            else:
                tf.compat.v1.saved_model.load(self._session, tags, model, clear_devices=True)
        self._graph = graph

    def run(self, feeds: Mapping[str, Array], fetches: list[str]) -> list[Array]:
        for name in feeds:
            if self._graph.get_tensor_by_name(name).dtype.name == "string":
                feeds = {**feeds, name: feeds[name].astype(object)}
        return [_plain(result) for result in self._session.run(fetches, feeds)]


class TracedSession:
    """A v2 SavedModel without signatures, whose traced functions are called."""

    def __init__(self, folder: str) -> None:
        import tensorflow as tf

        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        self._root = tf.saved_model.load(folder)

    def run(self, attribute: str, trace: int, inputs: list[Array]) -> list[Array]:
        """The inputs and the outputs are flat."""
        import tensorflow as tf

        function = getattr(self._root, attribute) if attribute else self._root
        concrete = getattr(function, "concrete_functions", [function])[trace]
        arrays = iter(inputs)
        positional, named = tf.nest.map_structure(
            lambda x: tf.constant(next(arrays), x.dtype) if isinstance(x, tf.TensorSpec) else x,
            concrete.structured_input_signature,
        )
        results = tf.nest.flatten(function(*positional, **named))
        return [_plain(y.numpy()) for y in results if tf.is_tensor(y)]


class KerasSession:
    """Only for files whose layers tucano has read, so that none of them holds code."""

    def __init__(self, path: str, keras_2: bool, weights: str | None, layers: str | None) -> None:
        """`layers` is JSON that takes the place of the file, and `weights` another file."""
        import tensorflow as tf

        if keras_2:
            import tf_keras as keras
        else:
            import keras
        if layers is None:
            self._model = keras.models.load_model(path, compile=False, safe_mode=True)
        else:
            self._model = keras.models.model_from_json(layers)
        if weights is not None:
            self._model.load_weights(weights)
        # As a graph, like `predict`: some layers, such as Resizing, give other types when eager.
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        self._call = tf.function(self._model, autograph=False)

    def run(self, inputs: list[Array]) -> list[Array]:
        import tensorflow as tf

        structure = getattr(self._model, "input", None) if len(inputs) > 1 else None
        structure = getattr(self._model, "_inputs_struct", structure)
        tensors = [tf.constant(array) for array in inputs]
        packed = (
            tf.nest.pack_sequence_as(structure, tensors) if structure is not None else tensors[0]
        )
        return [_plain(y) for y in tf.nest.flatten(self._call(packed, training=False))]


def _plain(result: Any) -> Array:
    array = np.asarray(result, object if isinstance(result, bytes) else None)
    return array[array.dtype.names[0]] if array.dtype.names else array  # qint8 and its kin
