"""Writes a model as a GraphDef or a SavedModel. Both change the model on the way."""

from __future__ import annotations

from tucano.backends.tensorflow.write.graph_def import write_graph_def
from tucano.backends.tensorflow.write.saved_model import write_saved_model

__all__ = ["write_graph_def", "write_saved_model"]
