"""Rewrite rules and the driver that applies them."""

from tucano.rewrite.driver import apply_rules
from tucano.rewrite.rule import Rule, Skip, rule

__all__ = ["Rule", "Skip", "apply_rules", "rule"]
