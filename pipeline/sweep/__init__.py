"""Runs trials in supervised processes and keeps the sweep's folder."""
