"""The writers of each output format."""
