"""How much memory a model needs at run time."""
