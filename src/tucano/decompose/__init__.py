"""Each op in terms of simpler ones."""
