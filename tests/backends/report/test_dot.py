import json
import shutil
import subprocess

import pytest

from tests.support import build_model, networks, random_array
from tucano import ops
from tucano.backends.report.dot import format_dot
from tucano.ir import DType, Quantization

NAME = 'a"] x [label="<b>\\N&lt;'


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_types_clusters_and_names_as_text():
    def function(b, x):
        y = networks.named(b, NAME, ops.Tanh(x))
        y = b.while_loop(lambda y: b.sum(y) < 9, lambda y: [y + 1], [y])[0]
        return b.add(ops.Quantize(y), y.type.with_dtype(DType.INT8, Quantization(0.5, -3)))

    text = format_dot(build_model(function, random_array((2, 3)), open_axes=[0]))
    drawn = json.loads(
        subprocess.run(
            ["dot", "-Tjson"], input=text, text=True, capture_output=True, check=True
        ).stdout
    )
    items = [*drawn["objects"], *drawn["edges"]]
    texts = {
        step["text"].strip() for item in items for step in item.get("_ldraw_", []) if "text" in step
    }
    assert {NAME, "WHILE", "float32[?,3]", "int8[?,3] 0.5*(q+3)", "subgraph 2 body"} <= texts
    assert sum(item["name"].startswith("cluster") for item in drawn["objects"]) == 3
