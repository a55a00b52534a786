"""Finds the ports that a user's names mean, and fills in the inputs and outputs left unsaid."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tucano.errors import (
    InvalidModelError,
    UnknownNameError,
    UsageError,
    context,
    listing,
    suggestion,
)
from tucano.formats.tensorflow.graph import Body, Node, Port, parse_port, port_name, prune
from tucano.formats.tensorflow.program import Program, SignatureDef
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.fallback import PIPELINE_ENDS
from tucano.frontends.tensorflow.importer.input_types import check_output, declared_type
from tucano.frontends.tensorflow.importer.signature_order import in_own_order
from tucano.frontends.tensorflow.lower.basics import PLACEHOLDERS
from tucano.ir import Tensor
from tucano.ir.literals import constant_tensor

DEFAULT_KEY = "serving_default"


class Input(NamedTuple):
    key: str
    port: Port
    # As the user gave it.
    shape: Sequence[int] | None = None
    # Whether it is an input even if nothing turns out to use it.
    required: bool = True


class Cut(NamedTuple):
    """What becomes one signature. The inputs of `body` are `inputs`, then `constants`."""

    key: str
    inputs: list[Input]
    constants: dict[Port, Tensor]
    output_keys: list[str]
    body: Body
    # Where the ports are, before any pruning: the top-level graph, unless calls were inlined.
    nodes: Mapping[str, Node]


def resolve_cuts(program: Program, options: ImportOptions) -> list[Cut]:
    with context(file=program.path):
        signatures = _chosen_signatures(program, options)
        keys = {key for s in signatures.values() for key in (*s.inputs, *s.outputs)}
        fed = {port for s in signatures.values() for port in s.inputs.values()}
        known = fed.union(*(s.outputs.values() for s in signatures.values()))
        # The names that mean a node, and not one of a signature's own tensors.
        inner = {
            name
            for names, ports in (
                ([*options.inputs, *options.constants], fed),
                (options.outputs, known),
            )
            for name in names
            if keys.isdisjoint([name, name.removesuffix(":0")]) and parse_port(name) not in ports
        }
        if inner and not options.signatures:
            cuts = [_first_cut(program, options, signatures, inner)]
        else:
            cuts = [_cut(program, options, *item, inner) for item in signatures.items()]
        found = [cut for cut in cuts if cut is not None]
        _check_all_used(options, [signatures[cut.key] for cut in found], inner, keys)
        return found


def _first_cut(
    program: Program,
    options: ImportOptions,
    signatures: Mapping[str, SignatureDef],
    inner: set[str],
) -> Cut | None:
    """Of the first signature that has the nodes, which may lie in a function that it calls."""
    errors = []
    for key, signature in signatures.items():
        try:
            return _cut(program, options, key, signature, inner)
        except UnknownNameError as error:
            errors.append(error)
    raise errors[0]


def _chosen_signatures(program: Program, options: ImportOptions) -> dict[str, SignatureDef]:
    signatures = program.signatures
    if not signatures:
        if program.has_object_graph and not options.outputs:
            remedy = "Save it again with tf.saved_model.save(model, path, signatures=...)."
            cause = f"this SavedModel has no signatures, and {program.untraced}"
            raise InvalidModelError(cause, remedy)
        signatures = {DEFAULT_KEY: SignatureDef({}, {})}
    for key in options.signatures:
        if key not in signatures:
            raise UsageError(f"there is no signature {key!r}", suggestion(key, signatures))
    chosen = {key: signatures[key] for key in options.signatures} or signatures
    for key, signature in chosen.items():
        for name, _ in (*signature.inputs.values(), *signature.outputs.values()):
            if name not in program.nodes:
                cause = f"the signature {key!r} names the node {name!r}, which does not exist"
                raise InvalidModelError(cause, "Export the model again.")
    return {key: in_own_order(program, signature) for key, signature in chosen.items()}


def _by_key(name: str, ports: Mapping[str, Port]) -> tuple[str, Port] | None:
    """One of a signature's tensors, named by its key or by its node."""
    for key in (name, name.removesuffix(":0")):
        if key in ports:
            return key, ports[key]
    return next((item for item in ports.items() if item[1] == parse_port(name)), None)


def _check_all_used(
    options: ImportOptions, signatures: list[SignatureDef], inner: set[str], keys: Iterable[str]
) -> None:
    for side, names in (
        ("output", options.outputs),
        ("input", [*options.inputs, *options.constants]),
    ):
        sides = [s.inputs | s.outputs if side == "output" else s.inputs for s in signatures]
        for name in names:
            if name not in inner and not any(_by_key(name, ports) for ports in sides):
                real = {key: None for ports in sides for key in ports} or sorted(keys)
                raise UsageError(f"{name!r} is not an {side}", suggestion(name, real))


def _cut(
    program: Program, options: ImportOptions, key: str, signature: SignatureDef, inner: set[str]
) -> Cut | None:
    """None if the user wants none of the signature's outputs."""
    nodes: Mapping[str, Node] = program.nodes
    if any(parse_port(name)[0] not in nodes for name in inner):
        from tucano.frontends.tensorflow.importer.inlining import with_calls_inlined

        nodes = with_calls_inlined(nodes, program.library, [*signature.outputs.values()], options)

    def find(name: str, ports: Mapping[str, Port]) -> tuple[str, Port] | None:
        if name not in inner:
            return _by_key(name, ports)
        port = parse_port(name)
        if port[0] not in nodes:
            real = [*signature.inputs, *signature.outputs, *nodes]
            # A layer's name is only a small part of its nodes' names, and so is near none of them.
            scoped = [other for other in real if port[0] in other]
            remedy = (
                f"Names with that in them are {listing(scoped)}."
                if scoped
                else suggestion(port[0], real)
            )
            raise UnknownNameError(f"there is no node {port[0]!r}", remedy)
        check_output(program, nodes[port[0]], port[1])
        return port_name(port), port

    given = [(find(name, signature.inputs), shape) for name, shape in options.inputs.items()]
    bound = [(find(name, signature.inputs), value) for name, value in options.constants.items()]
    inputs = [Input(*found, shape) for found, shape in given if found]
    fed = Counter(found[1] for found, _ in (*given, *bound) if found)
    if twice := next((port for port, count in fed.items() if count > 1), None):
        raise UsageError(f"{port_name(twice)!r} is given twice", "Give each input once.")
    constants: dict[Port, Tensor] = {}
    for (name, port), value in [(found, value) for found, value in bound if found]:
        type = declared_type(program, nodes[port[0]], port[1])
        constants[port] = constant_tensor(name, value, type)

    if options.outputs:
        known = signature.inputs | signature.outputs
        outputs = [found for name in options.outputs if (found := find(name, known))]
        if not outputs:
            return None
    elif program.signatures:
        outputs = list(signature.outputs.items())
    else:
        outputs = _guessed_outputs(program, nodes, inputs)

    # A signature keeps its inputs whether it uses them or not, unless it is cut.
    whole = not (inner or options.outputs)
    for name, port in signature.inputs.items():
        if port not in fed:
            inputs.append(Input(name, port, required=whole))
            fed[port] = 1
    ports = [port for _, port in outputs]
    body = prune(Body(key, nodes, list(fed), ports))
    unfed = _unfed_ports(body, cut_pipelines=not options.target.has_tensorflow_ops)
    inputs += [Input(port_name(port), port, required=False) for port in unfed]
    body = Body(key, body.nodes, [*(entry.port for entry in inputs), *constants], ports)
    return Cut(key, inputs, constants, [name for name, _ in outputs], body, nodes)


def _unfed_ports(body: Body, *, cut_pipelines: bool) -> list[Port]:
    """The placeholders of a pruned body, and what it takes from input pipelines, in order."""
    ports = [(name, 0) for name, node in body.nodes.items() if node.op in PLACEHOLDERS]
    ends = {name for name, node in body.nodes.items() if node.op.startswith(PIPELINE_ENDS)}
    if ends and cut_pipelines:
        used = {*body.outputs, *(port for node in body.nodes.values() for port in node.inputs)}
        ports += sorted(port for port in used.difference(body.inputs) if port[0] in ends)
    return ports


def _guessed_outputs(
    program: Program, nodes: Mapping[str, Node], inputs: list[Input]
) -> list[tuple[str, Port]]:
    from tucano.frontends.tensorflow.importer.default_outputs import likely_outputs

    cuts = [i.port[0] for i in inputs if nodes[i.port[0]].op not in PLACEHOLDERS]
    fed = [given.port[0] for given in inputs] if cuts else []
    if not (ports := likely_outputs(nodes, program.library, fed)):
        raise UsageError("the graph's outputs cannot be guessed", "Name them with --output.")
    return [(port_name(port), port) for port in ports]
