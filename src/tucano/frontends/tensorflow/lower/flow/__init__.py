"""Lowerings of branches, loops, tensor lists and tensor arrays."""
