"""The FlatBuffers of a .tflite: its schema, options, stored constants and metadata."""
