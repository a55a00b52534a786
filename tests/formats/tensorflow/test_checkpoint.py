from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support import random_array
from tests.support.sources import check_session, imported, session, v1
from tucano.errors import InvalidModelError
from tucano.formats.tensorflow.checkpoint import Checkpoint
from tucano.formats.tensorflow.sstable import _decompress

ARRAYS = {
    "floats": random_array((70, 3)),
    "half": random_array((3,), "float16"),
    "scalar": np.int64(-7),
    "flags": random_array((5,), "bool"),
    "empty": np.zeros((0, 2), "float32"),
    "words": np.array([b"one", b"", b"x" * 300], object),
}


def write(prefix, arrays, specs=None):
    names = list(arrays) if specs is None else ["v"] * len(specs)
    tensors = [tf.constant(array) for array in arrays.values()]
    specs = specs or [""] * len(names)
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=specs, tensors=tensors
    )
    return prefix


def flip(path, position):
    data = bytearray(Path(path).read_bytes())
    data[position] ^= 1
    Path(path).write_bytes(data)


@pytest.fixture
def sharded(tmp_path):
    parts = [write(tmp_path / name, {name: array}) for name, array in ARRAYS.items()]
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=list(map(str, parts)),
        destination_prefix=str(tmp_path / "all"),
        delete_old_dirs=False,
    )
    return tmp_path / "all"


def test_every_kind_of_tensor_from_shards(sharded):
    for name, array in ARRAYS.items():
        tensor = Checkpoint(sharded).tensor(name.encode())
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


def test_an_index_of_many_blocks(tmp_path):
    arrays = {f"{i:04}/{'long' * 100}": np.int32(i) for i in range(1000)}
    checkpoint = Checkpoint(write(tmp_path / "c", arrays))
    assert [checkpoint.tensor(name.encode()).numpy() for name in arrays] == list(range(1000))


@pytest.mark.parametrize("read", [lambda t: t.numpy(), lambda t: list(t.chunks())])
@pytest.mark.parametrize("name", ["floats", "words"])
def test_a_failed_checksum_names_the_variable(tmp_path, name, read):
    prefix = write(tmp_path / "c", {name: ARRAYS[name]})
    flip(f"{prefix}.data-00000-of-00001", 50)
    with pytest.raises(InvalidModelError, match=f"checksum of variable '{name}'"):
        read(Checkpoint(prefix).tensor(name.encode()))


def test_missing_and_damaged_files(sharded):
    with pytest.raises(InvalidModelError, match="lacks the variable 'other'"):
        Checkpoint(sharded).tensor(b"other")
    shard = Path(f"{sharded}.data-00000-of-00006")
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(InvalidModelError, match="ends before the variable 'floats'"):
        Checkpoint(sharded).tensor(b"floats")
    shard.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InvalidModelError, match="Git LFS"):
        Checkpoint(sharded).tensor(b"floats")
    shard.unlink()
    with pytest.raises(InvalidModelError, match="00000-of-00006: this shard"):
        Checkpoint(sharded).tensor(b"floats")
    flip(f"{sharded}.index", 20)
    with pytest.raises(InvalidModelError, match="index is cut short or damaged"):
        Checkpoint(sharded).tensor(b"half")


def test_any_part_of_a_partitioned_variable(tmp_path):
    whole, cuts = random_array((9000, 2)), [(0, 63), (63, 64), (127, 8100), (8227, 773)]
    parts = {start: whole[start : start + length] for start, length in cuts}
    specs = [f"9000 2 {start},{length}:-" for start, length in cuts]
    checkpoint = Checkpoint(write(tmp_path / "c", parts, specs))
    for spec, part in {
        b"": whole,
        b"9000 2 63,64:-": whole[63:127],
        b"9000 2 60,8200:1,1": whole[60:8260, 1:],
    }.items():
        np.testing.assert_array_equal(checkpoint.tensor(b"v", spec).numpy(), part)


def test_parts_that_leave_a_gap_allocate_nothing(tmp_path):
    prefix = write(tmp_path / "c", {0: np.ones((1, 1), "float32")}, ["2000000 2000000 0,1:0,1"])
    with pytest.raises(InvalidModelError, match="do not fit together"):
        Checkpoint(prefix).tensor(b"v")


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_graph_with_a_partitioned_variable(tmp_path, use_resource):
    with session() as opened:
        partitioner = v1.fixed_size_partitioner(3)
        weights = v1.get_variable("w", [7, 2], partitioner=partitioner, use_resource=use_resource)
        tf.matmul(v1.placeholder(tf.float32, [1, 7], "x"), weights, name="y")
        opened.run(v1.global_variables_initializer())
        v1.train.Saver(sharded=True).save(opened, str(tmp_path / "c"))
        check_session(opened, imported(tmp_path / "c.meta"), {"x": random_array((1, 7))})


def test_snappy_blocks():
    long_literal = bytes([60 << 2, 69]) + bytes(range(70))
    near_copy, far_copy = bytes([1 | 3 << 2, 2]), bytes([2 | 2 << 2, 77, 0])
    expected = bytes([*range(70), 68, 69, 68, 69, 68, 69, 68, 0, 1, 2])
    assert _decompress(bytes([80]) + long_literal + near_copy + far_copy) == expected
