import numpy as np

from tests.support import assert_close, build_model
from tests.support.export import export_graph_def, run_graph_def
from tucano import ops


def test_the_average_of_a_whole_image_keeps_its_digits():
    image = np.full((1, 128, 128, 2), 0.1, "f4")  # a running sum is off by 1e-4 here
    graph_def = export_graph_def(
        build_model(lambda b, x: b.add(ops.AveragePool2D(x, 128, 128)), image)
    )
    assert_close(next(run_graph_def(graph_def, [[image]], 1)), [image[:, :1, :1]], 2e-5)
