"""Tables that give the names of functions' parameters, in the order in which they are passed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tucano.errors import UnsupportedError


def signatures(text: str) -> dict[str, list[str]]:
    """Of entries such as "sin cos: x; pow: x y"."""
    entries = (entry.split(":") for entry in text.split(";"))
    return {name: parameters.split() for names, parameters in entries for name in names.split()}


def by_name(
    function: str, parameters: Sequence[str], given: Sequence[Any], named: Mapping[str, Any]
) -> dict[str, Any]:
    """All the arguments by their names. The first parameter must have one."""
    arguments = dict(zip(parameters, given, strict=False))
    repeated = arguments.keys() & named.keys()
    if len(given) > len(parameters) or repeated or parameters[0] not in (arguments.keys() | named):
        raise UnsupportedError(f"it calls {function} with arguments that tucano cannot read")
    return arguments | dict(named)
