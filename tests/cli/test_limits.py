"""Tiny files that declare huge things, converted under a cap on memory and on processor time."""

import os

import pytest

from tests.support.command import tucano_process

resource = pytest.importorskip("resource")

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
X = """node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 1 } } } } }"""
SIDE = 2**21  # squared, that is 16 TB of float32


def constant(name, dtype, shape, values):
    dims = " ".join(f"dim {{ size: {size} }}" for size in shape)
    return f"""node {{ name: "{name}" op: "Const" attr {{ key: "dtype" value {{ type: {dtype} }} }}
        attr {{ key: "value" value {{
        tensor {{ dtype: {dtype} tensor_shape {{ {dims} }} {values} }} }} }} }}"""


def ints(name, *values):
    return constant(name, "DT_INT32", [len(values)], f"int_val: {list(values)}")


def node(name, op, *inputs):
    return f'node {{ name: "{name}" op: "{op}" input: {list(inputs)} {FLOAT} }}'


ONE, PAIR = (
    constant("c", "DT_FLOAT", s, f"float_val: {v}") for s, v in (([], [1]), ([1, 2], [1, 2]))
)
HUGE = {
    "constant": constant("big", "DT_FLOAT", [SIDE, SIDE], "float_val: [1, 2]"),
    "splat": constant("big", "DT_FLOAT", [SIDE, SIDE], "float_val: 1"),
    "fill": ONE + ints("s", SIDE, SIDE) + node("big", "Fill", "s", "c"),
    "tile": PAIR + ints("s", SIDE, SIDE) + node("big", "Tile", "c", "s"),
    "product": ONE + ints("s", SIDE, SIDE) + node("f", "Fill", "s", "c")
    + node("big", "MatMul", "f", "f"),
    "results": """node { name: "v" op: "Placeholder"
        attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "big" op: "Unpack" input: "v" attr { key: "num" value { i: 2000000000 } } """
    + FLOAT + "}",
}  # fmt: skip


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 24, 1 << 24))


@pytest.mark.parametrize("kind", HUGE)
@pytest.mark.parametrize("target", ["out.tflite", "out"])
def test_a_huge_declaration_is_refused_before_it_is_allocated(tmp_path, kind, target):
    graph = X + HUGE[kind] + node("y", "Pow", "x", "big") + " versions { producer: 100 }"
    (tmp_path / "tiny.pbtxt").write_text(graph)
    done = tucano_process(
        "convert", "tiny.pbtxt", "-o", target, "--output", "y",
        cwd=tmp_path, preexec_fn=capped, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )  # fmt: skip
    assert done.returncode == 1
    assert done.stderr.startswith("tucano: tiny.pbtxt: node ")
    assert "limit" in done.stderr
    assert not (tmp_path / target).exists()
