"""The runtime that a .tflite is made for."""

from __future__ import annotations

from typing import NamedTuple


class Target(NamedTuple):
    """`runtime` is a release such as "2.3", or "micro"; None is today's LiteRT."""

    runtime: str | None = None
    allow_custom_ops: bool = False
    flex: bool = False
