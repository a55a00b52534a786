"""Operators, bytes and latency beside TensorFlow's converter, on the cases that it gets right.

python -m benchmarks.leanness INCUMBENT.py CASES
"""

import sys
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import TUCANO, geometric_mean, print_header, print_row


def compare(case, rival, work):
    """Prints a row, and returns the ratios of operators, bytes and latency."""
    paths = work / "ours.tflite", work / "theirs.tflite"
    for converter, path in zip((TUCANO, rival), paths, strict=True):
        assert harness.convert(converter, case.model, path, case.flags), case.name
    ours, theirs = map(harness.operators, paths)
    size = paths[0].stat().st_size / paths[1].stat().st_size
    latency = harness.latencies(paths, case.named_inputs)
    slowdown = latency[0] / latency[1]
    print_row(
        case.name, f"{ours} / {theirs}", f"{size:.3f}", f"{latency[0]:.3f}", f"{slowdown:.2f}"
    )
    return ours / theirs, size, slowdown


def main(incumbent, folder):
    chosen = [case for case in harness.cases(folder) if case.spec["baseline"].get("matches")]
    print_header("model", "operators", "size ratio", "latency, ms", "latency ratio")
    with tempfile.TemporaryDirectory() as work:
        rows = [compare(case, harness.incumbent(incumbent), Path(work)) for case in chosen]
    operators, size, latency = map(geometric_mean, zip(*rows, strict=True))
    print_row("geometric mean", f"{operators:.2f}", f"{size:.3f}", "", f"{latency:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
