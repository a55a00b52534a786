"""Finds a Lambda's function in its configuration, in the forms that Keras 2 and 3 save."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from tucano.errors import UnsupportedError
from tucano.frontends.keras.lambdas.marshalled import Code, readings
from tucano.frontends.keras.lambdas.names import imported, library_function, meaning, path_of
from tucano.frontends.keras.lambdas.program import Program, program_of

_MOST_BYTES = 1 << 20
_DAMAGED = "its function is not saved as Keras saves one"


class Written(NamedTuple):
    """A function of the user's, with the values that were saved beside its code."""

    program: Program
    defaults: list[Any]
    closure: list[Any]


def stored_function(config: Mapping[str, Any], key: str) -> Written | str:
    """The function under this key, or the path of a library's. Refuses any that cannot be read."""
    saved, module = config.get(key), config.get("module" if key == "function" else f"{key}_module")
    match saved:
        case {"class_name": "function"}:
            return named_function(config[key])
        case {"class_name": "__lambda__", "config": {"code": str(text), **rest}}:
            parts = text, rest.get("defaults"), rest.get("closure")
        case [str(text), defaults, closure]:
            parts = text, defaults, closure
        case str() if config.get(f"{key}_type") == "lambda":
            parts = saved, None, None
        case str():
            return library_function(module, saved)
        case _:
            raise UnsupportedError(_DAMAGED)
    text, defaults, closure = parts
    if not (isinstance(defaults, list | None) and isinstance(closure, list | None)):
        raise UnsupportedError(_DAMAGED)
    codes = _codes(text)
    if len(codes) == 1 and (path := _of_a_library(module, codes[0], closure or [])):
        return path
    written = Written(_program(text), defaults or [], closure or [])
    code = written.program.code
    if len(written.closure) != len(code.free) or len(written.defaults) > code.positional:
        raise UnsupportedError("the values of its closure or its defaults are not in the file")
    for kind, path, _ in written.program.paths():
        meaning(path_of(path) if kind == "global" else imported(path))
    return written


def named_function(saved: Mapping[str, Any]) -> str:
    """The path of a function that Keras has saved by its module and its name."""
    return library_function(saved.get("module"), saved.get("config"))


# Each look-up of a Lambda's recipe asks for its function again.
@lru_cache(256)
def _codes(text: str) -> list[Code]:
    return list(readings(_bytes(text)))


@lru_cache(256)
def _program(text: str) -> Program:
    return program_of(_codes(text))


def _bytes(text: str) -> bytes:
    """Keras has used base64 since 2.1."""
    if len(text) > _MOST_BYTES:
        raise UnsupportedError(f"its code has more than {_MOST_BYTES:,} bytes")
    try:
        return base64.b64decode(text.replace("\n", ""), validate=True)
    except ValueError:
        return text.encode("raw_unicode_escape")


def _of_a_library(module: Any, code: Code, closure: list[Any]) -> str | None:
    """Keras 2 saves the code even of its own functions, or that of a decorator around them."""
    is_library = re.match(r"(keras|tf_keras|tensorflow)\.", str(module))
    if not is_library or code.name == "<lambda>":
        return None
    cells = dict(zip(code.free, closure, strict=False))
    if code.name in ("error_handler", "op_dispatch_handler"):
        raise UnsupportedError(f"Keras did not save which function of {module!r:.80} it is")
    return library_function(module, cells.get("target") if code.name == "wrapper" else code.name)
