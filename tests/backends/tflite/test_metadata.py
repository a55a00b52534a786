import struct

import numpy as np
import pytest
from flatbuffers.table import Table

from tests.support import build_model, random_array, to_tflite
from tests.support.files import read_bytes
from tucano import ops
from tucano.backends.tflite.metadata import attach_metadata
from tucano.errors import UsageError
from tucano.formats.tflite.metadata import describe_metadata
from tucano.formats.tflite.schema import TASK_METADATA


def classifier():
    return build_model(lambda b, x: b.mean(x, [1, 2]), np.zeros((1, 4, 4, 3), "f4"))


@pytest.fixture
def labels(tmp_path):
    path = tmp_path / "colours.txt"
    path.write_bytes("\ufeffred \r\n\r\ngreen\r\nblü\r\n  \r\n".encode())
    return path


def follow(data, *slots):
    """The table that a path of field numbers leads to. A pair is a vector and an index in it."""
    table = Table(data, struct.unpack_from("<I", data)[0])
    for step in slots:
        slot, index = step if isinstance(step, tuple) else (step, None)
        offset = table.Offset(4 + 2 * slot)
        at = table.Pos + offset if index is None else table.Vector(offset) + 4 * index
        table = Table(data, table.Indirect(at))
    return table


def byte(table, slot):
    return table.Bytes[table.Pos + table.Offset(4 + 2 * slot)]


def text(table, slot):
    return table.String(table.Pos + table.Offset(4 + 2 * slot))


def test_an_image_classifier_is_described_as_the_task_libraries_expect(labels, tmp_path):
    model = classifier()
    attach_metadata(model, description="Colours", labels=labels, mean=[1, 2, 3], std=127.5)
    model = read_bytes(to_tflite(model), tmp_path)
    assert model.associated_files == {"colours.txt": "red\ngreen\nblü\n".encode()}
    assert describe_metadata(model) == {
        "name": "Model",
        "description": "Colours",
        "inputs": [{"name": "in0", "content": "image", "mean": [1, 2, 3], "std": [127.5] * 3}],
        "outputs": [{"name": "out0", "content": "feature", "labels": "colours.txt"}],
        "files": {"colours.txt": 15},
    }
    # The same by the field numbers of metadata_schema.fbs.
    data, image, scores = model.metadata[TASK_METADATA], [(3, 0), (2, 0)], [(3, 0), (3, 0)]
    assert (data[4:8], text(follow(data), 1), text(follow(data), 7)) == (
        b"M001",
        b"Colours",
        b"1.0.0",
    )
    assert byte(follow(data, *image, 3), 0) == 2
    assert byte(follow(data, *image, 3, 1), 0) == 1
    assert byte(follow(data, *image, (4, 0)), 0) == 1
    options = follow(data, *image, (4, 0), 1)
    assert struct.unpack_from("<3f", data, options.Vector(options.Offset(4))) == (1, 2, 3)
    file = follow(data, *scores, (6, 0))
    assert (text(file, 0), byte(file, 2)) == (b"colours.txt", 2)


def test_what_is_not_given_again_is_kept(labels):
    model = classifier()
    attach_metadata(model, description="Colours", labels=labels, mean=1, std=2)
    attach_metadata(model, labels=labels.rename(labels.with_name("new.txt")))
    attach_metadata(model, mean=5)
    found = describe_metadata(model)
    assert (found["description"], list(found["files"])) == ("Colours", ["new.txt"])
    assert (found["inputs"][0]["mean"], found["outputs"][0]["labels"]) == ([5], "new.txt")


def test_a_detectors_labels_name_the_values_of_its_classes(labels):
    def function(b, boxes, scores):
        anchors = b.constant(random_array((5, 4)))
        return b.add_all(ops.DetectionPostProcess(boxes, scores, anchors, 2, 1, 3, *[0.5] * 6))

    model = build_model(function, random_array((1, 5, 4)), random_array((1, 5, 3)))
    attach_metadata(model, labels=labels)
    boxes, classes, *_ = describe_metadata(model)["outputs"]
    assert boxes == {"name": "location", "content": "bounding boxes"}
    assert classes == {"name": "category", "content": "feature", "labels": "colours.txt"}
    assert byte(follow(model.metadata[TASK_METADATA], (3, 0), (3, 1), (6, 0)), 2) == 3


def test_values_that_do_not_fit_are_refused(labels):
    labels.write_text("one\ntwo\n")
    for arguments, message in [
        ({"labels": labels}, "2 labels, but the outputs are 'float32.1,3.'"),
        ({"labels": labels.with_name("absent")}, "cannot be read"),
        ({"mean": [1, 2]}, "do not fit"),
        ({"std": 0}, "not zero"),
    ]:
        with pytest.raises(UsageError, match=message):
            attach_metadata(classifier(), **arguments)


def test_no_metadata_and_damaged_metadata():
    model = classifier()
    assert describe_metadata(model) == {}
    model.metadata[TASK_METADATA] = b"\xff\0\0\0M001"
    assert describe_metadata(model) == {"error": "TFLITE_METADATA is damaged"}
