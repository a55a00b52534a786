"""Names that TensorFlow accepts: of nodes, and of a signature's inputs and outputs."""

from __future__ import annotations

import keyword
import re
from collections.abc import Sequence

_LONGEST = 200


class Names:
    """Hands out valid node names, each once."""

    def __init__(self) -> None:
        # The last suffix that each name was given.
        self._taken: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def fresh(self, wish: str) -> str:
        name = stem = valid_name(wish)
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 0
        return name


def valid_name(wish: str) -> str:
    name = re.sub(r"[^\w./>-]", "_", wish.removesuffix(":0"), flags=re.ASCII)
    return name if re.match(r"[A-Za-z0-9.]", name) else f"n{name}"


def short_name(label: str) -> str:
    """TensorFlow's converter joins the names of fused nodes with semicolons."""
    return label.partition(";")[0][:_LONGEST]


def parameter_name(key: str) -> str:
    """What `tf.saved_model.load` calls the Python parameter for a key."""
    name = "".join(c if c.isalnum() else "_" for c in key)
    return name if name[:1].isalpha() else f"arg_{name}"


def loadable_keys(keys: Sequence[str], *, inputs: bool) -> list[str]:
    """The keys, with a suffix on each that Python cannot take or that an earlier one stands for."""
    canonical = parameter_name if inputs else str
    wanted, taken, result = set(map(canonical, keys)), set(), []
    for key in keys:
        name, suffix = key, 0
        while (
            canonical(name) in taken
            or (suffix and canonical(name) in wanted)
            or not name
            or (inputs and (keyword.iskeyword(name) or name == "self"))
        ):
            suffix += 1
            name = f"{key}_{suffix}"
        taken.add(canonical(name))
        result.append(name)
    return result
