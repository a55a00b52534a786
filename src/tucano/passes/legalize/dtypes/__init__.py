"""Computes in other types what the kernels lack: floats, integers, complex numbers, strings."""
