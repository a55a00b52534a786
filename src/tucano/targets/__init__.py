"""What each runtime lacks, miscomputes and prefers."""
