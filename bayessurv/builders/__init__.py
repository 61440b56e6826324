"""The models. Each composes a sample, a hazard and a likelihood."""
