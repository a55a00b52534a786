"""From a TensorFlow program to the IR: cut, prune, inline, lower, and freeze the variables."""

from __future__ import annotations

from tucano.frontends.tensorflow.importer.cuts import Cut, Input, resolve_cuts
from tucano.frontends.tensorflow.importer.model import import_program

__all__ = ["Cut", "Input", "import_program", "resolve_cuts"]
