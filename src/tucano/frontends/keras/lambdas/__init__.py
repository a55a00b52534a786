"""Reads the function of a `Lambda` layer as data. No code object is made, and nothing is run."""
