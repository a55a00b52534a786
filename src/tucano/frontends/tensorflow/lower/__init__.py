"""What each TensorFlow op becomes in the IR. `registry` loads each module on demand."""
