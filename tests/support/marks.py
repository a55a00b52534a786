import pytest


def mostly_thorough(first, *others):
    """Parameters of which only the first runs by default."""
    return [first, *(pytest.param(other, marks=pytest.mark.thorough) for other in others)]
