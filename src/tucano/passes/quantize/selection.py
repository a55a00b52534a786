"""Decides which ops run on integers."""

from __future__ import annotations

from collections.abc import Iterator

from tucano import ops
from tucano.ir import DType, Graph, Model, Op, Value
from tucano.ir.traits import Recurrent, SameScale, Weighted
from tucano.passes.quantize.settings import Settings
from tucano.targets.kernels import kernel_of

# A quantized divisor that rounds to zero stops the kernel, and comparisons turn rounding into
# wrong answers. They run on integers only where nothing else is allowed.
_RISKY = (ops.Div, ops.Comparison)
# Their results jump, and often are sizes or indices. The arithmetic that leads to them stays exact.
_STEPS = (ops.Rounding, ops.FloorMod, ops.Range)
_FEWEST_HORNER_STEPS = 3
_CARRIERS = (ops.While, ops.If, ops.StableHloComposite, ops.ReadVariable, ops.AssignVariable)
_BOUNDARIES = (ops.Quantize, ops.Dequantize, ops.StateTensor, ops.ShapeOf, ops.Rank, ops.Cast)


def is_real(value: Value | None) -> bool:
    return value is not None and value.dtype is DType.FLOAT32


def real_operands(op: Op) -> list[Value]:
    return [value for value in op.operands if is_real(value)]


def real_results(op: Op) -> list[Value]:
    return [value for value in op.outputs if is_real(value)]


def stored(value: Value) -> Value | None:
    """The constant that a value is, before any FakeQuant."""
    source = value.producer.x if isinstance(value.producer, ops.FakeQuant) else value
    return source if source.constant is not None else None


def weights_of(op: Op) -> Value | None:
    """The operand that is quantized symmetrically, if it is constant."""
    if not isinstance(op.quantization, Weighted):
        return None
    weights = op.operand(op.quantization.weights)
    return weights if stored(weights) else None


def variable_of(op: ops.ReadVariable | ops.AssignVariable) -> object:
    handle = op.handle.producer
    return handle and tuple(handle.attributes.values())


class Selection:
    """`integer` ops run on integers. `floats` says why each other op on real values does not."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.entries = {signature.graph for signature in model.signatures}
        self._initializers = {
            graph
            for op in model.ops()
            if isinstance(op, ops.CallOnce)
            for graph in op.init_subgraph.walk()
        }
        self.integer: set[Op] = set()
        self.floats: dict[Op, str] = {}
        kept = settings.kept_in_float(model)
        for op in model.ops():
            if isinstance(op, _CARRIERS + _BOUNDARIES) or op.graph in self._initializers:
                continue
            if real_operands(op) or real_results(op):
                if reason := "--keep-float names it" if op in kept else self._obstacle(op):
                    self.floats[op] = reason
                else:
                    self.integer.add(op)
        # The ops that may be in float although only integers are allowed.
        self.excused = kept | {op for op in self.floats if isinstance(op, ops.DetectionPostProcess)}
        self.leave_whole_formulas()
        if not settings.integer_only:
            for op in model.ops():
                if isinstance(op, ops.While):
                    self._leave_gates(op.body_subgraph)
            for graph in model.graphs():
                self._leave_exact_arithmetic(graph)
                self._leave_idle_movers(graph)

    def leave_in_float(self, op: Op, reason: str) -> None:
        self.integer.discard(op)
        self.floats[op] = reason

    def _obstacle(self, op: Op) -> str:
        dtype, trait = self.settings.activations, op.quantization
        if isinstance(op, ops.FakeQuant):
            return "" if op.axis is None or op.x.constant else "its ranges are per channel"
        if isinstance(op, ops.DetectionPostProcess):
            return "its results are always floats, whatever --io-type says"
        if trait is None or (kernel := kernel_of(op)) is None or dtype not in kernel.quantized:
            return f"it has no {dtype} kernel"
        if op.is_quantized or isinstance(op, ops.EmbeddingLookup):
            return "it gives floats"
        if isinstance(op, _RISKY) and not self.settings.integer_only:
            return "rounding its operands is unsafe"
        if _is_horner_step(op):
            return "the powers of its polynomial fit no integers"
        if isinstance(op, ops.Affine):
            constant_bias = op.bias is None or stored(op.bias)
            if not (weights_of(op) and constant_bias):
                return "its weights are computed at run time"
        if isinstance(trait, Recurrent):
            return _cell_obstacle(op) or "it is inside a loop" * (op.graph not in self.entries)
        return ""

    def leave_whole_formulas(self) -> None:
        """The steps of an approximation, such as softplus's, are far finer than 8 bits."""
        if self.settings.integer_only:
            return
        started = {(op.graph, op.formula) for op in self.floats if op.formula}
        for op in self.model.ops():
            if (
                op in self.integer
                and (op.graph, op.formula) in started
                and not _holds_parameters(op)
            ):
                self.leave_in_float(op, "another step of its node is in float")

    def _leave_exact_arithmetic(self, graph: Graph) -> None:
        """Back to the nearest layer or trained range, and all that is done on single numbers."""
        exact: set[Value] = set()
        for op in reversed(graph):
            if _holds_parameters(op):
                continue
            truncates = isinstance(op, ops.Cast) and op.out_data_type.is_integer
            if truncates or isinstance(op, _STEPS) or exact.intersection(real_results(op)):
                exact.update(real_operands(op))
                reason = "its result is rounded to whole numbers later"
            elif all(value.type.shape == () for value in (*op.operands, *op.outputs)):
                reason = "it works on single numbers"
            else:
                continue
            if op in self.integer:
                self.leave_in_float(op, reason)

    def _leave_gates(self, body: Graph) -> None:
        """From a recurrent cell's products to its new state: the rounding would pile up in that."""
        carried, cell = set(body.outputs), []
        for op in reversed(body):
            if not _holds_parameters(op) and carried.intersection(real_results(op)):
                carried.update(real_operands(op))
                cell.append(op)
        if any(isinstance(op, ops.Logistic | ops.Tanh) for op in cell):
            for op in filter(self.integer.__contains__, cell):
                self.leave_in_float(op, "it updates the state of a recurrent layer")

    def _leave_idle_movers(self, graph: Graph) -> None:
        """Moving data in integers only loses precision, unless integers come in or are needed."""
        movers = [
            op for op in graph if op in self.integer and isinstance(op.quantization, SameScale)
        ]
        is_entry, (input_type, output_type) = graph in self.entries, self.settings.io_types
        computing = self.integer.difference(movers)
        needed = set(graph.outputs if is_entry and output_type is not DType.FLOAT32 else ())
        for op in reversed(graph):
            if op in computing or (op in self.integer and needed.intersection(op.outputs)):
                needed.update(op.operands)
        available = {v for v in graph.inputs if is_entry and (v in needed or input_type.is_integer)}
        for op in graph:
            operands = [value for value in real_operands(op) if not stored(value)]
            # In a loop, mixing would convert a whole list on every step.
            fed = (any if is_entry else all)(value in available for value in operands)
            if op in self.integer and op not in computing and operands and not fed:
                self.integer.remove(op)
            if op in self.integer:
                available.update(op.outputs)

    def links(self) -> Iterator[list[Value]]:
        """Real values that cross into a subgraph or a variable, in sets that are one tensor.

        They stay in float, which keeps state precise, unless only integers are allowed.
        """
        if not self.settings.integer_only:
            return
        variables: dict[object, list[Value]] = {}
        for op in self.model.ops():
            rows: list[list[Value]] = []
            if isinstance(op, ops.While):
                cond, body = op.subgraphs
                rows = [cond.inputs, body.inputs, body.outputs, op.xs, list(op.outputs)]
            elif isinstance(op, ops.If | ops.StableHloComposite):
                rows = [*(graph.inputs for graph in op.subgraphs), op.xs]
                ends = zip(op.outputs, *(graph.outputs for graph in op.subgraphs), strict=True)
                yield from (list(column) for column in ends if is_real(column[0]))
            elif isinstance(op, ops.ReadVariable | ops.AssignVariable):
                variables.setdefault(variable_of(op), []).extend(
                    real_operands(op) + real_results(op)
                )
            yield from (list(column) for column in zip(*rows, strict=True) if is_real(column[0]))
        yield from filter(None, variables.values())

    def observed(self) -> list[Value]:
        """The values whose ranges calibration has to find, and the outputs."""
        ends = [v for s in self.model.signatures for v in (*s.graph.inputs, *s.graph.outputs)]
        values = [*ends, *(value for link in self.links() for value in link)]
        for op in self.model.ops():
            if op in self.integer:
                values += [*op.operands, *op.outputs]
        return [
            value
            for value in dict.fromkeys(values)
            if is_real(value)
            and not stored(value)
            and value.graph not in self._initializers
            and not isinstance(value.producer, ops.StateTensor)
        ]


def _is_horner_step(op: Op) -> bool:
    """Whether one node, such as an erf, computes (partial + constant) * x again and again."""

    def is_step(user: Op, x: Value) -> bool:
        if not (isinstance(user, ops.Mul) and user.formula is op.formula):
            return False
        partial = (user.x if user.y is x else user.y).producer
        return isinstance(partial, ops.Add) and any(v.constant for v in partial.operands)

    return any(
        is_step(op, x) and sum(is_step(user, x) for user in x.users) >= _FEWEST_HORNER_STEPS
        for x in op.operands
        if op.formula and x.constant is None
    )


def _holds_parameters(op: Op) -> bool:
    return isinstance(op, ops.FakeQuant) or isinstance(op.quantization, Weighted | Recurrent)


def _cell_obstacle(op: Op) -> str:
    if not isinstance(op, ops.SequenceLstm):
        return "it has no integer kernel"
    cell = op.cell
    if any(cell.peepholes) or any(cell.norms) or cell.projection or op.diagonal_recurrent_tensors:
        return "only a plain LSTM is quantized"
    if op.activation is not ops.Activation.TANH:
        return "the integer kernel has only tanh"
    constant = all(v.constant or v in op.states for v in op.operands[1:])
    return "" if constant else "its weights are computed at run time"
