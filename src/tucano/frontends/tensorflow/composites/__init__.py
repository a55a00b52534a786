"""Runs the bodies of Composites, which call TensorFlow's ops: in a conversion, or on their own."""
