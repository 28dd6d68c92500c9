"""The YAML's keys, types and expressions, and the concrete plan that they become."""
