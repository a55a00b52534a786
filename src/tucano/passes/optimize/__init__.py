"""Rewrites that make a model leaner and keep its values."""

from __future__ import annotations

from tucano.passes.optimize.optimizer import optimize

__all__ = ["optimize"]
