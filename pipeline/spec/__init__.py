"""From YAML to a concrete plan, with no side effects."""
