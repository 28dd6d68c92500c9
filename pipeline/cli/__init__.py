"""The commands. Nothing else sees Hydra."""
