"""The enums and small classes of `tf.lite`."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np

from tucano.errors import suggestion


class Optimize(enum.Enum):
    """The values of a converter's `optimizations`."""

    DEFAULT = "DEFAULT"
    OPTIMIZE_FOR_SIZE = "OPTIMIZE_FOR_SIZE"
    OPTIMIZE_FOR_LATENCY = "OPTIMIZE_FOR_LATENCY"
    EXPERIMENTAL_SPARSITY = "EXPERIMENTAL_SPARSITY"


class OpsSet(enum.Enum):
    """The values of `target_spec.supported_ops`."""

    TFLITE_BUILTINS = "TFLITE_BUILTINS"
    SELECT_TF_OPS = "SELECT_TF_OPS"
    TFLITE_BUILTINS_INT8 = "TFLITE_BUILTINS_INT8"
    EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8 = (
        "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
    )
    EXPERIMENTAL_STABLEHLO_OPS = "EXPERIMENTAL_STABLEHLO_OPS"


class RepresentativeDataset:
    """Wraps a function that yields calibration samples."""

    def __init__(self, input_gen: Callable[[], Iterable[Any]]) -> None:
        self.input_gen = input_gen


class KnownAttributes:
    """Warns of an attribute that means nothing, where TensorFlow would ignore it."""

    _DEFAULTS: ClassVar[dict[str, Any]]

    def __init__(self) -> None:
        vars(self).update(deepcopy(self._DEFAULTS))

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self) and not hasattr(type(self), name):
            hint = suggestion(name, self._DEFAULTS)
            warnings.warn(f"{type(self).__name__} has no attribute {name!r}. {hint}", stacklevel=2)
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")


class TargetSpec(KnownAttributes):
    """The ops and types that the result may use."""

    _DEFAULTS: ClassVar[dict[str, Any]] = {
        "supported_ops": {OpsSet.TFLITE_BUILTINS},
        "supported_types": set(),
        "experimental_select_user_tf_ops": set(),
        "experimental_supported_backends": None,
        "_experimental_supported_accumulation_type": None,
    }

    def __init__(
        self,
        supported_ops: Iterable[Any] | None = None,
        supported_types: Iterable[Any] | None = None,
        experimental_select_user_tf_ops: Iterable[str] | None = None,
        experimental_supported_backends: Iterable[str] | None = None,
    ) -> None:
        super().__init__()
        self.supported_ops = supported_ops or self._DEFAULTS["supported_ops"].copy()
        self.supported_types = supported_types or set()
        self.experimental_select_user_tf_ops = experimental_select_user_tf_ops or set()
        self.experimental_supported_backends = experimental_supported_backends


def names(members: Any) -> set[str]:
    """Of our enums, TensorFlow's or plain strings; one member stands for a set of it."""
    members = [members] if isinstance(members, str | enum.Enum) else members or ()
    return {getattr(member, "name", member) for member in members}


def dtype_name(dtype: Any) -> str:
    """Of a TensorFlow or NumPy dtype, or a string."""
    if isinstance(dtype, str) and dtype == "int4":  # NumPy has no such type
        return dtype
    return str(getattr(dtype, "name", None) or np.dtype(dtype).name)
