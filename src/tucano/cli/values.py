"""The values that flags take."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError


def shape(text: str) -> list[int]:
    """1,224,224,3 or 1x224x224x3 or [1, 224, 224, 3]; None, ? and -1 leave a size open."""
    parts = re.findall(r"[^\s,xX\u00d7\[\]()]+", text)
    sizes = ["-1" if part.lower() in ("none", "null", "?") else part for part in parts]
    if not all(re.fullmatch(r"-1|[0-9]{1,10}", size) for size in sizes):
        raise ArgumentTypeError(f"{text!r} is not a shape such as 1,224,224,3")
    return [int(size) for size in sizes]


def input_cut(text: str) -> tuple[str, list[int] | None]:
    name, equals, sizes = text.rpartition("=")
    return (name, shape(sizes)) if equals else (text, None)


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def kept_op(text: str) -> tuple[str, str]:
    name, _, form = text.partition("=")
    return name, form or "custom"


def names(text: str) -> list[str]:
    return text.split(",")


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def pair(text: str) -> tuple[float, float]:
    first, second = numbers(text)
    return first, second


def named_pair(text: str) -> tuple[str, tuple[float, float]]:
    name, value = assignment(text)
    return name, pair(value)


def decibels(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is neither a number of decibels nor none") from None


def io_type(text: str) -> str | tuple[str, str]:
    inputs, comma, outputs = text.partition(",")
    return (inputs, outputs) if comma else text
