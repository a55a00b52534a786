"""What the dotted names in a function stand for.

The file has only the name of a global. It is trusted if it is a library's customary one, and is
used for nothing but a function or a constant that this library has.
"""

from __future__ import annotations

import re
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.lambdas.libraries import backend, keras_3, python, shared, tensorflow

_PACKAGES = ("tensorflow", "keras", "tf_keras", "numpy", "math")
# `K` and `tf` stay as they are: each is customary for two modules.
CUSTOMARY = {
    **{package: package for package in _PACKAGES},
    "tf": "tf",
    "np": "numpy",
    "K": "K",
    "backend": "K",
    "ops": "keras.ops",
}
# Other ways to the same modules, in the order in which they are undone.
_SPELLINGS = [
    (r"^(K|keras\.backend)\.tf\.", "tensorflow."),
    (r"^tf\.(?=(compat|keras|python)\.)", "tensorflow."),
    (r"^(tensorflow(\.compat\.v[12]|\.python)?\.keras|tf_keras)\.", "keras."),
    (r"^K\.(?=(activations|applications|backend|ops|random)\.)", "keras."),
    (r"^keras\.(src\.)?(_?legacy\.)?", "keras."),
    (r"^keras\.backend\.tensorflow_backend\.", "keras.backend."),
    (r"^keras\.activations\.activations\.", "keras.activations."),
    (r"^keras\.ops\.(numpy|nn|math|core|linalg)\.", "keras.ops."),
]
_KNOWN = backend.NAMES | keras_3.NAMES | python.NAMES | shared.NAMES | tensorflow.NAMES


def path_of(name: str) -> str:
    """The full path of a dotted name that starts at a global."""
    first, dot, rest = name.partition(".")
    if dot and first in CUSTOMARY:
        return f"{CUSTOMARY[first]}.{rest}"
    if f"builtins.{name}" in _KNOWN:
        return f"builtins.{name}"
    raise UnsupportedError(f"it uses the global {first!r:.60}, whose value is not in the file")


def told(c: Call, root: str) -> str:
    """What a customary name is taken for, in a message."""
    if CUSTOMARY[root] == "K":
        return "keras.backend or keras.ops" if c.keras_3 else "keras.backend"
    return "tensorflow" if root == "tf" else CUSTOMARY[root]


def imported(path: str) -> str:
    """The same, of one that the function imports itself."""
    if path.partition(".")[0] not in _PACKAGES:
        raise UnsupportedError(f"it imports {path!r:.80}")
    return path


def meaning(path: str) -> Any:
    """A constant, or a function that takes the `Call` and then its own arguments."""
    usual = path
    for pattern, replacement in _SPELLINGS:
        usual = re.sub(pattern, replacement, usual)
    if usual not in _KNOWN:
        raise UnsupportedError(f"it uses {path!r:.80}, which tucano cannot read here")
    return _KNOWN[usual]


def library_function(module: Any, name: Any) -> str:
    """The path of a function that is saved as its name and the module that defines it."""
    if not (isinstance(module, str) and isinstance(name, str)) or (
        module.partition(".")[0] not in ("tensorflow", "keras", "tf_keras")
    ):
        raise UnsupportedError(f"it names the function {name!r:.60}, whose code is not in the file")
    path = tensorflow.public_path(module, name) or f"{module}.{name}"
    if not callable(meaning(path)):
        raise UnsupportedError(f"{path!r:.80} is no function")
    return path
