import pytest

from tucano.composite import definition


@pytest.fixture(autouse=True)
def own_definitions(monkeypatch):
    """`raw_ops` finds the newest Composite of a name, so a test's own must not outlive it."""
    copies = {name: dict(by_file) for name, by_file in definition._defined.items()}
    monkeypatch.setattr(definition, "_defined", copies)
