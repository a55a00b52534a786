"""The functions behind `tucano.__all__` and the command line."""

# From here, and not from the end of a long chain of imports. Deep in the stack, CPython maps and
# unmaps memory for frames again and again, which makes NumPy take 10 ms longer to load.
import numpy  # noqa: F401
