"""Keeps tensors to the ranks that the kernels and the file format take."""
