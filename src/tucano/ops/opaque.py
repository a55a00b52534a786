"""Builtin operators that have no class, which pass from one .tflite to the next untouched."""

from __future__ import annotations

from functools import cache
from typing import Any

from tucano.ir import Effect, TensorType
from tucano.ops.foreign import Foreign


class OpaqueBuiltin(Foreign):
    """`stored_options` holds the fields of `options_table`, by name.

    Subgraph indices in them count the op's own subgraphs.
    """

    code: str
    options_table: str | None = None
    stored_options: tuple[tuple[str, Any], ...] = ()
    stored_version: int = 1
    intermediates: tuple[TensorType, ...] = ()

    # Nothing is known of what it does besides giving its results.
    effect = Effect.WRITES

    @property
    def name(self) -> str:
        return self.code

    @property
    def is_case(self) -> bool:
        """Whether it runs the subgraph that its first operand counts, on the other operands."""
        return self.code == "STABLEHLO_CASE"

    def version(self) -> int:
        return self.stored_version


@cache
def opaque_class(subgraphs: int) -> type[OpaqueBuiltin]:
    """The class for an opaque op with this many subgraphs: `subgraph_0` and so on."""
    fields = {f"subgraph_{i}": "Graph" for i in range(subgraphs)}
    return type("OpaqueBuiltin", (OpaqueBuiltin,), {"__annotations__": fields})
