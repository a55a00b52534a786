import textwrap

import numpy as np

from tests.support.models import evaluate
from tucano import convert
from tucano.formats.tensorflow.attributes import set_attributes
from tucano.formats.tensorflow.schema.graph_pb2 import GraphDef
from tucano.frontends.options import ImportOptions
from tucano.frontends.tensorflow.composites.expander import expand
from tucano.ir import ArrayTensor, DType, Graph, Model, Signature, TensorType
from tucano.ops import Builder

HEADER = "from tucano import Composite, raw_ops\n"
# The specs of an op with one input and one output of the same type.
UNARY = {"inputs": ["x: T"], "derived_attrs": ["T: type"], "outputs": ["y: T"]}


def write_ops(folder, text, name="ops.py"):
    path = folder / name
    path.write_text(HEADER + textwrap.dedent(text))
    return path


def marked_place(path):
    """`file:line:` of the line that ends in `# here`."""
    lines = path.read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith("# here")]
    return f"{path}:{number}:"


def graph_def(inputs, *nodes, constants=None):
    """The bytes of a graph. `inputs` maps names to arrays; a node is (name, op, inputs, attrs)."""
    graph = GraphDef()
    graph.versions.producer = 1000
    rows = [
        (name, "Placeholder", [], {"dtype": DType.of(x.dtype), "shape": x.shape})
        for name, x in inputs.items()
    ]
    rows += [
        (name, "Const", [], {"dtype": DType.of(x.dtype), "value": ArrayTensor(x)})
        for name, x in (constants or {}).items()
    ]
    for name, op, sources, attributes in (*rows, *nodes):
        set_attributes(graph.node.add(name=name, op=op, input=sources).attr, attributes, op)
    return graph.SerializeToString()


def one_node(op, *arrays, **attributes):
    inputs = {f"x{i}": x for i, x in enumerate(arrays)}
    return graph_def(inputs, ("y", op, list(inputs), attributes))


def converted(composite, *arrays, **attributes):
    """The .tflite of a graph with one node."""
    return convert(one_node(composite.op_name, *arrays, **attributes), composites=composite).data


def expansion(composite, *arrays, strict=True, others=(), **attributes):
    """The model that a Composite expands to, with nothing optimized."""
    graph, model = Graph("main"), Model()
    with Builder(graph, model.notes) as b:
        inputs = [graph.add_input(TensorType(DType.of(x.dtype), x.shape)) for x in arrays]
        options = ImportOptions(composites=list(others))
        graph.set_outputs(expand(b, composite, inputs, attributes, options, strict=strict))
    graph.remove_dead_ops()
    keys = [
        [f"{side}{i}" for i in range(len(xs))] for side, xs in enumerate((inputs, graph.outputs))
    ]
    model.signatures.append(Signature("main", graph, *keys))
    return model


def expanded_values(composite, *arrays, **attributes):
    arrays = [np.asarray(x) for x in arrays]
    return evaluate(expansion(composite, *arrays, **attributes), arrays)
