"""Records, a sweep's folder, ranking and comparison."""
