"""Runs models in the task libraries of the real `mediapipe` package."""

import os
import pickle
import subprocess

import numpy as np
import pytest

# The package sends usage metrics to Google, so it only ever runs without a network.
_OFFLINE = ["unshare", "--user", "--map-root-user", "--net"]
_TASKS = """
import dataclasses, pickle, sys
from unittest.mock import MagicMock

# They serve only its drawing helpers.
sys.modules.update(dict.fromkeys(["cv2", "matplotlib", "matplotlib.pyplot"], MagicMock()))
import mediapipe as mp
import numpy as np
from mediapipe.tasks.python import BaseOptions, audio, text, vision
from mediapipe.tasks.python.components.containers import AudioData

def made(module, name, data):
    options = getattr(module, name + "Options")(BaseOptions(model_asset_buffer=data))
    return getattr(module, name).create_from_options(options)

def scores(result):
    return {c.category_name or c.index: c.score for c in result.classifications[0].categories}

def run(name, data, given):
    if name == "TextClassifier":
        with made(text, name, data) as task:
            return scores(task.classify(given))
    if name == "AudioClassifier":
        clip = AudioData.create_from_array(np.float32(given[0]), given[1])
        with made(audio, name, data) as task:
            return scores(task.classify(clip)[0])
    image = mp.Image(mp.ImageFormat.SRGB, np.uint8(given))
    with made(vision, name, data) as task:
        if name == "ImageClassifier":
            return scores(task.classify(image))
        if name == "ImageEmbedder":
            return [each.embedding.tolist() for each in task.embed(image).embeddings]
        found = [
            (c.category_name, c.score, *dataclasses.astuple(each.bounding_box))
            for each in task.detect(image).detections
            for c in each.categories
        ]
        return sorted(found, key=lambda row: -row[1])

results = []
for job in pickle.load(sys.stdin.buffer):
    try:
        results.append(run(*job))
    except (ValueError, RuntimeError, OSError) as error:
        results.append(str(error))
pickle.dump(results, sys.stdout.buffer)
"""


def run_tasks(*jobs):
    """For each (task's class, model bytes, input), the task's results or an error's text."""
    if not (python := os.environ.get("TUCANO_MEDIAPIPE_PYTHON")):
        pytest.skip("TUCANO_MEDIAPIPE_PYTHON names no Python with mediapipe")
    if subprocess.run(["env", *_OFFLINE, "true"], capture_output=True).returncode:
        pytest.skip("unshare cannot cut mediapipe off from the network here")
    plain = [(name, data, x.tolist() if isinstance(x, np.ndarray) else x) for name, data, x in jobs]
    command = [*_OFFLINE, python, "-c", _TASKS]
    done = subprocess.run(command, input=pickle.dumps(plain), capture_output=True, timeout=120)
    assert not done.returncode, done.stderr.decode()[-2000:]
    return pickle.loads(done.stdout)
