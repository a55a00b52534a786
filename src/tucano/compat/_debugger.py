"""`lite.experimental.QuantizationDebugger`, which runs a model with NumericVerify ops."""

from __future__ import annotations

import csv
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from tucano.api.sources import model_file
from tucano.callers import rewording_errors
from tucano.compat._converter import Converter
from tucano.compat.convert import quantize_selectively
from tucano.errors import UsageError
from tucano.formats.tflite.custom_options import NUMERIC_VERIFY, read_flexbuffer_map
from tucano.formats.tflite.model_reader import StoredModel
from tucano.frontends.tflite.reader import read_tflite
from tucano.ir import Array
from tucano.runtime.arrays import as_mapping, by_input, fit, real_values
from tucano.runtime.litert import LiteSession

_Metrics: TypeAlias = Mapping[str, Callable[..., Any]]
_Path: TypeAlias = str | os.PathLike[str]

_LAYER_METRICS: _Metrics = {
    "num_elements": np.size,
    "stddev": np.std,
    "mean_error": np.mean,
    "max_abs_error": lambda errors: np.abs(errors).max(),
    "mean_squared_error": lambda errors: np.square(errors).mean(),
}


@dataclass
class QuantizationDebugOptions:
    """More metrics, each by its name, and what is to stay in float.

    A layer's metric takes its errors. A direct one takes the floats, the integers, the scale and
    the zero point. A model's takes the float model's outputs and the quantized one's.
    """

    layer_debug_metrics: _Metrics | None = None
    model_debug_metrics: _Metrics | None = None
    layer_direct_compare_metrics: _Metrics | None = None
    denylisted_ops: Sequence[str] | None = None
    denylisted_nodes: Sequence[str] | None = None
    fully_quantize: bool = False

    def __post_init__(self) -> None:
        groups = (
            self.layer_debug_metrics,
            self.model_debug_metrics,
            self.layer_direct_compare_metrics,
        )
        names = [name for group in groups for name in group or ()]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"two metrics are called {repeated[0]!r}", "Rename one.")


class _Layer(NamedTuple):
    """The last three are numbers of tensors, and the others are columns of the dump."""

    op_name: str
    tensor_name: str
    scale: float
    zero_point: int
    tensor_idx: int
    reference: int
    errors: int


class QuantizationDebugger:
    """Measures what each layer loses, given a `converter` or a debug model, TensorFlow's too."""

    def __init__(
        self,
        quant_debug_model_path: _Path | None = None,
        quant_debug_model_content: bytes | None = None,
        float_model_path: _Path | None = None,
        float_model_content: bytes | None = None,
        debug_dataset: Callable[[], Iterable[Any]] | None = None,
        debug_options: QuantizationDebugOptions | None = None,
        converter: Converter | None = None,
    ) -> None:
        self.converter = converter and converter._for_integers()
        self.options = debug_options or QuantizationDebugOptions()
        self._debug_model = quant_debug_model_path or quant_debug_model_content
        self._float_model = float_model_path or float_model_content
        self._dataset = getattr(debug_dataset, "input_gen", debug_dataset)
        self._layers: dict[str, _Layer] = {}
        # Averages over the samples, once it has been `run`.
        self.layer_statistics: dict[str, dict[str, float]] | None = None
        self.model_statistics: dict[str, float] | None = None
        if not (converter or self._debug_model):
            remedy = "Pass converter, or quant_debug_model_content."
            raise UsageError("there is no model to debug", remedy)

    def get_nondebug_quantized_model(self) -> bytes:
        """The converter's result, with what the options list left in float."""
        return self._quantized(None)

    def get_debug_quantized_model(self) -> bytes:
        """The same, with a NumericVerify op for each quantized tensor."""
        return self._quantized("layer")

    def _quantized(self, numeric_verify: str | None) -> bytes:
        if self.converter is None:
            raise UsageError("the debugger has no converter", "Pass converter when you make it.")
        options = self.options
        denied = [*(options.denylisted_ops or ()), *(options.denylisted_nodes or ())]
        io_type = "int8" if options.fully_quantize else "float32"
        return quantize_selectively(self.converter, denied, io_type, numeric_verify)

    def run(self) -> None:
        """Fill in `layer_statistics` and, given metrics for it, `model_statistics`."""
        if self._dataset is None:
            raise UsageError("there are no samples to debug on", "Pass debug_dataset.")
        model_metrics = self.options.model_debug_metrics or {}
        float_model = self._reference() if model_metrics else None
        debug_model = self.get_debug_quantized_model() if self.converter else self._debug_model
        by_layer: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        by_metric, count = defaultdict(list), 0
        with _opened(debug_model) as quantized, _opened(float_model) as reference:
            assert quantized is not None
            self._layers = _verified_layers(quantized.path)
            for sample in quantized.own_samples(self._dataset()):
                outputs, count = quantized.call(sample), count + 1
                for name, layer in self._layers.items():
                    for metric, result in self._measured(quantized.session, layer):
                        by_layer[name][metric].append(result)
                expected = reference and reference.call(sample)
                for metric, function in model_metrics.items():
                    by_metric[metric].append(function(expected, outputs))
        if not count:
            cause = "debug_dataset has no samples for the first signature"
            raise UsageError(cause, "Pass a function that yields them anew.")
        self.layer_statistics = {name: _averages(found) for name, found in by_layer.items()}
        self.model_statistics = _averages(by_metric) or None

    def _reference(self) -> object:
        if self.converter is not None:
            return self.converter._as_float().convert()
        if self._float_model is None:
            raise UsageError(
                "model_debug_metrics need the float model", "Pass float_model_content."
            )
        return self._float_model

    def _measured(self, session: LiteSession, layer: _Layer) -> Iterator[tuple[str, float]]:
        if not (errors := session.tensor(layer.errors)).size:
            return
        for name, function in self._layer_metrics.items():
            yield name, function(errors)
        for name, function in (self.options.layer_direct_compare_metrics or {}).items():
            floats, integers = session.tensor(layer.reference), session.tensor(layer.tensor_idx)
            # A zero point of NumPy's, so that subtracting it from the integers cannot overflow.
            yield name, function(floats, integers, layer.scale, np.int32(layer.zero_point))

    @property
    def _layer_metrics(self) -> _Metrics:
        return {**_LAYER_METRICS, **(self.options.layer_debug_metrics or {})}

    def layer_statistics_dump(self, file: IO[str]) -> None:
        """Write them as CSV, a row for each layer."""
        metrics = [*self._layer_metrics, *(self.options.layer_direct_compare_metrics or ())]
        columns = ["op_name", "tensor_idx", *metrics, "scale", "zero_point", "tensor_name"]
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        for name, found in (self.layer_statistics or {}).items():
            writer.writerow(self._layers[name]._asdict() | found)


def _averages(results: Mapping[str, list[float]]) -> dict[str, float]:
    return {name: float(np.nanmean(values)) for name, values in results.items()}


class _Running:
    """An interpreter that takes and gives real values, and keeps its inner tensors."""

    def __init__(self, path: Path) -> None:
        model = read_tflite(path)
        self.path, self._signature, self._twins = path, model.signatures[0], model.twins()
        self.session = LiteSession(str(path), xnnpack=False, keep_tensors=True)

    def own_samples(self, samples: Iterable[Any]) -> Iterator[Any]:
        """Those of the main graph, where samples come in pairs with a signature's key."""
        for sample in samples:
            if not (isinstance(sample, tuple) and len(sample) == 2 and isinstance(sample[0], str)):
                yield sample
            elif self._twins.get(sample[0]) == self._signature.key:
                yield sample[1]

    def call(self, sample: Any) -> list[Array]:
        keys, graph = self._signature.input_keys, self._signature.graph
        given = by_input(as_mapping(sample), keys, [x.name for x in graph.inputs])
        arrays = map(fit, given, [x.type for x in graph.inputs], keys)
        results = self.session.run(None, dict(zip(keys, arrays, strict=True)), [])
        return list(map(real_values, results, [y.type for y in graph.outputs]))


@contextmanager
def _opened(model: object) -> Iterator[_Running | None]:
    if model is None:
        yield None
        return
    with rewording_errors(), model_file(model) as path:
        yield _Running(path)


def _verified_layers(path: Path) -> dict[str, _Layer]:
    """By the name of each NumericVerify op's result."""
    graph, layers = StoredModel(path).subgraphs[0], {}
    producers = {index: op.name for op in graph.operators for index in op.outputs}
    for op in graph.operators:
        if op.name != NUMERIC_VERIFY or not isinstance(op.options, bytes):
            continue
        (quantized, reference), (errors,) = op.inputs, op.outputs
        name, quantization = graph.tensors[errors].name, graph.tensors[quantized].quantization
        node = (read_flexbuffer_map(op.options) or {}).get("node")
        layers[name] = _Layer(
            op_name=producers.get(quantized, ""),
            tensor_name=node or graph.tensors[quantized].name,
            scale=quantization.scale.item(0) if quantization else 1.0,
            zero_point=quantization.zero_point.item(0) if quantization else 0,
            tensor_idx=quantized,
            reference=reference,
            errors=errors,
        )
    if not layers:
        remedy = "Pass converter, or what its get_debug_quantized_model() gave."
        raise UsageError(
            "the model has no NumericVerify op, so no quantized layer to debug", remedy
        )
    return layers
