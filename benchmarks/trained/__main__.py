"""Quantizes trained models with tucano, TensorFlow's converter and litert-quantizer.

python -m benchmarks.trained [MODEL:SCHEME ...] [--models FOLDER] [--work FOLDER]

The first run installs the peers and downloads the weights. What the peers wrote is kept in the work
folder, so a later run converts with tucano alone.
"""

import argparse
import hashlib
import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks import harness
from benchmarks.harness import TUCANO, print_header, print_row
from benchmarks.trained.environment import peers_python, run

FLAGS = {
    "int8": ["--quantize=int8"],
    "integer-only": ["--quantize=int8", "--integer-only"],
    "dynamic": ["--quantize=dynamic"],
    "int4": ["--quantize=int4"],
}
# The schemes that each peer has.
PEERS = {
    "TensorFlow": ("int8", "integer-only", "dynamic"),
    "litert-quantizer": ("int8", "dynamic", "int4"),
}
TIME_LIMIT_S = 900


def agreement(wanted, got):
    """The share of samples, or of tokens, with the float model's first choice."""
    (name,) = wanted
    return np.mean(wanted[name].argmax(-1) == got[name].argmax(-1))


def cosine(wanted, got):
    (name,) = wanted
    lengths = np.linalg.norm(wanted[name], axis=-1) * np.linalg.norm(got[name], axis=-1)
    return np.mean((wanted[name] * got[name]).sum(-1) / np.maximum(lengths, 1e-12))


def note_f1(wanted, got):
    """Of the frames in which each pitch sounds, at Basic Pitch's own threshold."""
    sounding = np.array([wanted["note"], got["note"]]) > 0.3
    return 2 * sounding.all(0).sum() / sounding.sum()


SCORES = {
    "resnet18": agreement,
    "mobilenet-v3": agreement,
    "minilm": cosine,
    "distilgpt2": agreement,
    "magika": agreement,
    "basic-pitch": note_f1,
}
ROWS = [*(f"{model}:int8" for model in SCORES), "distilgpt2:dynamic", "minilm:int4"]


def built(folder, work):
    """A folder with float.tflite, calibration.npz and held_out.npz, made if it lacks them."""
    if not (folder / "float.tflite").exists():
        run([peers_python(work), "-m", "benchmarks.trained.build", folder.name, folder], work)
        source = next(folder.glob("source.*"), folder / "saved_model")
        with np.load(folder / "held_out.npz") as data:
            shapes = [f"--input={name}=1,{_commas(data[name].shape[1:])}" for name in data]
        run([*TUCANO, "convert", source, "-o", folder / "float.tflite", *shapes], work)
    return folder


def _commas(sizes):
    return ",".join(map(str, sizes))


@cache
def kept_in(folder, work):
    """Where the results for this very model and its samples are kept."""
    digest = hashlib.sha256()
    for name in "float.tflite", "calibration.npz":
        with open(folder / name, "rb") as file:
            hashlib.file_digest(file, lambda: digest)
    (kept := work / f"{folder.name}-{digest.hexdigest()[:8]}").mkdir(exist_ok=True)
    return kept


def saved_model(folder, work):
    """TensorFlow's converter reads no .tflite. A model that has no SavedModel is exported."""
    if (folder / "saved_model").exists():
        return folder / "saved_model"
    if not (exported := kept_in(folder, work) / "saved_model").exists():
        run([*TUCANO, "convert", folder / "float.tflite", "-o", exported], work)
    return exported


def with_tucano(folder, scheme, target):
    flags = [*FLAGS[scheme], "--calibration", folder / "calibration.npz"]
    cost = harness.measure(
        [*TUCANO, "convert", folder / "float.tflite", "-o", target, *flags], TIME_LIMIT_S
    )
    return cost and cost.cpu_seconds


def with_peer(peer, folder, scheme, target, work):
    """The CPU seconds that it took, now or in an earlier run. None if it failed."""
    if not (record := target.with_suffix(".json")).exists():
        source = saved_model(folder, work) if peer == "TensorFlow" else folder / "float.tflite"
        command = [peers_python(work), "-m", "benchmarks.trained.peers", peer, scheme, source]
        cost = harness.measure([*command, folder / "calibration.npz", target], TIME_LIMIT_S)
        record.write_text(json.dumps(cost and cost.cpu_seconds))
    return json.loads(record.read_text())


@cache
def held_out(folder):
    return dict(np.load(folder / "held_out.npz"))


def outputs(path, folder):
    """On the held-out samples, by name. None if the interpreter cannot run the file."""
    data = held_out(folder)
    try:
        runner = Interpreter(str(path), num_threads=1).get_signature_runner()
        rows = [
            _call(runner, dict(zip(data, sample, strict=True)))
            for sample in zip(*data.values(), strict=True)
        ]
    except (RuntimeError, ValueError):
        return None
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def _call(runner, sample):
    return runner(**{name: array[None] for name, array in sample.items()})


def compare(folder, scheme, work):
    paths = {tool: kept_in(folder, work) / f"{scheme}-{tool}.tflite" for tool in ("tucano", *PEERS)}
    seconds = {"tucano": with_tucano(folder, scheme, paths["tucano"])}
    for peer in (peer for peer, schemes in PEERS.items() if scheme in schemes):
        seconds[peer] = with_peer(peer, folder, scheme, paths[peer], work)
    source, score = folder / "float.tflite", SCORES[folder.name]
    wanted, scores = outputs(source, folder), {}
    for tool in (tool for tool, taken in seconds.items() if taken):
        if got := outputs(paths[tool], folder):
            scores[tool] = score(wanted, got)
    sample = {name: rows[:1] for name, rows in held_out(folder).items()}
    plain, *times = harness.latencies([source, *(paths[tool] for tool in scores)], sample, 2.0)
    latencies = dict(zip(scores, times, strict=True))
    for tool, taken in seconds.items():
        cells = ["does not run" if taken else "no result", "", "", ""]
        if tool in scores:
            size = paths[tool].stat().st_size / source.stat().st_size
            cells = [f"{scores[tool]:.3f}", f"{size:.2f}", f"{latencies[tool] / plain:.2f}"]
            cells.append(f"{taken:.0f}")
        print_row(f"{folder.name}, {scheme}, {tool}", *cells)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", default=ROWS, help=f"default: {' '.join(ROWS)}")
    parser.add_argument("--models", type=Path, help="a folder for each model; default: in --work")
    parser.add_argument("--work", type=Path, default=Path("build/trained"))
    args = parser.parse_args()
    rows = [row.partition(":")[::2] for row in args.rows]
    if any(model not in SCORES or scheme not in FLAGS for model, scheme in rows):
        sys.exit(f"a row is MODEL:SCHEME, of {', '.join(SCORES)} and of {', '.join(FLAGS)}")
    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    models = (args.models or work / "models").resolve()
    folders = {model: built(models / model, work) for model, _ in rows}
    print_header("model", "score", "size / float", "latency / float", "conversion, CPU s")
    for model, scheme in rows:
        compare(folders[model], scheme, work)


if __name__ == "__main__":
    main()
