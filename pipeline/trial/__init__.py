"""The worker: validate, warm up, time, validate again."""
