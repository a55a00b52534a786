"""LiteRT's GPU accelerator."""

from __future__ import annotations

from tucano.targets.target import Target


class Gpu(Target):
    name = "the GPU accelerator"


GPU = Gpu()
