"""TFLITE_METADATA: what the Android and MediaPipe task libraries learn about a model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from tucano.errors import InvalidModelError
from tucano.formats.tflite.packer import Layout, Packer
from tucano.formats.tflite.schema import TASK_METADATA
from tucano.formats.tflite.unpacker import UNKNOWN_FIELDS, Fields, Unpacker
from tucano.ir import Model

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
_AUDIO = Layout("sample_rate:I channels:I")
_BERT = Layout("files")
_REGEX = Layout("delimiter files")
_BOXES = Layout("index kind:b coordinates:b")

# Union tags and enumerations, by their numbers.
_CONTENTS = "", "feature", "image", "bounding boxes", "audio"
_NORMALIZES = 1
_BERT_UNIT, _SENTENCEPIECE_UNIT, _REGEX_UNIT = 4, 5, 6
_TOKENIZERS = {_BERT_UNIT: "bert", _SENTENCEPIECE_UNIT: "sentencepiece", _REGEX_UNIT: "regex"}
_AXIS_LABELS, _VALUE_LABELS, _VOCABULARY = 2, 3, 5
COLOR_SPACE_BY_CHANNELS = {3: 1, 1: 2}
_BOUNDARIES = 1
# The object detectors of the task libraries find their outputs by these names.
DETECTOR_OUTPUTS = "location", "category", "score", "number of detections"
# And their text tasks find BERT's inputs by these.
BERT_INPUTS = "ids", "mask", "segment_ids"


def describe_metadata(model: Model) -> dict[str, Any]:
    """The metadata as plain values, without what is absent. Empty if the model has none."""
    found: dict[str, Any] = {}
    if TASK_METADATA in model.metadata:
        try:
            found = _describe(model.metadata[TASK_METADATA])
        except InvalidModelError:
            found = {"error": f"{TASK_METADATA} is damaged"}
    if model.associated_files:
        found["files"] = {name: len(data) for name, data in model.associated_files.items()}
    return found


def _open(data: bytes) -> tuple[Unpacker, Fields]:
    file = Unpacker(data)
    if data and data[4:8] != _IDENTIFIER:
        raise InvalidModelError(f"{TASK_METADATA} is in an unknown format")
    return file, file.root(_MODEL) if data else {}


def _vocabularies(file: Unpacker, unit: Fields) -> list[str]:
    """The names of a tokenizer's files."""
    layout = {_BERT_UNIT: _BERT, _REGEX_UNIT: _REGEX}.get(unit.get("kind", 0))
    options = file.table(layout, unit.get("options")) if layout else {}
    return [file.text(entry.get("name")) for entry in file.tables(_FILE, options.get("files"))]


def _describe(data: bytes) -> dict[str, Any]:
    file, root = _open(data)

    def texts(table: Fields, *names: str) -> dict[str, Any]:
        return {name: file.text(table[name]) for name in names if name in table}

    def tokenizer(units: int | None) -> dict[str, Any]:
        for unit in file.tables(_UNIT, units):
            if kind := _TOKENIZERS.get(unit.get("kind", 0)):
                names = _vocabularies(file, unit)
                return {"tokenizer": kind} | ({"vocabulary": names[0]} if names else {})
        return {}

    def tensor(table: Fields) -> dict[str, Any]:
        found = texts(table, "name", "description") | tokenizer(table.get("units"))
        content = file.table(_CONTENT, table.get("content"))
        if 0 < (kind := content.get("kind", 0)) < len(_CONTENTS):
            found["content"] = _CONTENTS[kind]
        if found.get("content") == "audio":
            audio = file.table(_AUDIO, content.get("properties"))
            found |= {name: audio.get(name, 0) for name in _AUDIO.slots}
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
        found |= tokenizer(subgraph.get("input_units"))
    return {name: value for name, value in found.items() if value}


class MetadataEditor:
    """Builds new tables in front of the old buffer, whose other tables they go on using."""

    def __init__(self, old: bytes) -> None:
        self._file, root = _open(old)
        self._packer = Packer(old)
        self._old_size = self._packer.size
        self._root = self._adopted(root)
        positions = self._file.positions(root.get("subgraphs"))
        self._other_subgraphs = [self._old_size - position for position in positions[1:]]
        subgraph = self._file.table(_SUBGRAPH, positions[0] if positions else None)
        self._subgraph = self._adopted(subgraph)
        self._inputs, self._outputs = (
            [self._adopted(table) for table in self._file.tables(_TENSOR, subgraph.get(side))]
            for side in ("inputs", "outputs")
        )
        self._label_files: dict[str, int] = {}
        stated = self._file.text(root.get("min_parser_version"))
        self._parser_version = [int(part) for part in re.findall(r"\d{1,9}", stated)] or [1, 0, 0]
        # The files that a new tokenizer names.
        self.vocabularies: list[str] = []

    def declare_inputs(self, inputs: Sequence[tuple[str, int | None]]) -> None:
        """Each is a name and, for an image, its channels. As many old entries stay as they are."""
        if len(self._inputs) != len(inputs):
            self._inputs = [self._tensor(name, channels) for name, channels in inputs]

    def declare_outputs(self, names: Sequence[str]) -> None:
        """As many old entries stay as they are."""
        if len(self._outputs) != len(names):
            self._outputs = [self._tensor(name) for name in names]

    def describe(self, description: str) -> None:
        self._root["description"] = self._packer.text(description)

    def _adopted(self, table: Fields) -> dict[str, int]:
        """The places of an old table's fields, which are all offsets."""
        return {name: self._old_size - at for name, at in table.items() if name != UNKNOWN_FIELDS}

    def _content(self, kind: str, properties: int, **more: int) -> int:
        tag = _CONTENTS.index(kind)
        return self._packer.table(_CONTENT, kind=tag, properties=properties, **more)

    def _tensor(self, name: str, channels: int | None = None) -> dict[str, int]:
        if channels:
            color_space = COLOR_SPACE_BY_CHANNELS[channels]
            content = self._content("image", self._packer.table(_IMAGE, color_space=color_space))
        else:
            content = self._content("feature", self._packer.table(_FEATURE))
        return {"name": self._packer.text(name), "content": content}

    def declare_detections(self, roles: Sequence[str]) -> None:
        """Like `declare_outputs`, for a detector. Each role is one of `DETECTOR_OUTPUTS`."""
        if len(self._outputs) == len(roles):
            return
        packer = self._packer
        tensors = [self._tensor(name) for name in DETECTOR_OUTPUTS]
        last_axis = packer.table(_RANGE, min=2, max=2)
        # The op gives top, left, bottom, right, and the index counts from left, top.
        boxes = packer.table(_BOXES, index=packer.numbers([1, 0, 3, 2], "I"), kind=_BOUNDARIES)
        tensors[0]["content"] = self._content("bounding boxes", boxes, range=last_axis)
        for tensor in tensors[1:3]:
            tensor["content"] = self._content("feature", packer.table(_FEATURE), range=last_axis)
        names = packer.tables([tensor["name"] for tensor in tensors[:3]])
        group = packer.table(_GROUP, name=packer.text("detection_result"), tensor_names=names)
        self._subgraph["output_groups"] = packer.tables([group])
        self._needs_parser(1, 2, 0)
        self._outputs = [tensors[DETECTOR_OUTPUTS.index(role)] for role in roles]

    def declare_audio(self, sample_rate: int) -> None:
        """Say that the one input is a waveform of one channel."""
        audio = self._packer.table(_AUDIO, sample_rate=sample_rate, channels=1)
        self._inputs[0]["content"] = self._content("audio", audio)
        self._needs_parser(1, 3, 0)

    def tokenize_by_regex(self, delimiter: str, file_name: str) -> list[str]:
        """Give the one input a tokenizer. Returns the names of the files that it had before."""
        pattern, files = self._packer.text(delimiter), self._vocabulary(file_name)
        options = self._packer.table(_REGEX, delimiter=pattern, files=files)
        self._needs_parser(1, 2, 1)
        return self._tokenize(self._inputs[0], "units", _REGEX_UNIT, options)

    def tokenize_as_bert(self, roles: Sequence[str], file_name: str) -> list[str]:
        """The same for three inputs together. Each role is one of `BERT_INPUTS`."""
        for tensor, role in zip(self._inputs, roles, strict=True):
            tensor["name"] = self._packer.text(role)
        options = self._packer.table(_BERT, files=self._vocabulary(file_name))
        self._needs_parser(1, 1, 0)
        return self._tokenize(self._subgraph, "input_units", _BERT_UNIT, options)

    def _vocabulary(self, file_name: str) -> int:
        self.vocabularies.append(file_name)
        entry = self._packer.table(_FILE, name=self._packer.text(file_name), kind=_VOCABULARY)
        return self._packer.tables([entry])

    def _tokenize(self, owner: dict[str, int], field: str, kind: int, options: int) -> list[str]:
        unit = self._packer.table(_UNIT, kind=kind, options=options)
        replaced = self._replace(owner, field, _UNIT, list(_TOKENIZERS), unit)
        return [name for old in replaced for name in _vocabularies(self._file, old)]

    def _needs_parser(self, *version: int) -> None:
        self._parser_version = max(self._parser_version, list(version))

    def _replace(
        self, tensor: dict[str, int], field: str, layout: Layout, kinds: Sequence[int], new: int
    ) -> list[Fields]:
        """Put an element first in one of a tensor's vectors. Returns those of `kinds`, which go."""
        old = self._file.positions(self._old_size - tensor[field]) if field in tensor else []
        tables = {position: self._file.table(layout, position) for position in old}
        kept = [self._old_size - at for at, t in tables.items() if t.get("kind") not in kinds]
        tensor[field] = self._packer.tables([new, *kept])
        return [table for table in tables.values() if table.get("kind") in kinds]

    def normalize(self, position: int, means: Sequence[float], stds: Sequence[float]) -> None:
        """Say that an input is to be fed `(x - mean) / std`."""
        packer = self._packer
        options = packer.table(
            _NORMALIZATION, mean=packer.numbers(means, "f"), std=packer.numbers(stds, "f")
        )
        unit = packer.table(_UNIT, kind=_NORMALIZES, options=options)
        self._replace(self._inputs[position], "units", _UNIT, [_NORMALIZES], unit)

    def label(self, position: int, file_name: str, *, by_value: bool) -> list[str]:
        """Name an output's file of labels. Returns the names of the files that it had before.

        The labels are for the indices of the last axis, or with `by_value` for the elements.
        """
        if file_name not in self._label_files:
            kind = _VALUE_LABELS if by_value else _AXIS_LABELS
            entry = self._packer.table(_FILE, name=self._packer.text(file_name), kind=kind)
            self._label_files[file_name] = entry
        kinds, entry = (_AXIS_LABELS, _VALUE_LABELS), self._label_files[file_name]
        replaced = self._replace(self._outputs[position], "files", _FILE, kinds, entry)
        return [self._file.text(old.get("name")) for old in replaced]

    def finish(self) -> bytes:
        """The new entry."""
        packer = self._packer
        for side, tensors in ("inputs", self._inputs), ("outputs", self._outputs):
            self._subgraph[side] = packer.tables([packer.table(_TENSOR, **t) for t in tensors])
        subgraph = packer.table(_SUBGRAPH, **self._subgraph)
        self._root["subgraphs"] = packer.tables([subgraph, *self._other_subgraphs])
        self._root.setdefault("name", packer.text("Model"))
        self._root["min_parser_version"] = packer.text(".".join(map(str, self._parser_version)))
        return bytes(packer.finish(packer.table(_MODEL, **self._root), _IDENTIFIER))
