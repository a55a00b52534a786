"""GraphDef and SavedModel output: `export` makes nodes of ops, and `write` stores them."""
