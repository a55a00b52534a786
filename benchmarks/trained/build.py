"""Runs in the peers' environment: python -m benchmarks.trained.build NAME FOLDER

Writes the model as it is published or as a SavedModel, calibration.npz and held_out.npz.
"""

import importlib.metadata
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.trained import data

# The repository on Hugging Face, its network, its samples, and how many each part has.
ON_THE_HUB = {
    "resnet18": ("timm/resnet18.a1_in1k", "resnet18", data.images, (64, 100)),
    "mobilenet-v3": (
        "timm/mobilenetv3_small_100.lamb_in1k",
        "mobilenet_v3",
        data.images,
        (64, 100),
    ),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "minilm", data.sentences, (64, 100)),
    "distilgpt2": ("distilbert/distilgpt2", "distilgpt2", data.passages, (24, 24)),
}
# The file in the package of the same name, and likewise.
IN_PACKAGES = {
    "magika": ("magika/models/standard_v3_3/model.onnx", data.file_ends, (64, 100)),
    "basic-pitch": ("basic_pitch/saved_models/icassp_2022/nmp.tflite", data.tunes, (16, 16)),
}


def from_the_hub(name):
    """The network as a function of its inputs, and the function that makes its samples."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    from benchmarks.trained import networks

    repository, network, samples, _ = ON_THE_HUB[name]
    weights = networks.Scope(load_file(hf_hub_download(repository, "model.safetensors")))
    if samples is not data.images:
        tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
        samples = partial(samples, tokenizer)
    return partial(getattr(networks, network), weights), samples


def save(network, inputs, path):
    import tensorflow as tf

    specs = {key: tf.TensorSpec((1, *x.shape[1:]), x.dtype, key) for key, x in inputs.items()}
    serve = tf.function(lambda **given: network(**given), autograph=False)
    tf.saved_model.save(tf.Module(), str(path), serve.get_concrete_function(**specs))


def build(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    if name in IN_PACKAGES:
        file, samples, counts = IN_PACKAGES[name]
        path = Path(importlib.metadata.distribution(name).locate_file(file))
        shutil.copy(path, folder / f"source{path.suffix}")
    else:
        (network, samples), counts = from_the_hub(name), ON_THE_HUB[name][-1]
    calibration, held_out = (samples(part, count) for part, count in enumerate(counts))
    np.savez(folder / "calibration.npz", **calibration)
    np.savez(folder / "held_out.npz", **held_out)
    if name in ON_THE_HUB:
        save(network, held_out, folder / "saved_model")


if __name__ == "__main__":
    build(sys.argv[1], Path(sys.argv[2]))
