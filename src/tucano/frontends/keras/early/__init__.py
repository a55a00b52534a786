"""What Keras 1 and the first releases of Keras 2 wrote, in the terms of the later ones."""
