"""Ops that are defined by other ops: definitions, the rules of a call, and the TFR printer."""

from __future__ import annotations

from tucano.composite.definition import Composite
from tucano.composite.files import collect_composites, describe_composites

__all__ = ["Composite", "collect_composites", "describe_composites"]
