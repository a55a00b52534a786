"""How time and memory grow with a graph ten times as large, and a model of 3 GB.

python -m benchmarks.scaling WORK_FOLDER [--part growth|huge] [--nodes N] [--layers N]
"""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from benchmarks import harness
from benchmarks.harness import TUCANO, print_header, print_row
from tests.support import assert_close, random_array
from tests.support.lite import invoke

WIDTH = 8


class Sketch:
    """Writes nodes straight into a GraphDef or a FunctionDef, which is faster than tracing."""

    def __init__(self, nodes, suffixes=None):
        self.nodes, self.suffixes = nodes, suffixes or {}

    def __call__(self, op, *inputs, key="T"):
        node = self.nodes.add(name=f"n{len(self.nodes)}", op=op, input=inputs)
        if key:
            node.attr[key].type = tf.float32.as_datatype_enum
        return node.name + self.suffixes.get(op, "")

    def constant(self, *shape):
        name = self("Const", key="dtype")
        array = random_array(shape, seed=len(self.nodes), low=-0.4, high=0.4)
        self.nodes[-1].attr["value"].tensor.CopyFrom(tf.make_tensor_proto(array))
        return name

    def layer(self, x):
        return self("Tanh", self("MatMul", x, self.constant(WIDTH, WIDTH)))


def chain(graph, add, x, size):
    for _ in range(size // 4):
        x = add("AddV2", x, add("Mul", add.layer(x), add.constant(WIDTH)))
    return x


def wide(graph, add, x, size):
    branches = [add.layer(x) for _ in range(size // 2)]
    total = add("Pack", *branches)
    graph.node[-1].attr["N"].i = len(branches)
    return total


def functions(graph, add, x, size):
    for i in range(size // 3):
        function = graph.library.function.add()
        function.signature.name = f"block{i}"
        function.signature.input_arg.add(name="x", type=tf.float32.as_datatype_enum)
        function.signature.output_arg.add(name="y", type=tf.float32.as_datatype_enum)
        outputs = {"Const": ":output:0", "MatMul": ":product:0", "Tanh": ":y:0"}
        function.ret["y"] = Sketch(function.node_def, outputs).layer("x")
        x = add(f"block{i}", x, key=None)
    return x


def unrolled_rnn(graph, add, x, size):
    """A gated cell, whose weights every step shares."""
    weights = [add.constant(WIDTH, WIDTH) for _ in range(4)]
    h = x
    for _ in range(size // 11):
        gate, candidate = (
            add(function, add("AddV2", add("MatMul", x, w), add("MatMul", h, u)))
            for function, w, u in (("Sigmoid", *weights[:2]), ("Tanh", *weights[2:]))
        )
        h = add("AddV2", h, add("Mul", gate, add("Sub", candidate, h)))
    return h


def growth(work, nodes):
    print_header(
        "graph", f"seconds at {nodes:,} / {10 * nodes:,} nodes", "growth", "peak MB", "growth"
    )
    for build in chain, wide, functions, unrolled_rnn:
        costs = []
        for size in nodes, 10 * nodes:
            graph = tf.compat.v1.GraphDef(versions={"producer": tf.version.GRAPH_DEF_VERSION})
            add = Sketch(graph.node)
            x = add("Placeholder", key="dtype")
            graph.node[0].attr["shape"].shape.CopyFrom(tf.TensorShape([1, WIDTH]).as_proto())
            flags = ["--output", build(graph, add, x, size)]
            (work / "graph.pb").write_bytes(graph.SerializeToString())
            costs.append(
                harness.convert(TUCANO, work / "graph.pb", work / "graph.tflite", flags, 3)
            )
        small, large = costs
        print_row(
            build.__name__.replace("_", " "),
            f"{small.seconds:.2f} / {large.seconds:.1f}",
            f"{large.seconds / small.seconds:.1f}",
            f"{small.megabytes:.0f} / {large.megabytes:.0f}",
            f"{large.megabytes / small.megabytes:.1f}",
        )


def huge(work, layers, width=4096):
    module = tf.Module()
    module.weights = [
        tf.Variable(tf.random.stateless_normal((width, width), (i, 0), stddev=width**-0.5))
        for i in range(layers)
    ]

    @tf.function(input_signature=[tf.TensorSpec((1, width))])
    def serve(x):
        for weights in module.weights:
            x = x + 0.2 * tf.tanh(x @ weights)
        return x

    x = random_array((1, width), low=-1, high=1)
    expected = serve(x).numpy()
    tf.saved_model.save(module, str(work / "huge"), serve)
    print_header(
        f"{layers} tensors of {width**2 * 4 >> 20} MB",
        "seconds",
        "peak MB",
        "GB written",
        "largest error",
    )
    for name, flags, tolerance in (
        ("float", [], 1e-4),
        ("dynamic range", ["--quantize=dynamic"], 0.05),
    ):
        cost = harness.convert(TUCANO, work / "huge", target := work / "huge.tflite", flags)
        (got,) = invoke(Interpreter(model_path=str(target)), [x])
        assert_close([got], [expected], tolerance)
        size, error = target.stat().st_size / 1e9, np.abs(got - expected).max()
        print_row(
            name, f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}", f"{size:.2f}", f"{error:.1g}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="needs 7 GB")
    parser.add_argument("--part", choices=["growth", "huge"])
    parser.add_argument("--nodes", type=int, default=10_000, help="of the smaller graphs")
    parser.add_argument("--layers", type=int, default=48, help="of 64 MB each")
    args = parser.parse_args()
    args.work.mkdir(exist_ok=True)
    if args.part != "huge":
        growth(args.work, args.nodes)
    if args.part != "growth":
        huge(args.work, args.layers)


if __name__ == "__main__":
    main()
