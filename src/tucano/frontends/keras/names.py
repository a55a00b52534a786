"""The names and the order of a Keras model's inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from types import NoneType
from typing import Any


def keyed(structure: Any, name_of: Callable[[Any], str], leaf: type = NoneType) -> dict[str, Any]:
    """In Keras's order. A dict's keys name its tensors, and a repeated name gets a number."""

    def named(item: Any, key: str | None) -> Iterator[tuple[str, Any]]:
        if isinstance(item, Mapping):
            for inner in sorted(item):
                yield from named(item[inner], f"{key}_{inner}" if key else str(inner))
        elif isinstance(item, list | tuple) and not isinstance(item, leaf):
            for inner in item:
                yield from named(inner, key)
        else:
            own = name_of(item)
            yield key or own, item

    found: dict[str, Any] = {}
    for name, item in named(structure, None):
        candidates = (f"{name}_{i}" if i else name for i in range(len(found) + 1))
        found[next(key for key in candidates if key not in found)] = item
    return found
