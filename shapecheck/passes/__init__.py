"""From a typed model to a typed model."""
