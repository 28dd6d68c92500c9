"""Twenty kinds of operation as users would write them, each with two right kernels and two wrong ones."""
