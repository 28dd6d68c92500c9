"""MLflow, all of it."""
