"""MetaGraphs, alone or in a SavedModel: tags, signatures, savers, init ops and assets."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

from tucano.errors import InvalidModelError, UsageError, listing
from tucano.formats.tensorflow.graph import Port, parse_port
from tucano.formats.tensorflow.library import Library
from tucano.formats.tensorflow.program import Program, SignatureDef
from tucano.formats.tensorflow.schema.saved_model_pb2 import (
    AssetFileDef,
    MetaGraphDef,
    SavedModel,
    TensorInfo,
)
from tucano.formats.wire import COPY_AGAIN

_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")


def read_saved_model(model: SavedModel, file: Path, tags: Sequence[str] | None) -> Program:
    meta_graph = _choose(model.meta_graphs, tags)
    program = Program("SavedModel", _library(meta_graph, file), file.parent)
    program.checkpoint = file.parent.absolute() / "variables" / "variables"
    _completed(program, meta_graph)
    if program.has_object_graph and not program.signatures:
        from tucano.formats.tensorflow.traced_calls import add_traced_calls

        add_traced_calls(program, meta_graph)
    return program


def read_meta_graph(meta_graph: MetaGraphDef, file: Path) -> Program:
    program = Program("MetaGraph", _library(meta_graph, file), file)
    program.checkpoint = _checkpoint_beside(file.absolute())
    return _completed(program, meta_graph)


def _library(meta_graph: MetaGraphDef, file: Path) -> Library:
    op_defs = meta_graph.meta_info_def.stripped_op_list.op
    return Library(meta_graph.graph_def, file.absolute(), op_defs)


def _choose(meta_graphs: Sequence[MetaGraphDef], tags: Sequence[str] | None) -> MetaGraphDef:
    if not meta_graphs:
        raise InvalidModelError("this SavedModel holds no graph", COPY_AGAIN)
    if not tags and len(meta_graphs) == 1:
        return meta_graphs[0]
    wanted = set(tags or ["serve"])
    # A Hub module's graph for inference has no tags.
    for accepted in [wanted] if tags else [wanted, set()]:
        for meta_graph in meta_graphs:
            if set(meta_graph.meta_info_def.tags) == accepted:
                return meta_graph
    real = listing(",".join(sorted(meta_graph.meta_info_def.tags)) for meta_graph in meta_graphs)
    cause = f"no graph has the tags {','.join(sorted(wanted))!r}"
    raise UsageError(cause, f"The sets of tags are {real}.")


def _checkpoint_beside(file: Path) -> Path:
    """The checkpoint of the same name, or else the latest one of the same training run."""
    prefix, state = file.with_suffix(""), file.with_name("checkpoint")
    if Path(f"{prefix}.index").exists() or prefix.exists() or not state.is_file():
        return prefix
    run = re.escape(re.sub(r"-\d+$", "", prefix.name))
    pattern = rf'^model_checkpoint_path: "(?:.*[/\\])?({run}-\d+)"'
    latest = re.search(pattern, state.read_text("utf-8", "replace"), re.MULTILINE)
    return file.with_name(latest[1]) if latest else prefix


def _completed(program: Program, meta_graph: MetaGraphDef) -> Program:
    program.meta_graph = meta_graph
    program.tags = list(meta_graph.meta_info_def.tags)
    signatures = meta_graph.signature_def
    for key in sorted(
        signatures, key=lambda key: (key != "serving_default", key != "default", key)
    ):
        if not key.startswith("__saved_model_"):
            sides = (
                signature_ports(signatures[key].inputs),
                signature_ports(signatures[key].outputs),
            )
            program.signatures[key] = SignatureDef(*sides)
    program.restore_op = parse_port(meta_graph.saver_def.restore_op_name)[0]
    program.init_ops = [parse_port(name)[0] for name in _init_ops(meta_graph)]
    program.assets = {parse_port(a.tensor_info.name)[0]: a.filename for a in _assets(meta_graph)}
    return program


def signature_ports(infos: Mapping[str, TensorInfo]) -> dict[str, Port]:
    """One side of a signature, in the natural order of its keys."""
    keys = sorted(infos, key=lambda key: (re.sub(r"\d+", lambda n: n[0].zfill(12), key), key))
    return {name: port for key in keys for name, port in _components(key, infos[key])}


def _components(key: str, info: TensorInfo) -> Iterator[tuple[str, Port]]:
    """A sparse or ragged tensor is the dense tensors that it is made of."""
    if info.HasField("coo_sparse"):
        for part in ("indices", "values", "dense_shape"):
            yield f"{key}/{part}", parse_port(getattr(info.coo_sparse, f"{part}_tensor_name"))
    elif info.HasField("composite_tensor"):
        for index, component in enumerate(info.composite_tensor.components):
            yield from _components(f"{key}/{index}", component)
    else:
        yield key, parse_port(info.name)


def _init_ops(meta_graph: MetaGraphDef) -> Sequence[str]:
    if _INIT_SIGNATURE in meta_graph.signature_def:
        return [info.name for info in meta_graph.signature_def[_INIT_SIGNATURE].outputs.values()]
    for key in _INIT_COLLECTIONS:
        if key in meta_graph.collection_def:
            return meta_graph.collection_def[key].node_list.value
    return ()


def _assets(meta_graph: MetaGraphDef) -> Sequence[AssetFileDef]:
    if meta_graph.asset_file_def or "saved_model_assets" not in meta_graph.collection_def:
        return meta_graph.asset_file_def
    packed = meta_graph.collection_def["saved_model_assets"].any_list.value
    try:
        return [AssetFileDef.FromString(entry.value) for entry in packed]
    except DecodeError as error:
        raise InvalidModelError("the list of assets is damaged", COPY_AGAIN) from error
