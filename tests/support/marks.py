import pytest


def mostly_thorough(first, *others):
    """Parameters of which only the first runs by default."""
    return [first, *(pytest.param(other, marks=pytest.mark.thorough) for other in others)]


def thorough(*rows):
    """Rows of parameters of which none runs by default."""
    return [pytest.param(*row, marks=pytest.mark.thorough) for row in rows]
