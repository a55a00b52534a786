"""GraphDefs, SavedModels and checkpoints, and the definitions of TensorFlow's ops."""
