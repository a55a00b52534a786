"""Each scheme's held-out error and size beside TensorFlow's converter, on the same samples.

python -m benchmarks.quantization INCUMBENT.py REAL_CASES ZOO WORK_FOLDER
"""

import argparse
from collections import defaultdict, namedtuple
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks import harness
from benchmarks.harness import TUCANO, print_header, print_row
from tests.support.lite import invoke

SCHEMES = "float16", "dynamic", "int8", "int16x8"
CALIBRATION, HELD_OUT = 100, 60
# So that both converters quantize the same ops.
NO_GOAL = ["--min-snr", "none"]

Subject = namedtuple("Subject", "name model flags calibration held_out labels")


def variations(x, count, seed):
    """A case has one real input. These are mixtures of shifted, rescaled copies of it."""
    rng = np.random.default_rng(seed)

    def shifted():
        axes = range(1, max(x.ndim - 1, 2))
        return np.roll(x, [rng.integers(x.shape[axis]) for axis in axes], tuple(axes))

    shares, gains = rng.uniform(0, 0.5, count), rng.uniform(0.7, 1, count)
    mixed = [g * ((1 - s) * shifted() + s * shifted()) for s, g in zip(shares, gains, strict=True)]
    return np.concatenate(mixed).astype(np.float32)


def from_case(case):
    x = case.inputs[0]
    data = variations(x, CALIBRATION, 1), variations(x, HELD_OUT, 2)
    return Subject(case.name, case.model, case.flags, *data, None)


def real_subjects(folder):
    """The float cases that TensorFlow converts, with the one input that its script calibrates."""
    for case in harness.cases(folder):
        single = (
            len(case.inputs) == 1 and case.inputs[0].shape[:1] == (1,) and case.inputs[0].ndim > 1
        )
        converts = case.spec["kind"] != "tflite" and case.spec["baseline"].get("matches")
        trained_ranges = any("FakeQuant" in feature for feature in case.spec["features"])
        continuous = single and case.inputs[0].dtype == np.float32 and (case.inputs[0] % 1).any()
        if converts and continuous and not trained_ranges:
            yield from_case(case)


def digit_subjects(work):
    def recurrent():
        import tf_keras

        return [tf_keras.layers.Reshape((8, 8)), tf_keras.layers.LSTM(48)]

    from examples.digits import train

    (images, labels), (held_out, truth) = train.digits()
    cnn, lstm = work / "digits-cnn", work / "digits-lstm"
    if not cnn.exists():
        train.save(train.trained(train.convolutions, epochs=20), cnn, batch=1)
    if not lstm.exists():  # with Keras 2, whose LSTM is the one that TensorFlow can quantize
        import tensorflow as tf
        import tf_keras

        tf_keras.utils.set_random_seed(0)
        scores = tf_keras.layers.Dense(10, activation="softmax")
        model = tf_keras.Sequential([tf_keras.Input((8, 8, 1)), *recurrent(), scores])
        model.compile(tf_keras.optimizers.Adam(1e-2), "sparse_categorical_crossentropy")
        model.fit(images, labels, epochs=25, verbose=0)
        serve = tf.function(model).get_concrete_function(tf.TensorSpec((1, 8, 8, 1)))
        model.save(lstm, save_format="tf", signatures=serve, include_optimizer=False)
    for path in cnn, lstm:
        yield Subject(path.name, path, [], images[:CALIBRATION], held_out, truth)


def outputs(path, samples):
    lite, rows = Interpreter(model_path=str(path)), []
    for sample in samples:
        lite.allocate_tensors()
        lite.reset_all_variables()  # TensorFlow's fused LSTM remembers the sample before
        rows.append(np.concatenate([y.ravel() for y in invoke(lite, [sample[None]])]))
    return np.stack(rows).astype(np.float64)


def signal_to_noise(wanted, got):
    """At most 140 dB, which a model gets whose weights are too few to be quantized."""
    return -10 * np.log10(max(np.square(wanted - got).sum() / np.square(wanted).sum(), 1e-14))


def scheme_flags(scheme, samples):
    calibration = ["--calibration", samples] if scheme.startswith("int") else []
    return ["--quantize", scheme, *calibration]


def compare(subject, rival, work, gains):
    samples, reference = work / f"{subject.name}.npz", work / "float.tflite"
    np.savez(samples, in0=subject.calibration)
    harness.convert(TUCANO, subject.model, reference, subject.flags)
    wanted = outputs(reference, subject.held_out)
    for scheme in SCHEMES:
        flags = [*subject.flags, *scheme_flags(scheme, samples)]
        ours, theirs = work / "ours.tflite", work / f"{subject.name}-{scheme}.tflite"
        assert harness.convert(TUCANO, subject.model, ours, flags + NO_GOAL), (subject.name, scheme)
        if not theirs.exists() and not harness.convert(rival, subject.model, theirs, flags):
            theirs.write_bytes(b"")
        got = outputs(ours, subject.held_out)
        cells = [f"{(ratio := signal_to_noise(wanted, got)):.1f}", "fails", ""]
        if theirs.stat().st_size:
            rival_ratio = signal_to_noise(wanted, outputs(theirs, subject.held_out))
            cells[1:] = f"{rival_ratio:.1f}", f"{ours.stat().st_size / theirs.stat().st_size:.2f}"
            gains[scheme].append(ratio - rival_ratio)
        accuracies = ""
        if subject.labels is not None:
            accuracies = " / ".join(
                f"{(y.argmax(1) == subject.labels).mean():.1%}" for y in (got, wanted)
            )
        print_row(f"{subject.name}, {scheme}", *cells, accuracies)


def speed(case, rival, work):
    subject, samples = from_case(case), work / "speed.npz"
    np.savez(samples, in0=subject.calibration)
    paths = work / "ours.tflite", work / "theirs.tflite"
    print_header(case.name, "tucano", "TensorFlow", "times faster")
    for scheme in "int8", "dynamic":
        flags = [*case.flags, *scheme_flags(scheme, samples)]
        ours = harness.convert(TUCANO, case.model, paths[0], flags + NO_GOAL).seconds
        theirs = harness.convert(rival, case.model, paths[1], flags).seconds
        print_row(
            f"{scheme}: conversion, s", f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}"
        )
        ours, theirs = harness.latencies(paths, {"": case.inputs[0]})
        print_row(f"{scheme}: latency, ms", f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "incumbent", "real", "zoo", "work":
        parser.add_argument(name, type=Path)
    parser.add_argument("--part", choices=["quality", "speed"])
    args = parser.parse_args()
    args.work.mkdir(exist_ok=True)  # TensorFlow's results are kept there for the next run
    rival, gains = harness.incumbent(args.incumbent), defaultdict(list)
    if args.part != "speed":
        subjects = [*digit_subjects(args.work), *real_subjects(args.real)]
        print_header("model", "tucano, dB", "TensorFlow, dB", "size ratio", "accuracy / float")
        for subject in subjects:
            compare(subject, rival, args.work, gains)
        print_header("scheme", "mean gain, dB", "least gain, dB")
        for scheme, values in gains.items():
            print_row(scheme, f"{np.mean(values):+.1f}", f"{min(values):+.1f}")
    if args.part != "quality":
        speed(harness.Case(args.zoo / "mobilenet-v2"), rival, args.work)


if __name__ == "__main__":
    main()
