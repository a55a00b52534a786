"""Writes the index from each TensorFlow op to the module that lowers it."""

import json

from tucano.frontends.tensorflow import lower
from tucano.frontends.tensorflow.lower.registry import INDEX, all_lowerings


def index():
    modules = {
        op: lowering.function.__module__.removeprefix(f"{lower.__name__}.")
        for op, lowering in all_lowerings().items()
    }
    return json.dumps(modules, indent=0, sort_keys=True) + "\n"


if __name__ == "__main__":
    INDEX.write_text(index(), encoding="utf-8")
