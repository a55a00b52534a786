"""What becomes of a hinted region: a recurrent builtin, an op that the user keeps, or its ops."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tucano.formats.tensorflow.graph import Body, Node, port_name
from tucano.frontends.keeping import keep_region
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.hints import INPUT_INDICES, LSTM, OUTLINED, RNN
from tucano.frontends.tensorflow.hints.bidirectional import arrange_layers
from tucano.frontends.tensorflow.hints.equivalence import check_layers
from tucano.frontends.tensorflow.hints.marks import Hint, Operand, find_hints
from tucano.frontends.tensorflow.hints.outlining import (
    Outlined,
    ignored,
    is_recurrent,
    outline_hints,
)
from tucano.frontends.tensorflow.hints.recurrent import (
    Layer,
    MismatchError,
    add_layer,
    layer_of,
    sequence_of,
)
from tucano.frontends.tensorflow.hints.regions import reads_unmarked
from tucano.frontends.tensorflow.implements import warn_of_dummy
from tucano.frontends.tensorflow.lower.registry import Function, ValueOrHandle, as_value
from tucano.ir import Model, Note, Value
from tucano.ops import Builder

_OPEN_BATCH = "the batch size is open, and the fused op cannot be resized; fix it with --input"


class Hints:
    """The tracer has each body outlined, and then hands over each call that this has made."""

    def __init__(self, options: ImportOptions) -> None:
        self._options = options
        self._notes: list[Note] = []
        self._fused: list[Value] = []
        self._has_cell = False
        # While a parent is being checked: for each child, its latest operands and results.
        self._children: dict[Body, _Call] | None = None

    def outline(self, body: Body, whole: Mapping[str, Node]) -> Body:
        self._has_cell |= any(hint.name in (LSTM, RNN) for hint in find_hints(body.nodes))
        return outline_hints(body, whole, self._options.keep, self._notes)

    def finish(self, model: Model) -> None:
        model.has_recurrent_hint = self._has_cell
        if not self._options.target.has_tensorflow_ops:
            model.notes += self._notes
        layers = [value.producer for value in self._fused if value.producer]
        # The bidirectional ops quantize badly, or not at all.
        joins = (
            self._options.target.has_bidirectional_layers and not self._options.quantizes_weights
        )
        arrange_layers(layers, bidirectional=joins)
        if layers:
            for graph in model.graphs():
                graph.remove_dead_ops()

    def call(
        self, b: Builder, callee: Function, operands: list[ValueOrHandle]
    ) -> list[ValueOrHandle]:
        call = _Call(callee, operands)
        hint = call.hint
        if not is_recurrent(hint) or hint.name in self._options.keep:
            for port, extra in zip(call.outlined.region.extras, call.extras, strict=True):
                if isinstance(extra, Value) and extra.constant is None:
                    raise reads_unmarked(hint, port)
        if self._options.keep and (results := self._keep(b, call)) is not None:
            return results
        if self._children is not None:
            call.results = callee(b, operands)
            self._children[callee.body] = call
            return call.results
        if is_recurrent(hint) and not self._options.target.has_tensorflow_ops:
            try:
                if (results := self._fuse(b, call)) is not None:
                    return results
            except MismatchError as mismatch:
                # One step in a loop is no layer. The optimizer looks at the loop as a whole.
                b.note("skipped" if b.is_nested else "warning", ignored(hint, str(mismatch)))
        results = callee(b, operands)
        if call.outlined.has_inputs and not is_recurrent(hint):
            warn_of_dummy(b, hint.name, callee.body, operands, results)
        return results

    def _keep(self, b: Builder, call: _Call) -> list[ValueOrHandle] | None:
        """The op has the operands and results of the hint's stub."""
        hint = call.hint

        def body(b: Builder, arguments: Sequence[Value]) -> list[Value]:
            marked = _spread(b, hint.inputs, arguments)
            results = call.callee(b, [*marked, *call.extras])
            return _gathered(b, hint.outputs, results)

        kept = hint.name in self._options.keep
        operands = _gathered(b, hint.inputs, call.operands) if kept else []
        options = hint.options
        if (
            self._options.target.has_tensorflow_ops
            and self._options.keep.get(hint.name) == "custom"
        ):
            options[INPUT_INDICES] = list(hint.inputs)
        results = keep_region(b, hint.name, options, operands, body, self._options)
        return None if results is None else [*_spread(b, hint.outputs, results)]

    def _fuse(self, b: Builder, call: _Call) -> list[ValueOrHandle] | None:
        """None if the hint is none that can be checked here."""
        if call.hint.level > 1:
            return self._fuse_loop(b, call)
        hint, inputs = call.hint, call.inputs(b)
        position = 2 if hint.name == LSTM else 1
        if 0 not in inputs or position not in hint.outputs:
            raise MismatchError(f"it lacks input 0 or output {position}")
        if call.outlined.used - {position}:
            raise MismatchError("its state is used, which the fused op does not give")
        steps = inputs[0]
        if any(len(x.type.shape or ()) != 2 or x.type != steps[0].type for x in steps):
            raise MismatchError("its steps are not matrices of one known shape")
        if steps[0].type.static_shape is None:
            raise MismatchError(_OPEN_BATCH)
        _require_constant_extras(call)
        layer_of(hint.name, inputs, {}, from_zero=True)

        def region(*xs: Value) -> list[Value]:
            call.results = call.callee(b, [*xs, *call.operands[len(xs) :]])
            return call.outputs(b)[position]

        graph = b.rehearse(region, [x.type for x in steps], hint.name)
        layer = layer_of(hint.name, inputs, call.outputs(b))
        check_layers(graph, [layer], self._options.target.objection, stepwise=True)
        x, axis = sequence_of(b, steps)
        rows = b.unstack(self._add(b, [layer], x, axis), axis)
        # Nothing reads the other outputs.
        return [
            rows[i if index == position else -1]
            for index, operand in hint.outputs.items()
            for i in range(len(operand.marks))
        ]

    def _fuse_loop(self, b: Builder, call: _Call) -> list[ValueOrHandle] | None:
        if len(call.hint.input_marks) != 1 or len(call.hint.output_marks) != 1:
            return None
        x = as_value(b, call.operands[0])
        children = self._children = {}

        def region(x: Value) -> list[Value]:
            return [as_value(b, call.callee(b, [x, *call.extras])[0])]

        try:
            graph = b.rehearse(region, [x.type], call.hint.name)
            cells = [child for child in children.values() if child.hint.name in (LSTM, RNN)]
            if not cells or len(cells) < len(children) or len(x.type.shape or ()) != 3:
                return None
            if not isinstance(x.shape[1], int):
                raise MismatchError(_OPEN_BATCH)
            if x.type.static_shape is None:
                return None  # no sample covers every length, but the optimizer can prove it
            _require_constant_extras(call)
            layers = [layer_of(c.hint.name, c.inputs(b), c.outputs(b)) for c in cells]
            axis = check_layers(graph, layers, self._options.target.objection, stepwise=False)
        finally:
            self._children = None
        return [self._add(b, layers, x, axis)]

    def _add(self, b: Builder, layers: list[Layer], x: Value, axis: int) -> Value:
        for layer in layers:
            x = add_layer(b, layer, x, axis)
            self._fused.append(x)
        b.note("rewritten", "fuse hinted recurrent layer")
        return x


class _Call:
    def __init__(self, callee: Function, operands: list[ValueOrHandle]) -> None:
        self.callee, self.operands = callee, operands
        self.outlined: Outlined = callee.attributes[OUTLINED]
        self.hint: Hint = self.outlined.region.hint
        self.extras = operands[len(self.hint.input_marks) :]
        self.results: list[ValueOrHandle] = []

    def inputs(self, b: Builder) -> dict[int, list[Value]]:
        return _by_position(b, self.hint.inputs, self.operands)

    def outputs(self, b: Builder) -> dict[int, list[Value]]:
        return _by_position(b, self.hint.outputs, self.results)


def _require_constant_extras(call: _Call) -> None:
    for port, extra in zip(call.outlined.region.extras, call.extras, strict=True):
        if isinstance(extra, Value) and extra.constant is None:
            raise MismatchError(f"it reads {port_name(port)!r}, which has no mark")


def _by_position(
    b: Builder, side: Mapping[int, Operand], flat: Sequence[ValueOrHandle]
) -> dict[int, list[Value]]:
    items = iter(flat)
    return {i: [as_value(b, next(items)) for _ in operand.marks] for i, operand in side.items()}


def _gathered(
    b: Builder, side: Mapping[int, Operand], flat: Sequence[ValueOrHandle]
) -> list[Value]:
    """A value for each position of the op, from one for each mark. A gap holds [-1]."""
    values = _by_position(b, side, flat)
    joined = {i: b.stack(xs) if side[i].stacked else xs[0] for i, xs in values.items()}
    return [joined.get(i) or b.constant([-1.0]) for i in range(max(side, default=-1) + 1)]


def _spread(b: Builder, side: Mapping[int, Operand], values: Sequence[Value]) -> Iterator[Value]:
    for index, operand in side.items():
        yield from b.unstack(values[index]) if operand.stacked else [values[index]]
