"""Sound files of other tools: compiled for an NPU, compressed for Micro, or loosely typed."""

import gzip
import json
import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tucano
from tests.support import assert_close, build_model, random_array, run_tflite, to_tflite
from tests.support.files import packed, unpacked
from tests.support.runtimes import run_in_micro
from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tflite.packer import Layout, Packer
from tucano.ir import DType, Quantization, TensorType

X = random_array((2, 3))
RNG = np.random.default_rng(0)


def add_buffer(stored, data):
    stored.buffers.append(buffer := schema.BufferT())
    buffer.data = np.frombuffer(data, "u1")
    return len(stored.buffers) - 1


def add_entry(stored, name, data):
    stored.metadata.append(entry := schema.MetadataT())
    entry.name, entry.buffer = name, add_buffer(stored, data)


def array_bytes(path):
    return bytes.fromhex("".join(re.findall(r"0x(\w\w),", path.read_text())))


def compiled(code="ethos-u", variable=False):
    """As Vela writes it: commands, a scratch tensor without data, and a plan by tensor numbers."""

    def function(b, x):
        commands, room = b.constant(np.arange(32, dtype="u1")), b.constant(np.ones(64, "u1"))
        return b.add_all(ops.CustomOp([commands, room, room, x], (x.type, x.type), code))[0]

    stored = unpacked(to_tflite(build_model(function, X)))
    (graph,) = stored.subgraphs
    graph.tensors[graph.operators[0].inputs[1]].buffer = 0
    graph.tensors[graph.operators[0].outputs[1]].isVariable = variable
    add_entry(stored, "OfflineMemoryAllocation", np.int32([0, 1, 5, 0, -1, 0, 32, 64]).tobytes())
    return packed(stored)


@pytest.mark.parametrize("data", [compiled(), compiled(variable=True), compiled("Mine")], ids=len)
@pytest.mark.parametrize("runtime", [None, "micro"])
def test_a_compiled_model_is_inspected_and_copied_whole(data, runtime, tmp_path):
    info = tucano.inspect(data, html=tmp_path / "page.html")
    assert sum(info.operators.values()) == 1
    assert info.runtime is None and list(info.needs) == ["a custom kernel"]
    assert info.signatures[0].outputs[0].shape == [2, 3]
    tucano.convert(data, tmp_path / "model.cc", target_runtime=runtime)
    assert array_bytes(tmp_path / "model.cc") == data
    assert tucano.convert(data, target_runtime=runtime).data == data


def test_a_compiled_model_is_copied_out_of_an_archive():
    assert tucano.convert(gzip.compress(compiled())).data == compiled()


def test_the_resolver_of_a_compiled_model_has_the_npu():
    assert "AddEthosU()" in tucano.convert(compiled(), target_runtime="micro").notices[-1]


@pytest.mark.parametrize(
    "options",
    [{"quantize": "float16"}, {"description": "x"}, {"target_runtime": "2.3"}, {"to": "graphdef"}],
)
def test_a_compiled_model_cannot_be_changed(options):
    with pytest.raises(UnsupportedError, match="compiled for an Ethos-U"):
        tucano.convert(compiled(), **options)


def test_a_memory_plan_stays_for_micro_and_is_dropped_by_a_rewrite(tmp_path):
    stored = unpacked(to_tflite(build_model(lambda b, x: x + X, X)))
    add_entry(stored, "OfflineMemoryAllocation", np.int32([0, 1, 3, 0, -1, 32]).tobytes())
    data = packed(stored)
    assert tucano.convert(data, target_runtime="micro").data == data
    rewritten = tucano.convert(data)
    assert "memory plan is dropped" in rewritten.warnings[0]
    assert b"OfflineMemoryAllocation" not in rewritten.data


def pack_bits(indices, bits):
    fields = np.unpackbits(indices.astype("u1").reshape(-1, 1), axis=1)[:, 8 - bits :]
    return np.packbits(fields)


def tabled(dtype, bits, axis):
    """Weights of [4, 6], their type, their packed indices and their tables."""
    count, length = 1 if axis is None else (4, 6)[axis], min(1 << bits, 20)
    tables = RNG.integers(-100, 100, (count, length)).astype(dtype.numpy)
    indices = RNG.integers(0, length, (4, 6))
    weights = tables[0 if axis is None else np.indices((4, 6))[axis], indices]
    scales = Quantization(np.arange(1, count + 1) / 8, 0, axis or 0) if dtype.is_integer else None
    return weights, TensorType(dtype, (4, 6), scales), pack_bits(indices, bits), tables


def decoding(type, encoded, header, values):
    def function(b, x):
        ancillary = np.frombuffer(bytes(header).ljust(16, b"\0") + values.tobytes(), "u1")
        operands = [b.constant(encoded), b.constant(ancillary)]
        return [b.add(ops.CustomOp(operands, (type,), "TFLM_DECODE")), -x]

    return to_tflite(build_model(function, X))


FORMS = [(DType.INT8, 3, 0), (DType.INT8, 4, 1), (DType.INT16, 7, None), (DType.FLOAT32, 1, None)]


@pytest.mark.parametrize(("dtype", "bits", "axis"), FORMS)
def test_tables_are_read_as_micro_reads_them(dtype, bits, axis, tmp_path):
    weights, type, indices, tables = tabled(dtype, bits, axis)
    parameters = (15 if axis is None else axis) << 4 | bits
    data = decoding(type, indices, [0, 1, 0, 0, 1, parameters, tables.shape[1]], tables)
    assert "TFLM_DECODE" in tucano.inspect(data).operators
    plain = tucano.convert(data)
    assert "decompressed" in plain.warnings[0]
    assert_close(run_tflite(plain.data, [X])[:1], [weights], 0)
    assert_close(list(tucano.run(data, [X]).values())[:1], [weights], 0)
    tucano.convert(data, tmp_path / "model.cc")
    assert array_bytes(tmp_path / "model.cc") == data
    assert_close(run_in_micro(data, [X], 1), [weights], 0)


def test_pruned_weights_are_read_as_micro_reads_them():
    mask, values = RNG.random((4, 6)) < 0.5, np.arange(1, 25, dtype="i1")
    type = TensorType(DType.INT8, (4, 6), Quantization([1, 2, 3, 4], [-1, -2, -3, -4]))
    data = decoding(type, np.packbits(mask), [2, 1, 0, 0, 1], values)
    assert_close(list(tucano.run(data, [X]).values())[:1], run_in_micro(data, [X], 1), 0)


def test_another_compression_is_only_copied():
    data = decoding(TensorType(DType.INT8, (4, 6)), np.zeros(8, "u1"), [1, 1, 0, 0, 1], X)
    assert tucano.convert(data).data == data
    with pytest.raises(UnsupportedError, match="compressed for Micro"):
        tucano.convert(data, to="graphdef")


def test_an_index_beyond_its_table_is_damage():
    type, tables = TensorType(DType.FLOAT32, (8,)), np.float32([1, 2])
    with pytest.raises(InvalidModelError, match="outside its table"):
        tucano.convert(decoding(type, np.uint8([255, 0]), [0, 1, 0, 0, 1, 0xF2, 2], tables))


@pytest.mark.parametrize(("dtype", "bits", "axis"), FORMS)
def test_tables_that_the_metadata_lists(dtype, bits, axis):
    weights, type, indices, tables = tabled(dtype, bits, axis)
    model = build_model(lambda b, x: [b.constant(weights, quantization=type.quantization), -x], X)
    stored = unpacked(to_tflite(model))
    index = int(stored.subgraphs[0].outputs[0])
    stored.subgraphs[0].tensors[index].buffer = add_buffer(stored, indices.tobytes())
    packer, values = Packer(), add_buffer(stored, tables.tobytes())
    entry = packer.table(Layout("tensor:i values:I bits:B"), tensor=index, values=values, bits=bits)
    graph = packer.table(Layout("tensors"), tensors=packer.tables([entry]))
    root = packer.table(Layout("version:I subgraphs"), subgraphs=packer.tables([graph]))
    add_entry(stored, "COMPRESSION_METADATA", bytes(packer.finish(root, b"\0\0\0\0")))
    assert_close(run_tflite(tucano.convert(packed(stored)).data, [X])[:1], [weights], 0)


@pytest.mark.parametrize("dtype", [DType.UINT8, DType.INT8])
def test_a_result_has_the_type_that_its_kernel_gives_it(dtype):
    def function(b, x):
        twice = b.add(ops.Add(x, x), x.type.with_dtype(dtype, Quantization(0.02, 3)))
        return b.add(ops.Add(twice, x), x.type.with_dtype(dtype, Quantization(0.03, 1)))

    model = build_model(function, TensorType(dtype, (2, 3), Quantization(0.01)))
    stored = unpacked(to_tflite(model))
    (graph,) = stored.subgraphs
    graph.tensors[graph.operators[0].outputs[0]].type = schema.TensorType.FLOAT32
    data, x = packed(stored), RNG.integers(0, 100, (2, 3)).astype(dtype.numpy)
    assert_close(run_tflite(tucano.convert(data).data, [x]), run_tflite(data, [x]), 0)


def test_an_input_that_is_marked_as_a_variable_is_an_input():
    stored = unpacked(to_tflite(build_model(lambda b, x: x * X, X)))
    stored.subgraphs[0].tensors[0].isVariable = True
    assert_close(run_tflite(tucano.convert(packed(stored)).data, [X]), [X * X])


def test_weights_that_look_like_the_end_of_an_archive():
    weights = np.frombuffer(b"PK\x05\x06".ljust(24, b"\1"), "i4").reshape(2, 3)
    data = to_tflite(build_model(lambda b, x: x + weights, weights))
    assert_close(run_tflite(tucano.convert(data).data, [weights]), [2 * weights], 0)


def release_on(page):
    return json.loads(re.search(r'"runtime":(\{.*?\})', page.read_text())[1])["release"]


@pytest.mark.parametrize("runtime", [None, "2.3", "micro"])
def test_the_stamp_the_summary_and_the_page_name_one_release(runtime, tmp_path):
    source, page = to_tflite(build_model(lambda b, x: b.add(ops.Gelu(x)), X)), tmp_path / "p.html"
    conversion = tucano.convert(source, report=page, target_runtime=runtime)
    stored = unpacked(conversion.data)
    (entry,) = [entry for entry in stored.metadata if entry.name == b"min_runtime_version"]
    stamp = bytes(stored.buffers[entry.buffer].data).rstrip(b"\0").decode()
    assert stamp == conversion.result.runtime == release_on(page)
    assert stamp == tucano.inspect(conversion.data).runtime


def test_the_page_names_no_release_where_none_runs_the_file(tmp_path):
    page, plain = tmp_path / "page.html", to_tflite(build_model(lambda b, x: b.tanh(x), X))
    assert tucano.inspect(compiled(), html=page).runtime is release_on(page) is None
    for source, format in (compiled(), "tflite"), (plain, "graphdef"), (plain, "dot"):
        result = tucano.convert(source, to=format, report=page).result
        assert result.runtime is release_on(page) is None
