"""Whether a new model accepts every request that an old one did, with the same output types."""
