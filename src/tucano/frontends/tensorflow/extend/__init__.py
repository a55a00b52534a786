"""The ways in which users extend the converter: OpHints, marked functions and Composites."""
