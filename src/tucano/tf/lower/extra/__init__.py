"""Ops that have no builtin, written out in those that exist."""

from __future__ import annotations

from tucano.tf.lower.extra import (
    bitwise,
    colour,
    detection,
    eightbit,
    elementary,
    fourier,
    matrices,
    ragged,
    recoding,
    resize,
    sampling,
    scans,
    scatters,
    searches,
    segments,
    sequences,
    sparse,
    special,
    windows,
)

__all__ = [
    "bitwise",
    "colour",
    "detection",
    "eightbit",
    "elementary",
    "fourier",
    "matrices",
    "ragged",
    "recoding",
    "resize",
    "sampling",
    "scans",
    "scatters",
    "searches",
    "segments",
    "sequences",
    "sparse",
    "special",
    "windows",
]
