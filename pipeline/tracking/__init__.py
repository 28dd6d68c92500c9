"""MLflow, all of it. A store is only ever opened in a helper process, never in the caller's: see `helper`."""
