"""The search for a kernel's best parameters, and its stages."""
