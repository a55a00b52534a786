"""Which TensorFlow Lite release first ran each version of each operator."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TypeAlias

from tucano.ir import Op
from tucano.ops import StateTensor
from tucano.ops.opaque import OpaqueBuiltin

Release: TypeAlias = tuple[int, int, int]

FIRST_RELEASE: Release = (1, 5, 0)


def parse_release(text: str) -> Release:
    """Raises ValueError unless the text is like 2.3 or 2.3.4."""
    major, minor, patch = map(int, f"{text}.0".split(".")[:3])
    return major, minor, patch


def format_release(release: Release) -> str:
    return ".".join(map(str, release))


@cache
def _table() -> dict[str, list[str]]:
    lines = Path(__file__).with_name("releases.txt").read_text().splitlines()[1:]
    return {name: releases for name, *releases in map(str.split, lines)}


def newest_version(builtin: str) -> int | None:
    """None for the operators that no release lists."""
    return len(_table().get(builtin, ())) or None


@cache
def first_release(builtin: str, version: int) -> Release | None:
    releases = _table().get(builtin)
    return parse_release(releases[min(version, len(releases)) - 1]) if releases else None


def resetting_builtin(state: StateTensor) -> str | None:
    """The operator that zeroes a state tensor on each call."""
    if state.persistent:
        return None
    return "QUANTIZE" if state.output.type.quantization else "ZEROS_LIKE"


def builtin_name(op: Op) -> str | None:
    """The builtin operator that an op is in a file, if it is one."""
    if isinstance(op, StateTensor):
        return resetting_builtin(op)
    return op.code if isinstance(op, OpaqueBuiltin) else op.builtin
