"""Operators and bytes of the cases that TensorFlow's converter gets right, beside its results.

python -m benchmarks.leanness CASES
"""

import sys
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import TUCANO, geometric_mean, print_header, print_row


def main(folder):
    print_header("model", "operators", "TensorFlow's", "size ratio")
    ratios = []
    with tempfile.TemporaryDirectory() as work:
        target = Path(work, "model.tflite")
        for case in harness.cases(folder):
            if (baseline := case.spec["baseline"]).get("matches"):
                harness.convert(TUCANO, case.model, target, case.flags)
                count, size = harness.operators(target), target.stat().st_size / baseline["bytes"]
                ratios.append((count / baseline["operators"], size))
                print_row(case.name, count, baseline["operators"], f"{size:.3f}")
    operators, size = map(geometric_mean, zip(*ratios, strict=True))
    print_row("geometric mean of the ratios", f"{operators:.2f}", 1, f"{size:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
