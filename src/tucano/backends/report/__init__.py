"""Pictures of a model: Graphviz text, and a page for the browser."""

from tucano.backends.report.html import write_report

__all__ = ["write_report"]
