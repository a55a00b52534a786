"""Makes a model of a program's signatures."""

from __future__ import annotations

from tucano.errors import TucanoError, UsageError, context
from tucano.formats.tensorflow.graph import Body, Port, port_name, prune
from tucano.formats.tensorflow.program import Program
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.fallback import PIPELINE_ENDS
from tucano.frontends.tensorflow.hints import ORIGINALS
from tucano.frontends.tensorflow.importer.cuts import Cut, resolve_cuts
from tucano.frontends.tensorflow.importer.idle_state import drop_idle_variables
from tucano.frontends.tensorflow.importer.input_types import (
    allows,
    declared_type,
    given_type,
    recorded_shape,
)
from tucano.frontends.tensorflow.lower.basics import PLACEHOLDERS
from tucano.frontends.tensorflow.lower.registry import as_value
from tucano.frontends.tensorflow.lower.resources import Resources
from tucano.frontends.tensorflow.tracer import TracedFunction, Tracer
from tucano.ir import DType, Graph, Model, Note, Signature, TensorType, Value
from tucano.ir.dims import open_dims
from tucano.ir.semantics import XLA_SEMANTICS
from tucano.ops import AssignVariable, Builder


def import_program(program: Program, options: ImportOptions | None = None) -> Model:
    """The model of a program's signatures, or of the part of it that the options cut out."""
    with context(file=program.path):
        if program.library.functions.pop(ORIGINALS, None):
            from tucano.frontends.tensorflow.hints.originals import restore_originals

            restore_originals(program.library.graph)
        return Importer(program, options or ImportOptions()).run()


def _tracer_class(options: ImportOptions) -> type[Tracer]:
    if not options.composites:
        return Tracer
    from tucano.frontends.tensorflow.composites.expander import Expander

    return Expander


class Importer:
    def __init__(self, program: Program, options: ImportOptions) -> None:
        self.program = program
        self.options = options
        self.resources = Resources(program, self._trace_apart)
        self.tracer = _tracer_class(options)(program.library, options, self.resources)
        self._notes: list[Note] = []

    def run(self) -> Model:
        cuts = resolve_cuts(self.program, self.options)
        if len(cuts) == 1:
            return self._model_of(cuts)
        from tucano.frontends.tensorflow.importer.twins import first_twins

        twins = first_twins(self.program, cuts)
        model = self._model_of([cut for cut in cuts if twins[cut.key] == cut.key])
        model.add_twins(twins)
        return model

    def _model_of(self, cuts: list[Cut]) -> Model:
        entries = [
            (cut, self.input_types(cut), self.tracer.prepare(cut.body, cut.nodes)) for cut in cuts
        ]
        # Variables count as frozen until a write is met. If one was read before that, start again.
        while True:
            self.resources.stale = False
            model = Model()
            model.notes += self._notes
            try:
                for entry in entries:
                    self._add_signature(model, *entry)
            except TucanoError:
                if not self.resources.stale:
                    raise
            if not self.resources.stale:
                break
            for signature in model.signatures:
                signature.graph.release()
        self.tracer.finish(model)
        if "XlaCallModule" in self.program.op_counts:
            model.semantics = XLA_SEMANTICS
            if any(isinstance(op, AssignVariable) for op in model.ops()):
                drop_idle_variables(model)
        for cut, signature in zip(cuts, model.signatures, strict=True):
            self._drop_what_is_unused(model, cut, signature)
        if len(self.resources):
            self.resources.add_initializer(model)
        return model

    def input_types(self, cut: Cut) -> list[TensorType]:
        types = []
        for key, port, shape, _ in cut.inputs:
            type = self._type_at(cut, port, shape_matters=shape is None)
            recorded = recorded_shape(cut.nodes[port[0]], port[1])
            if shape is None:
                type = type.refined(type.with_shape(recorded and open_dims(recorded)))
            else:
                if not allows(type.shape, shape):
                    message = f"{key!r} was saved as {type}; the model may rely on that shape"
                    self._notes.append(Note("warning", message, port[0]))
                if not (allows(type.shape, shape) and allows(recorded, shape)):
                    self.tracer.fallback.sizes_hold = False
                type = given_type(key, type, shape)
            types.append(type)
        return types

    def _type_at(self, cut: Cut, port: Port, *, shape_matters: bool = True) -> TensorType:
        """The type that a port has in the whole graph."""
        node = cut.nodes[port[0]]
        type = declared_type(self.program, node, port[1])
        if node.op.startswith("Placeholder") or not (shape_matters or type.dtype is DType.UNKNOWN):
            return type
        # What is cut off may be anything, and is traced apart from the model's own state.
        separate = Importer(self.program, self.options._replace(found_regions=None))
        try:
            (value,) = separate._trace_apart(Body("", cut.nodes, [], [port]), Graph())
            type = value.type.refreshed()
        except TucanoError:
            pass
        if type.dtype is DType.UNKNOWN:
            type = type.with_dtype(
                self.tracer.fallback.expected_dtypes(cut.body).get(port, type.dtype)
            )
        if type.dtype is DType.UNKNOWN:
            raise UsageError(f"the type of {port_name(port)!r} is unknown", "Cut at another node.")
        return type

    def _trace_apart(self, body: Body, graph: Graph) -> list[Value]:
        """Trace into a graph that is thrown away, with an input for each placeholder."""
        nodes = prune(body).nodes
        unfed = [node for node in nodes.values() if node.op in PLACEHOLDERS]
        ports = [(node.name, 0) for node in unfed]
        function = self.tracer.prepare(Body("", nodes, ports, body.outputs, body.controls))
        with Builder(graph) as b:
            arguments = [graph.add_input(declared_type(self.program, node, 0)) for node in unfed]
            results = [as_value(b, result) for result in function(b, arguments)]
        graph.release()
        return results

    def _add_signature(
        self, model: Model, cut: Cut, types: list[TensorType], function: TracedFunction
    ) -> None:
        graph = Graph(cut.key)
        keys = [given.key for given in cut.inputs]
        model.signatures.append(Signature(cut.key, graph, keys, cut.output_keys))
        with Builder(graph, model.notes) as b:
            arguments = [graph.add_input(type, key) for type, key in zip(types, keys, strict=True)]
            arguments += [b.constant(c, name=port_name(p)) for p, c in cut.constants.items()]
            results = []
            for result, (node, _) in zip(function(b, arguments), cut.body.outputs, strict=True):
                b.origins = (node,)
                with context(node=node):
                    results.append(as_value(b, result))
            graph.set_outputs(results, cut.output_keys)

    def _drop_what_is_unused(self, model: Model, cut: Cut, signature: Signature) -> None:
        graph = signature.graph
        for inner in reversed(list(graph.walk())):
            inner.remove_dead_ops()
        pairs = zip(cut.inputs, graph.inputs, strict=True)
        kept = [(given, value) for given, value in pairs if given.required or value.uses]
        graph.inputs = [value for _, value in kept]
        signature.input_keys[:] = [given.key for given, _ in kept]
        for given, value in kept:
            if given.key in self.options.inputs and not value.uses:
                model.notes.append(Note("warning", f"no output depends on {given.key!r}"))
            elif not given.required and cut.nodes[given.port[0]].op.startswith(PIPELINE_ENDS):
                message = f"the input pipeline is cut off at {given.key!r}"
                model.notes.append(Note("notice", message))
            elif self.options.inputs and not (given.required or self.program.signatures):
                message = f"the outputs also need {given.key!r}, so it is an input too"
                model.notes.append(Note("notice", f"{message}; --const would bind it"))
