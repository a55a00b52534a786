"""What each source format means, in the ops of the IR."""
