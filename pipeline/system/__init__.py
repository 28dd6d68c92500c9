"""What the operating system gives: processes, cores, whole files and the cache."""
