"""Runs a model with NumPy."""

from tucano.evaluate.evaluator import Evaluator

__all__ = ["Evaluator"]
