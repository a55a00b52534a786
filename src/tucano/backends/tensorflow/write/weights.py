"""Gives each weight a trainable variable, which its copies share."""

from __future__ import annotations

import hashlib
from collections import Counter

import numpy as np

from tucano.backends.tensorflow.export.names import short_name
from tucano.backends.tensorflow.export.nodes import is_weight
from tucano.backends.tensorflow.export.resources import Variable
from tucano.ir import Model, Value


class Weights:
    """Each op rearranges its own copy of a tensor, and each signature has its own tensors.

    Copies are told by their contents. Within a signature they must also have one name, since two
    layers may well start out equal.
    """

    def __init__(self, model: Model) -> None:
        values = {value for op in model.ops() for value in op.operands if is_weight(value)}
        self._copies = Counter((value.name, value.type) for value in values)
        self._compares_all = len(model.signatures) > 1
        self._variables: dict[object, Variable] = {}
        # For the current signature, the names that go with some contents, numbered.
        self._names: dict[object, dict[str, int]] = {}

    def start_signature(self) -> None:
        self._names.clear()

    def variable(self, value: Value) -> Variable:
        key: object = value
        if self._compares_all or self._copies[value.name, value.type] > 1:
            contents = value.type, _digest(value)
            names = self._names.setdefault(contents, {})
            key = contents, names.setdefault(value.name, len(names))
        if key not in self._variables:
            variable = Variable(short_name(value.name) or "weights", value.type, value.constant)
            variable.trainable = True
            self._variables[key] = variable
        return self._variables[key]


def _digest(value: Value) -> bytes:
    assert value.constant is not None
    digest = hashlib.sha256()
    for chunk in value.constant.chunks():
        digest.update(chunk.view(np.uint8).data)
    return digest.digest()
