"""`--keep` for the STABLEHLO_COMPOSITE operators that a .tflite has already."""

from __future__ import annotations

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tflite.custom_options import read_flexbuffer_map
from tucano.frontends.keeping import keep_region, record_region
from tucano.frontends.options import ImportOptions
from tucano.ir import Model
from tucano.ops import Builder, StableHloComposite


def keep_stored_composites(model: Model, options: ImportOptions) -> None:
    """A .tflite's STABLEHLO_COMPOSITE can become a custom op, or a marked function."""
    for graph in reversed(model.graphs()):
        with Builder(graph, model.notes) as b:
            for op in [op for op in graph if isinstance(op, StableHloComposite)]:
                b.move_before(op)
                b.origins = op.origins
                if (
                    options.keep.get(op.composite_name) == "custom"
                    or options.target.has_tensorflow_ops
                ):
                    _keep_again(b, op, options)
                else:
                    record_region(op.composite_name, options)


def _keep_again(b: Builder, op: StableHloComposite, options: ImportOptions) -> None:
    name, graph = op.composite_name, op.decomposition_subgraph
    if name in options.keep and op.is_quantized and options.target.has_tensorflow_ops:
        cause = f"{name!r} is quantized, and TensorFlow has no such tensors"
        raise UnsupportedError(cause, "Leave --keep out.", node=op.label)
    attributes = read_flexbuffer_map(op.composite_attributes) if name in options.keep else {}
    if attributes is None:
        raise InvalidModelError(f"the attributes of {name!r} are damaged")
    results = keep_region(b, name, attributes, op.xs, lambda b, xs: b.inline(graph, xs), options)
    if results is not None:
        for old, new in zip(op.outputs, results, strict=True):
            new.name = old.name
            old.replace_uses(new)
        b.graph.erase(op)
