"""Models whose layers and weights are in files of their own."""
