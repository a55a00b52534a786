"""Stands in for `tf.lite`. docs/migration.md says what each attribute does here."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, Self

from tucano.compat import experimental
from tucano.compat._converter import Converter
from tucano.compat._options import OpsSet, Optimize, RepresentativeDataset, TargetSpec
from tucano.errors import UnsupportedError, UsageError
from tucano.frontends.keras.live import Owned

__all__ = [  # noqa: F822  (`__getattr__` has the rest)
    "Interpreter",
    "OpHint",
    "OpsSet",
    "Optimize",
    "RepresentativeDataset",
    "TFLiteConverter",
    "TargetSpec",
    "experimental",
]


class TFLiteConverter(Converter):
    """Make one with a `from_` method, set its attributes, and call `convert`."""

    def __init__(self, funcs: Sequence[Any], trackable_obj: object = None) -> None:
        if not funcs:
            raise UsageError("no function was given", "Pass a list of concrete functions.")
        keys = [os.fsdecode(f.graph.name) for f in funcs] if len(funcs) > 1 else ["serving_default"]
        super().__init__(Owned(dict(zip(keys, funcs, strict=True)), trackable_obj))

    @classmethod
    def from_concrete_functions(cls, funcs: Sequence[Any], trackable_obj: object = None) -> Self:
        return cls(funcs, trackable_obj)

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: str | os.PathLike[str],
        signature_keys: Sequence[str] | None = None,
        tags: Iterable[str] | None = None,
    ) -> Self:
        converter = cls._of(saved_model_dir, signatures=signature_keys or (), tags=tags)
        converter.saved_model_dir = saved_model_dir
        return converter

    @classmethod
    def from_keras_model(cls, model: object) -> Self:
        return cls._of(model)

    @classmethod
    def experimental_from_jax(cls, serving_funcs: object, inputs: object) -> NoReturn:
        remedy = "Use tucano.convert(jax.export.export(jax.jit(function))(*inputs))."
        raise UnsupportedError("tucano has no counterpart of experimental_from_jax", remedy)


def __getattr__(name: str) -> Any:
    """What needs a slow import."""
    if name == "OpHint":
        from tucano.frontends.tensorflow.hints.authoring import OpHint

        return OpHint
    if name != "Interpreter":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tucano.runtime.litert import require

    require("lite.Interpreter")
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter
