"""What each layer computes, by family. `registry` loads them on demand."""
