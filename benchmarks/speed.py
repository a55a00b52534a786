"""Time, peak memory, operators, bytes and latency beside TensorFlow's converter, in one run.

python -m benchmarks.speed INCUMBENT.py ZOO [NAME...]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import TUCANO, geometric_mean, print_header, print_row


def compare(case, rival, work):
    """Prints a row, and returns how many times faster and smaller the conversion was."""
    paths = work / "ours.tflite", work / "theirs.tflite"
    ours = harness.convert(TUCANO, case.model, paths[0], case.flags, repeats=3)
    theirs = harness.convert(rival, case.model, paths[1], case.flags)
    if theirs is None:
        print_row(
            case.name, f"{ours.seconds:.2f} / over 300", "", f"{ours.megabytes:.0f}", *[""] * 4
        )
        return None
    latency = harness.latencies(paths, case.named_inputs)
    ratios = theirs.seconds / ours.seconds, theirs.megabytes / ours.megabytes
    print_row(
        case.name,
        f"{ours.seconds:.2f} / {theirs.seconds:.1f}",
        f"{ratios[0]:.1f}",
        f"{ours.megabytes:.0f} / {theirs.megabytes:.0f}",
        f"{ratios[1]:.1f}",
        " / ".join(str(harness.operators(path)) for path in paths),
        f"{paths[0].stat().st_size / paths[1].stat().st_size:.3f}",
        f"{latency[0] / latency[1]:.2f}",
    )
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("incumbent", type=Path)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*", help="default: every model")
    args = parser.parse_args()
    chosen = [case for case in harness.cases(args.zoo) if case.name in (args.names or [case.name])]
    print_header(
        "model", "seconds", "times faster", "peak MB", "times less", "operators", "size ratio",
        "latency ratio",
    )  # fmt: skip
    with tempfile.TemporaryDirectory() as work:
        rival = harness.incumbent(args.incumbent)
        rows = [row for case in chosen if (row := compare(case, rival, Path(work)))]
    speed, memory = (f"{geometric_mean(column):.1f}" for column in zip(*rows, strict=True))
    print_row("geometric mean", "", speed, "", memory, "", "", "")
    seconds = sorted(harness.measure([*TUCANO, "--help"]).seconds for _ in range(9))[4]
    print(f"\n`tucano --help`: {seconds:.3f} s")


if __name__ == "__main__":
    main()
