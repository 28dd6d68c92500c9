"""Runs a trial under NVIDIA's tools, and reads what they found."""
