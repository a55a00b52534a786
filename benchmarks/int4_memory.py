"""The memory that `--quantize int4` takes, beside that of running the model.

python -m benchmarks.int4_memory WORK_FOLDER [--blocks N]
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.harness import TUCANO, print_header, print_row
from tests.support.networks import tflite_of
from tests.support.small_weights import layer, normal
from tucano import ops

WIDTH, HIDDEN, TOKENS = 1024, 4096, 32
_RUN = """
import sys
from ai_edge_litert.interpreter import Interpreter
lite = Interpreter(sys.argv[1])
lite.allocate_tensors()
lite.invoke()
"""


def network(b, x, blocks):
    for i in range(blocks):
        hidden = layer(b, x, normal(HIDDEN, WIDTH, seed=2 * i) / 32, "up", ops.Activation.RELU)
        x = x + layer(b, hidden, normal(WIDTH, HIDDEN, seed=2 * i + 1) / 256, "down")
    return x


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--blocks", type=int, default=6, help="of two layers of 16 MB each")
    args = parser.parse_args()
    args.work.mkdir(exist_ok=True)
    source, samples = args.work / "float.tflite", args.work / "samples.npy"
    rows = normal(24, TOKENS, WIDTH, seed=1000)
    source.write_bytes(tflite_of(lambda b, x: network(b, x, args.blocks), rows[:1]))
    np.save(samples, rows)

    def converting(*flags):
        return harness.convert(TUCANO, source, args.work / "result.tflite", flags)

    costs = {
        "rewriting it in float": converting(),
        "`int4`": converting("--quantize=int4"),
        "running it in the interpreter": harness.measure([sys.executable, "-c", _RUN, source]),
        "`int4` with 24 samples": converting("--quantize=int4", "--calibration", samples),
    }
    print_header(f"{2 * args.blocks} layers of 16 MB", "CPU seconds", "peak MB of a process")
    for name, cost in costs.items():
        print_row(name, f"{cost.cpu_seconds:.1f}", f"{cost.megabytes:.0f}")


if __name__ == "__main__":
    main()
