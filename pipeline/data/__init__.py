"""Inputs, references and error measures."""
