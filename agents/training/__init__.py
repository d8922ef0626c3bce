"""The trainer of every learned agent: recipes, validation, checkpoints and resuming."""
