"""The functions and constants that a Lambda may use. Each module has `NAMES`, by their paths.

A function takes the `Call`, and then the arguments under the library's own names.
"""
