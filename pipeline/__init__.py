"""Sweep, validate, time and track CUDA kernels."""
