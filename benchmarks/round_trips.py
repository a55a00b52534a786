"""Round trips of the cases in a folder: python -m benchmarks.round_trips CASES [PATTERN]

A TensorFlow model goes straight to a GraphDef, which must give the same numbers with fewer nodes.
A float .tflite without recurrent state goes to TensorFlow and back, and must give the same numbers
with no more operators. A quantized one must come back with its integer weights and its scales.
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tucano
from benchmarks.harness import cases, operators, print_header, print_row
from tests.support.export import session
from tests.support.lite import interpreter, invoke
from tucano import ops
from tucano.backends.tensorflow.export.names import valid_name
from tucano.errors import TucanoError
from tucano.formats.tensorflow.graph import parse_port
from tucano.frontends.tflite.reader import read_tflite
from tucano.ir import DType

TOLERANCE = 1e-4
SCALE_TOLERANCE = 1e-6
SCHEMES = {DType.INT8: "int8", DType.UINT8: "uint8", DType.INT16: "int16x8"}


def error(actual, expected):
    """The largest difference, over the largest magnitude or 1."""
    errors = [0.0]
    for got, want in zip(map(np.asarray, actual), expected, strict=True):
        if got.shape != want.shape:
            return np.inf
        if want.dtype.kind not in "fc":
            errors.append(0.0 if got.tolist() == want.tolist() else np.inf)
        elif want.size:
            differ = (got != want) & ~(np.isnan(got) & np.isnan(want))
            largest = np.abs(want[np.isfinite(want)]).max(initial=1)
            errors.append(np.abs(got[differ] - want[differ]).max(initial=0) / largest)
    return np.max(errors)


def count_nodes(path):
    if path.is_dir():
        graph = (
            SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
        )
    elif path.suffix == ".pbtxt":
        graph = text_format.Parse(path.read_text(), tf.compat.v1.GraphDef())
    else:
        graph = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    return len(graph.node) + sum(len(function.node_def) for function in graph.library.function)


def to_graph_def(case, scratch):
    spec, target = case.spec, scratch / "model.pb"
    outputs = [output["name"] for output in spec["outputs"]]
    options = {"inputs": {x["name"]: x["shape"] for x in spec["inputs"]}, "outputs": outputs}
    if spec["kind"] == "saved_model":
        options = {"signatures": [spec["signature"]]}
    tucano.convert(case.model, target, **options)

    feeds = {f"{valid_name(name)}:0": array for name, array in case.named_inputs.items()}
    fetches = [f"{valid_name(name)}:{port}" for name, port in map(parse_port, outputs)]
    with session(tf.compat.v1.GraphDef.FromString(target.read_bytes())) as runner:
        actual = runner.run(fetches, feeds)
    with np.load(case.model.with_name("io.npz")) as data:
        difference = error(actual, [data[f"out{i}"] for i in range(len(outputs))])
    before, after = count_nodes(case.model), count_nodes(target)
    holds = after < before and difference <= spec.get("tolerance", TOLERANCE)
    return holds, before, after, f"{difference:.1e}"


def there_and_back(case, scratch, **options):
    tucano.convert(case.model, scratch / "exported")
    tucano.convert(scratch / "exported", scratch / "again.tflite", **options)
    return scratch / "again.tflite"


def run_by_key(path, named):
    """The outputs of a .tflite's main graph by key. Keys are compared as a SavedModel has them."""
    signature = read_tflite(path).signatures[0]
    inputs, outputs = ([plain(key) for key in keys] for keys in signature[2:])
    named = named if isinstance(named, dict) else dict(zip(inputs, named, strict=True))
    results = invoke(interpreter(path.read_bytes()), [named[key] for key in inputs])
    return named, dict(zip(outputs, results, strict=True))


def plain(key):
    return re.sub(r"\W", "_", key)


def float_round_trip(case, scratch):
    again = there_and_back(case, scratch)
    named, expected = run_by_key(case.model, case.inputs)
    _, actual = run_by_key(again, named)
    difference = error([actual[key] for key in expected], expected.values())
    before, after = operators(case.model), operators(again)
    holds = after <= before and difference <= case.spec.get("tolerance", TOLERANCE)
    return holds, before, after, f"{difference:.1e}"


def layers(path):
    """The integer weights of each layer, less their zero points, and the scales around it."""
    found = {}
    for op in read_tflite(path).ops():
        if isinstance(op, ops.Affine) and (grid := op.weights.type.quantization) is not None:
            steps = op.weights.array.astype(np.int16) - grid.zero_point.flat[0]
            grids = [value.type.quantization for value in (op.x, op.weights, op.output)]
            scales = [np.broadcast_to(g.scale, grid.scale.shape).ravel() for g in grids if g]
            found[steps.astype(np.int16).tobytes()] = np.concatenate(scales)
    return found


def scheme_of(model):
    """None unless the model computes on integers."""
    dtypes = (op.output.dtype for op in model.ops() if isinstance(op, ops.Affine))
    return next((SCHEMES[dtype] for dtype in dtypes if dtype in SCHEMES), None)


def quantized_round_trip(case, scratch):
    again = there_and_back(case, scratch, quantize=scheme_of(read_tflite(case.model)))
    before, after = layers(case.model), layers(again)
    kept = [key for key in before if key in after and after[key].shape == before[key].shape]
    difference = max((np.abs(after[key] / before[key] - 1).max() for key in kept), default=np.inf)
    holds = len(kept) == len(before) and difference <= SCALE_TOLERANCE
    return holds, len(before), len(kept), f"{difference:.1e}"


def check_for(case):
    if case.spec["kind"] != "tflite":
        return None if case.spec["kind"] == "keras" else to_graph_def
    model = read_tflite(case.model)
    if any(isinstance(op, ops.StateTensor) for op in model.ops()):
        return None
    if scheme_of(model):
        return quantized_round_trip
    return None if any(op.is_quantized for op in model.ops()) else float_round_trip


def main(folder, pattern=""):
    checks = {case: check_for(case) for case in cases(folder) if re.search(pattern, case.name)}
    tables = {
        to_graph_def: ("to a GraphDef", "nodes", "nodes after", "error"),
        float_round_trip: ("float, there and back", "operators", "operators after", "error"),
        quantized_round_trip: (
            "quantized, there and back",
            "layers",
            "same weights",
            "scale error",
        ),
    }
    failures = 0
    for check, header in tables.items():
        print_header(*header, "holds")
        for case in (case for case in checks if checks[case] is check):
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    holds, *figures = check(case, Path(scratch))
                except (TucanoError, ValueError, tf.errors.OpError) as refusal:
                    holds, figures = False, ["", "", " ".join(str(refusal).split())[:300]]
            failures += not holds
            print_row(case.name, *figures, "yes" if holds else "no")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
