"""Turns a configuration into trials."""
