"""TFLITE_METADATA: what the Android and MediaPipe task libraries learn about a model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tucano.errors import InvalidModelError, UsageError, listing
from tucano.formats.tflite.packer import Layout, Packer
from tucano.formats.tflite.unpacker import UNKNOWN_FIELDS, Fields, Unpacker
from tucano.ir import Graph, Model, Note, Value
from tucano.ops import DetectionPostProcess

ENTRY = "TFLITE_METADATA"
_IDENTIFIER = b"M001"

_MODEL = Layout("name description version subgraphs author license files min_parser_version")
_SUBGRAPH = Layout(
    "name description inputs outputs files input_units output_units input_groups output_groups"
    " custom"
)
_TENSOR = Layout("name description dimension_names content units stats files")
_CONTENT = Layout("kind:B properties range")
_RANGE = Layout("min:i max:i")
_UNIT = Layout("kind:B options")
_NORMALIZATION = Layout("mean std")
_FILE = Layout("name description kind:b locale version")
_GROUP = Layout("name tensor_names")
_FEATURE = Layout("")
_IMAGE = Layout("color_space:b default_size")
_BOXES = Layout("index kind:b coordinates:b")

# Union tags and enumerations, by their numbers.
_CONTENTS = "", "feature", "image", "bounding boxes", "audio"
_NORMALIZES = 1
_AXIS_LABELS, _VALUE_LABELS = 2, 3
_COLOR_SPACE_BY_CHANNELS: dict[Any, int] = {3: 1, 1: 2}
_BOUNDARIES = 1
# The object detectors of the task libraries find their outputs by these names.
_DETECTOR_OUTPUTS = "location", "category", "score", "number of detections"


class Normalization(NamedTuple):
    """A model is to be fed `(x - mean) / std`. Each list has one number, or one for a channel."""

    means: list[float]
    stds: list[float]


def describe_metadata(model: Model) -> dict[str, Any]:
    """The metadata as plain values, without what is absent. Empty if the model has none."""
    found: dict[str, Any] = {}
    if ENTRY in model.metadata:
        try:
            found = _describe(model)
        except InvalidModelError:
            found = {"error": f"{ENTRY} is damaged"}
    if model.associated_files:
        found["files"] = {name: len(data) for name, data in model.associated_files.items()}
    return found


def _open(model: Model) -> tuple[Unpacker, Fields]:
    file = Unpacker(data := model.metadata.get(ENTRY, b""))
    if data and data[4:8] != _IDENTIFIER:
        raise InvalidModelError(f"{ENTRY} is in an unknown format")
    return file, file.root(_MODEL) if data else {}


def _describe(model: Model) -> dict[str, Any]:
    file, root = _open(model)

    def texts(table: Fields, *names: str) -> dict[str, Any]:
        return {name: file.text(table[name]) for name in names if name in table}

    def tensor(table: Fields) -> dict[str, Any]:
        found = texts(table, "name", "description")
        if 0 < (kind := file.table(_CONTENT, table.get("content")).get("kind", 0)) < len(_CONTENTS):
            found["content"] = _CONTENTS[kind]
        for unit in file.tables(_UNIT, table.get("units")):
            if unit.get("kind") == _NORMALIZES:
                options = file.table(_NORMALIZATION, unit.get("options"))
                for name in "mean", "std":
                    found[name] = [float(str(v)) for v in file.array(options.get(name), "<f4")]
        for entry in file.tables(_FILE, table.get("files")):
            if entry.get("kind") in (_AXIS_LABELS, _VALUE_LABELS):
                found.setdefault("labels", file.text(entry.get("name")))
        return found

    found = texts(root, "name", "description", "version", "author", "license")
    for subgraph in file.tables(_SUBGRAPH, root.get("subgraphs"))[:1]:
        for side in "inputs", "outputs":
            found[side] = [tensor(table) for table in file.tables(_TENSOR, subgraph.get(side))]
    return {name: value for name, value in found.items() if value}


def attach_metadata(
    model: Model,
    *,
    description: str | None = None,
    labels: Path | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
) -> None:
    """Set what is given, and keep the rest of any metadata that the model has.

    An app is to feed the model `(x - mean) / std`, with one number or one for each channel.
    """
    editor = _Editor(model)
    if description is not None:
        editor.root["description"] = editor.packer.text(description)
    if mean is not None or std is not None:
        for position, normalization in _asked_normalizations(model, mean, std).items():
            editor.normalize(position, normalization)
    elif ENTRY not in model.metadata and any(
        _color_space(value) and value.dtype.is_float for value in model.main.inputs
    ):
        message = "the task libraries refuse a float image without --input-mean and --input-std"
        model.notes.append(Note("warning", message))
    if labels is not None:
        editor.label(labels)
    model.metadata[ENTRY] = editor.finish()


def normalizations(
    model: Model, mean: float | Sequence[float] | None, std: float | Sequence[float] | None
) -> dict[int, Normalization]:
    """By the input's position, what the metadata says once this mean and std are attached."""
    inputs = describe_metadata(model).get("inputs", [])
    found = {
        position: Normalization(tensor["mean"], tensor["std"])
        for position, tensor in enumerate(inputs if len(inputs) == len(model.main.inputs) else ())
        if len(tensor.get("mean", ())) == len(tensor.get("std", ())) > 0
    }
    if mean is None and std is None:
        return found
    return found | _asked_normalizations(model, mean, std)


def _asked_normalizations(
    model: Model, mean: float | Sequence[float] | None, std: float | Sequence[float] | None
) -> dict[int, Normalization]:
    means = np.ravel(0.0 if mean is None else mean).tolist()
    stds = np.ravel(1.0 if std is None else std).tolist()
    # The libraries want as many of the one as of the other.
    count = max(len(means), len(stds))
    means, stds = (values * count if len(values) == 1 else values for values in (means, stds))
    if not all(math.isfinite(v) and abs(v) < 1e38 for v in means + stds) or 0 in stds:
        raise UsageError("the input's mean and std must be finite, and the std not zero")
    inputs = model.main.inputs
    chosen = [i for i, value in enumerate(inputs) if is_image(value) or len(inputs) == 1]
    if not chosen:
        names = listing(value.name for value in inputs)
        raise UsageError(f"none of the inputs {names} is an image that could be normalized")
    for i in chosen:
        if len(means) != len(stds) or count not in (1, *(inputs[i].type.shape or ())[-1:]):
            cause = f"{len(means)} means and {len(stds)} stds do not fit {inputs[i].type}"
            raise UsageError(cause, "Give one number, or one for each channel.")
    return dict.fromkeys(chosen, Normalization(means, stds))


def is_image(value: Value) -> bool:
    """Whether it has rank 4, and one or three channels."""
    return _color_space(value) is not None


def _color_space(value: Value) -> int | None:
    shape = value.type.shape or ()
    return _COLOR_SPACE_BY_CHANNELS.get(shape[3]) if len(shape) == 4 else None


def _detector_roles(graph: Graph) -> list[int] | None:
    """For each output, which result of the detection op it is."""
    op = graph.outputs[0].producer if graph.outputs else None
    if not isinstance(op, DetectionPostProcess) or set(graph.outputs) != set(op.outputs):
        return None
    return [op.outputs.index(value) for value in graph.outputs]


class _Editor:
    """Builds new tables in front of the old buffer, whose other tables they go on using."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._file, root = _open(model)
        self.packer = Packer(model.metadata.get(ENTRY, b""))
        self._old_size = self.packer.size
        self.root = self._adopted(root)
        positions = self._file.positions(root.get("subgraphs"))
        self._other_subgraphs = [self._old_size - position for position in positions[1:]]
        subgraph = self._file.table(_SUBGRAPH, positions[0] if positions else None)
        self._subgraph = self._adopted(subgraph)
        self._roles = _detector_roles(model.main)
        self._inputs, self._outputs = (
            [self._adopted(table) for table in self._file.tables(_TENSOR, subgraph.get(side))]
            for side in ("inputs", "outputs")
        )
        if len(self._inputs) != len(model.main.inputs):
            keys = zip(model.signatures[0].input_keys, model.main.inputs, strict=True)
            self._inputs = [self._tensor(key, _color_space(value)) for key, value in keys]
        if len(self._outputs) != len(model.main.outputs):
            self._outputs = self._new_outputs()

    def _adopted(self, table: Fields) -> dict[str, int]:
        """The places of an old table's fields, which are all offsets."""
        return {name: self._old_size - at for name, at in table.items() if name != UNKNOWN_FIELDS}

    def _content(self, kind: str, properties: int, **more: int) -> int:
        tag = _CONTENTS.index(kind)
        return self.packer.table(_CONTENT, kind=tag, properties=properties, **more)

    def _tensor(self, name: str, color_space: int | None = None) -> dict[str, int]:
        if color_space:
            content = self._content("image", self.packer.table(_IMAGE, color_space=color_space))
        else:
            content = self._content("feature", self.packer.table(_FEATURE))
        return {"name": self.packer.text(name), "content": content}

    def _new_outputs(self) -> list[dict[str, int]]:
        packer = self.packer
        if self._roles is None:
            return [self._tensor(key) for key in self._model.signatures[0].output_keys]
        tensors = [self._tensor(name) for name in _DETECTOR_OUTPUTS]
        last_axis = packer.table(_RANGE, min=2, max=2)
        # The op gives top, left, bottom, right, and the index counts from left, top.
        boxes = packer.table(_BOXES, index=packer.numbers([1, 0, 3, 2], "I"), kind=_BOUNDARIES)
        tensors[0]["content"] = self._content("bounding boxes", boxes, range=last_axis)
        for tensor in tensors[1:3]:
            tensor["content"] = self._content("feature", packer.table(_FEATURE), range=last_axis)
        names = packer.tables([tensor["name"] for tensor in tensors[:3]])
        group = packer.table(_GROUP, name=packer.text("detection_result"), tensor_names=names)
        self._subgraph["output_groups"] = packer.tables([group])
        self.root.setdefault("min_parser_version", packer.text("1.2.0"))
        return [tensors[role] for role in self._roles]

    def _replace(
        self, tensor: dict[str, int], field: str, layout: Layout, kinds: Sequence[int], new: int
    ) -> list[Fields]:
        """Put an element first in one of a tensor's vectors. Returns those of `kinds`, which go."""
        old = self._file.positions(self._old_size - tensor[field]) if field in tensor else []
        tables = {position: self._file.table(layout, position) for position in old}
        kept = [self._old_size - at for at, t in tables.items() if t.get("kind") not in kinds]
        tensor[field] = self.packer.tables([new, *kept])
        return [table for table in tables.values() if table.get("kind") in kinds]

    def normalize(self, position: int, normalization: Normalization) -> None:
        packer, (means, stds) = self.packer, normalization
        options = packer.table(
            _NORMALIZATION, mean=packer.numbers(means, "f"), std=packer.numbers(stds, "f")
        )
        unit = packer.table(_UNIT, kind=_NORMALIZES, options=options)
        self._replace(self._inputs[position], "units", _UNIT, [_NORMALIZES], unit)

    def label(self, path: Path) -> None:
        try:
            text = path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise UsageError(f"the labels cannot be read: {error}", file=path) from error
        lines = [line.strip() for line in text.rstrip().split("\n")]
        # A blank line stands for a class without a name, unless that makes too many.
        classes = {(value.type.shape or (0,))[-1] for value in self._model.main.outputs}
        if self._roles is None and len(lines) not in classes:
            lines = [line for line in lines if line]
        kind = _AXIS_LABELS if self._roles is None else _VALUE_LABELS
        entry = self.packer.table(_FILE, name=self.packer.text(path.name), kind=kind)
        for i in self._labelled_outputs(len(lines), path):
            kinds = _AXIS_LABELS, _VALUE_LABELS
            for old in self._replace(self._outputs[i], "files", _FILE, kinds, entry):
                if len(self._outputs) == 1:  # else another output may still use the file
                    self._model.associated_files.pop(self._file.text(old.get("name")), None)
        self._model.associated_files[path.name] = "".join(f"{line}\n" for line in lines).encode()

    def _labelled_outputs(self, count: int, path: Path) -> list[int]:
        if self._roles is not None:
            return [self._roles.index(_DETECTOR_OUTPUTS.index("category"))]
        outputs = self._model.main.outputs
        if found := [i for i, v in enumerate(outputs) if (v.type.shape or ())[-1:] == (count,)]:
            return found
        shapes = listing(str(value.type.with_dtype(value.dtype)) for value in outputs)
        cause = f"there are {count} labels, but the outputs are {shapes}"
        raise UsageError(cause, "Give one line for each class, the background too.", file=path)

    def finish(self) -> bytes:
        packer = self.packer
        for side, tensors in ("inputs", self._inputs), ("outputs", self._outputs):
            self._subgraph[side] = packer.tables([packer.table(_TENSOR, **t) for t in tensors])
        subgraph = packer.table(_SUBGRAPH, **self._subgraph)
        self.root["subgraphs"] = packer.tables([subgraph, *self._other_subgraphs])
        self.root.setdefault("name", packer.text("Model"))
        self.root.setdefault("min_parser_version", packer.text("1.0.0"))
        return bytes(packer.finish(packer.table(_MODEL, **self.root), _IDENTIFIER))
