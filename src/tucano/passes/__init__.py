"""What is done to a model between reading and writing it."""
