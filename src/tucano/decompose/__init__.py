"""Each op in terms of simpler ones, once. Nothing here knows a target."""
