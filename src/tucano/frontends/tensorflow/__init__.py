"""GraphDefs and SavedModels: cut, structured and lowered to the IR."""
