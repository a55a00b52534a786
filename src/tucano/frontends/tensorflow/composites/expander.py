"""Replaces a node, or a Keras layer, by the body of its Composite."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any

from tucano.composite import Composite
from tucano.composite.binding import Call, bind, leaves
from tucano.composite.calls import expand_call
from tucano.composite.specs import implied_names, is_list
from tucano.errors import InvalidModelError, UsageError, listing
from tucano.formats.tensorflow.graph import Node
from tucano.formats.tensorflow.library import Library
from tucano.formats.tensorflow.op_defs import OpDef
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.composites.symbolic import SymbolicEngine
from tucano.frontends.tensorflow.composites.tensor import unwrap, wrap
from tucano.frontends.tensorflow.lower.registry import Function, ValueOrHandle, as_value
from tucano.frontends.tensorflow.lower.resources import Resources
from tucano.frontends.tensorflow.tracer import Tracer
from tucano.ir import Value
from tucano.ops import Builder


class Expander(Tracer):
    """A tracer for which the Composites of its options take the place of ops with their names."""

    def __init__(
        self, library: Library, options: ImportOptions, resources: Resources | None = None
    ) -> None:
        super().__init__(library, options, resources)
        self.composites = {composite.op_name: composite for composite in options.composites}
        self._traces: dict[Composite, Any] = {}
        for name, composite in self.composites.items():
            if composite.op_def is not None:
                library.op_defs[name] = composite.op_def

    def lower(
        self, b: Builder, node: Node, operands: list[ValueOrHandle], within: Function
    ) -> Sequence[ValueOrHandle]:
        if (composite := self.composites.get(node.op)) is None:
            return super().lower(b, node, operands, within)
        results = self.expand(b, composite, operands, node.attributes)
        if (last := within.last_output.get(node.name, -1)) >= len(results):
            cause = f"the model uses output {last} of {node.op}, which has only {len(results)}"
            raise UsageError(cause, file=composite.place())
        return results

    def expand(
        self,
        b: Builder,
        composite: Composite,
        operands: Sequence[ValueOrHandle],
        attributes: Mapping[str, Any],
        *,
        strict: bool = True,
    ) -> list[ValueOrHandle]:
        """As the function `expand`, but handles may go in and come out."""
        engine = SymbolicEngine(b, self, self.composites, self._traces)
        # A SavedModel lists the definitions of its custom ops.
        op_def = composite.op_def or self.library.op_def(composite.op_name)
        if not strict and composite.has_parameter(Parameter.VAR_POSITIONAL):
            op_def = None
        # The others are annotations of TensorFlow's, such as `_output_shapes`.
        declared = op_def.attributes if op_def else {}
        given = {
            name: attributes[name]
            for name in attributes
            if name in declared or not (name.startswith("_") or (strict and name == "device"))
        }
        with composite.blamed():
            tensors = [wrap(b, x) for x in operands]
            if op_def is None:
                call = Call(None, tensors, given)
            else:
                if not strict:
                    wanted = declared.keys() - implied_names(op_def)
                    given = {name: value for name, value in given.items() if name in wanted}
                call = bind(engine, op_def, _grouped(op_def, tensors, given), given)
            taken = composite.keywords(op_def, len(call.inputs), call.attributes).values()
            if strict and composite.specs is None:
                _warn_of_ignored(b, composite, call, set(taken))
            elif op_def is None:
                call = call._replace(attributes={name: given[name] for name in taken})
            return [unwrap(b, x) for x in leaves(expand_call(engine, composite, call))]


def _grouped(op_def: OpDef, tensors: list[Any], attributes: Mapping[str, Any]) -> list[Any]:
    """One list takes the tensors that are left over, as do several that share their length."""
    lists = op_def.list_inputs
    if len({argument.number_attr or argument.type_list_attr for argument in lists}) == 1:
        length = (len(tensors) - len(op_def.inputs) + len(lists)) // len(lists)
        lengths = [max(length, 0) if is_list(argument) else 1 for argument in op_def.inputs]
    else:
        try:
            lengths = [op_def.length(argument, attributes) for argument in op_def.inputs]
        except InvalidModelError as error:
            raise UsageError(error.cause, "It tells which tensors belong to which list.") from None
    if sum(lengths) != len(tensors):
        names = listing(argument.name for argument in op_def.inputs)
        raise UsageError(f"{op_def.name} has the inputs {names}, but gets {len(tensors)} tensors")
    rest = iter(tensors)
    groups = [[next(rest) for _ in range(length)] for length in lengths]
    return [xs if is_list(a) else xs[0] for a, xs in zip(op_def.inputs, groups, strict=True)]


def _warn_of_ignored(b: Builder, composite: Composite, call: Call, taken: set[str]) -> None:
    """Without specs, a function may leave out an attribute that turns out to matter."""
    if (op_def := call.op_def) is None:
        unsurprising = {"T", "N"}
    else:
        arguments = (*op_def.inputs, *op_def.outputs)
        unsurprising = {
            n for a in arguments for n in (a.type_attr, a.number_attr, a.type_list_attr)
        }
        unsurprising |= {
            n for n, a in op_def.attributes.items() if call.attributes.get(n) == a.default
        }
    if ignored := sorted(call.attributes.keys() - taken - unsurprising):
        b.note("warning", f"the Composite {composite.op_name} ignores {listing(ignored)}")


def expand(
    b: Builder,
    composite: Composite,
    inputs: Sequence[Value],
    attributes: Mapping[str, Any],
    options: ImportOptions,
    *,
    strict: bool = True,
) -> list[Value]:
    """The flat results of a Composite on flat inputs. It is kept as one op if the user says so.

    Unless `strict`, the attributes that the function does not take are ignored.
    """
    expander = Expander.without_graph(options)
    results = expander.expand(b, composite, inputs, attributes, strict=strict)
    return [as_value(b, result) for result in results]
