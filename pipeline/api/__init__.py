"""The functions that `import pipeline` offers."""
