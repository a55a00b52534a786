"""Bytes, messages and op definitions of the file formats. Nothing here converts a model."""
