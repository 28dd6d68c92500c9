"""Turns a translation unit into a binary, with no device."""
