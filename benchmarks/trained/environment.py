"""The peers' own virtual environment. litert-quantizer pins another LiteRT than tucano's."""

import site
import subprocess
import sys
import venv
from functools import cache
from pathlib import Path

PACKAGES = [
    "litert-quantizer==0.11.0",
    "tensorflow-cpu==2.22.*; platform_machine == 'x86_64'",
    "tensorflow==2.22.*; platform_machine != 'x86_64'",
    "huggingface-hub<1",
    "safetensors",
    "scikit-image",
    "tokenizers<0.22",
]
# Only the models in these are used.
MODEL_PACKAGES = ["magika==1.0.3", "basic-pitch==0.4.0"]


def run(command, work):
    """Quietly, unless it fails."""
    with open(log := work / "log.txt", "w") as file:
        status = subprocess.call(list(map(str, command)), stdout=file, stderr=subprocess.STDOUT)
    if status:
        sys.exit(f"{log.read_text()[-2000:]}\nthis failed: {' '.join(map(str, command))}")


@cache
def peers_python(work):
    """It sees this Python's packages behind its own, so TensorFlow is not installed twice."""
    folder = work / "peers"
    python, done = folder / "bin" / "python", folder / "installed.txt"
    wanted = "\n".join(PACKAGES + MODEL_PACKAGES)
    if not done.exists() or done.read_text() != wanted:
        print(f"installing the peers in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True)
        (packages,) = folder.glob("lib/python*/site-packages")
        Path(packages, "outer.pth").write_text("\n".join(site.getsitepackages()))
        install = [python, "-m", "pip", "install"]
        run([*install, *PACKAGES], work)
        run([*install, "--no-deps", *MODEL_PACKAGES], work)
        done.write_text(wanted)
    return python
