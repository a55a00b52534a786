"""Passes models through .tflite files, which can be edited with the official object API."""

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from tucano.frontends.tflite.reader import read_tflite


def unpacked(data):
    return schema.ModelT.InitFromPackedBuf(bytes(data))


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def read_bytes(data, folder):
    """Each call has a file of its own, as weights are read from it later."""
    path = folder / f"model{len(list(folder.iterdir()))}.tflite"
    path.write_bytes(data)
    return read_tflite(path)
