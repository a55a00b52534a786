"""Trained int8 models through Vela beside TensorFlow's converter, and their held-out error.

python -m benchmarks.ethos_u WORK_FOLDER
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import tf_keras

import tucano
from benchmarks.harness import print_header, print_row
from benchmarks.quantization import signal_to_noise
from examples.digits.train import digits
from tests.support import npu_models
from tests.support.lite import interpreter, invoke
from tests.support.runtimes import real_results_in_micro
from tests.support.vela import compile_with_vela

CALIBRATION = 100


@contextmanager
def silenced():
    """Vela prints from C++."""
    sys.stdout.flush()
    saved = os.dup(1)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def by_tensorflow(path, samples):
    """None if the converter crashes, as it does on a loop."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            return pool.submit(npu_models.converted_by_tensorflow, path, samples).result()
        except BrokenProcessPool:
            return None


def real_results_in_litert(data, samples):
    """TensorFlow's results may have a GELU, which Micro lacks, or state that has to be reset."""
    lite, rows = interpreter(data), []
    lite.allocate_tensors()
    (taken,), (given,) = lite.get_input_details(), lite.get_output_details()
    (step_in, zero_in), (step_out, zero_out) = taken["quantization"], given["quantization"]
    for x in samples:
        lite.reset_all_variables()
        (y,) = invoke(lite, [np.clip(np.round(x / step_in) + zero_in, -128, 127).astype(np.int8)])
        rows.append((y.astype(np.float64) - zero_out) * step_out)
    return np.stack(rows)


def on_the_npu(data):
    with silenced():
        compiled = compile_with_vela(data)
    return compiled.on_cpu.total(), f"{compiled.cycles:,}", f"{compiled.flash_kib:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="keeps trained models and TensorFlow's results")
    work = parser.parse_args().work
    work.mkdir(exist_ok=True)
    (images, labels), (held_out, truth) = digits()
    samples, held_out = images[:CALIBRATION], held_out[:, None]
    errors = []
    print_header("model", "CPU operators", "cycles", "flash, KiB", "dB", "accuracy / float")
    for body in npu_models.BODIES:
        path, rival = (work / f"{body.__name__}.{suffix}" for suffix in ("h5", "tf.tflite"))
        if not path.exists():
            npu_models.trained(tf_keras, body, images, labels).save(path)
        if not rival.exists():
            rival.write_bytes(by_tensorflow(path, samples) or b"")
        wanted = real_results_in_micro(tucano.convert(path, target_runtime="micro").data, held_out)

        def convert(runtime, scheme, path=path, wanted=wanted):
            options = {"calibration": samples, "integer_only": True, "min_snr": None}
            options["io_type"] = scheme.removesuffix("x8")
            data = tucano.convert(path, target_runtime=runtime, quantize=scheme, **options).data
            found = real_results_in_micro(data, held_out)
            return data, found, f"{signal_to_noise(wanted, found):.1f}"

        data, found, ratio = convert("ethos-u", "int8")
        ours, theirs = [*on_the_npu(data), ratio], ["crashes", "-", "-", "-"]
        if data := rival.read_bytes():
            ratio = signal_to_noise(wanted, real_results_in_litert(data, held_out))
            theirs = [*on_the_npu(data), f"{ratio:.1f}"]
        scores = " / ".join(f"{(y[:, 0].argmax(1) == truth).mean():.1%}" for y in (found, wanted))
        pairs = [f"{one} / {other}" for one, other in zip(ours, theirs, strict=True)]
        print_row(body.__name__, *pairs, scores)
        others = [("micro", "int8"), ("micro", "int16x8"), ("ethos-u", "int16x8")]
        *on_micro, (data, _, ratio) = (convert(*pair) for pair in others)
        errors.append([body.__name__, *(db for *_, db in on_micro), ratio, *on_the_npu(data)[:2]])
    wide = "Ethos-U int16x8, dB", "its CPU operators", "its cycles"
    print_header("model", "Micro int8, dB", "Micro int16x8, dB", *wide)
    for row in errors:
        print_row(*row)


if __name__ == "__main__":
    main()
