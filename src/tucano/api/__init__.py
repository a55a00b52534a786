"""The functions behind `tucano.__all__` and the command line."""
