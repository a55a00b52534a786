"""Prints Composites in MLIR's TFR dialect, from the syntax trees of their functions."""

from __future__ import annotations

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from tucano.composite.definition import Composite
from tucano.composite.tfr.functions import translate
from tucano.composite.tfr.signatures import declaration, symbol
from tucano.errors import UsageError
from tucano.formats.tensorflow.op_defs import OpDef

__all__ = ["format_module"]


def format_module(composites: Sequence[Composite]) -> str:
    """The Composites and those that they call, and then a declaration of each op that is called."""
    known = {composite.op_name: composite for composite in composites}
    pending = list(composites)
    definitions: list[str] = []
    called: dict[str, OpDef] = {}
    calls: dict[str, list[str]] = {}
    for composite in pending:
        text, callees = translate(composite, known)
        definitions.append(text)
        calls[composite.op_name] = list(callees)
        for name, (op_def, inner) in callees.items():
            called[name] = op_def
            if inner is not None and name not in known:
                known[name] = inner
                pending.append(inner)
    try:
        TopologicalSorter(calls).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        cause = f"a Composite reaches itself: {' -> '.join(cycle)}"
        raise UsageError(cause, file=known[cycle[0]].place()) from None
    symbols: dict[str, str] = {}
    for name in dict.fromkeys([*called, *known]):
        if (other := symbols.setdefault(symbol(name), name)) != name:
            place = (known.get(name) or known[other]).place()
            cause = f"{other} and {name} would both be {symbol(name)}"
            raise UsageError(cause, "Rename one.", file=place)
    declarations = [declaration(called[name], known.get(name)) for name in sorted(called)]
    return "\n\n".join([*definitions, "\n".join(declarations)]).rstrip()
