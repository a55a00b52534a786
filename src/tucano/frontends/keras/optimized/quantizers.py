"""What each of the library's QuantizeConfigs rounds, and how. A file holds only its name."""

from __future__ import annotations

from typing import Any, NamedTuple

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, conformed
from tucano.frontends.keras.architecture import Layer

_WITH_VARIABLES = "LastValueQuantizer", "MovingAverageQuantizer", "AllValuesQuantizer"
_FOR_LAYERS = "QuantizeConfig", "ConvQuantizeConfig", "ConvTransposeQuantizeConfig"
# An Activation layer's result gets a range only with these.
_UNBOUNDED = "relu", "relu6", "swish", "gelu"


class Quantizer(NamedTuple):
    """Its range is in two variables, unless it is `fixed`."""

    bits: int
    narrow: bool = False
    fixed: tuple[float, float] | None = None


class Rounding(NamedTuple):
    """The quantizers of one layer."""

    weights: dict[str, Quantizer] = {}  # noqa: RUF012
    activation: Quantizer | None = None
    output: Quantizer | None = None


def quantizer_of(entry: Any) -> Quantizer | None:
    """Of a serialized quantizer. None if it changes nothing."""
    kind, config = ("NoQuantizer", {}) if entry is None else _opened("quantizer", entry)
    if kind == "NoQuantizer":
        return None
    if kind == "FixedQuantizer":
        return _fixed(config)
    if kind not in _WITH_VARIABLES:
        raise _unknown(kind)
    narrow = conformed("narrow_range", config.get("narrow_range"), bool)
    return Quantizer(_bits(config, "num_bits"), bool(narrow))


def rounding_of(wrapper: Layer) -> Rounding:
    """What a QuantizeWrapper does to the layer that it holds."""
    try:
        return _rounding(wrapper.config["quantize_config"], wrapper.children[0])
    except UnsupportedError as error:
        error.at(node=wrapper.name)
        raise


def rounded_weights(wrapper: Layer) -> list[str]:
    return list(rounding_of(wrapper).weights)


def function_name(activation: Any) -> Any:
    """Of one that is saved as its name, or as a serialized function."""
    return activation.get("config") if isinstance(activation, dict) else activation


def _rounding(entry: Any, layer: Layer) -> Rounding:
    kind, config = _opened("quantize_config", entry)
    if kind == "NoOpQuantizeConfig":
        return Rounding()
    if kind == "OutputOnlyConfig":
        return _rounding(config.get("quantize_config"), layer)._replace(weights={})
    if kind == "FixedQuantizeConfig":
        weights, activation, output = _rounding(config.get("config"), layer)
        return Rounding(weights, activation and _fixed(config), output and _fixed(config))
    scheme, role = kind[: len("Default8Bit")], kind[len("Default8Bit") :]
    if scheme not in ("Default8Bit", "DefaultNBit"):
        raise _unknown(kind)
    ranged = Quantizer(_bits(config, "num_bits_activation"))
    output = ranged if config.get("quantize_output", True) else None
    if role == "OutputQuantizeConfig":
        return Rounding(output=output)
    if role == "ActivationQuantizeConfig":
        name = function_name(layer.config.get("activation"))
        return Rounding(output=output if name in _UNBOUNDED else None)
    activations = conformed("activation_attrs", config.get("activation_attrs", []), list)
    if role not in _FOR_LAYERS or activations not in ([], ["activation"]):
        raise _unknown(kind)
    names = conformed("weight_attrs", config.get("weight_attrs"), list[str])
    symmetric = Quantizer(_bits(config, "num_bits_weight"), narrow=True)
    return Rounding(dict.fromkeys(names, symmetric), ranged if activations else None, output)


def _opened(name: str, entry: Any) -> tuple[str, dict[str, Any]]:
    """The class and the configuration of a serialized object."""
    kind = conformed(name, conformed(name, entry, dict).get("class_name"), str)
    module = entry.get("module", "tensorflow_model_optimization")
    if not str(module).startswith("tensorflow_model_optimization"):
        raise _unknown(kind)
    return kind, conformed(name, entry.get("config"), dict)


def _bits(config: dict[str, Any], key: str) -> int:
    bits: int = conformed(key, config.get(key, 8), int)
    if not 2 <= bits <= 16:
        raise UnsupportedError(f"its {key} is {bits}, not from 2 to 16")
    return bits


def _fixed(config: dict[str, Any]) -> Quantizer:
    """The library rounds to 8 bits here, whatever its `num_bits` says."""
    low, high = (conformed(key, config.get(key), float) for key in ("init_min", "init_max"))
    return Quantizer(8, bool(config.get("narrow_range")), (low, high))


def _unknown(kind: str) -> UnsupportedError:
    cause = f"{kind} is a class of your own, and the file does not say what it rounds"
    return UnsupportedError(cause, EXPORT_INSTEAD)
