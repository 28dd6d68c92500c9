"""What people look at: the terminal, the report, comparisons, exports and MLflow."""
