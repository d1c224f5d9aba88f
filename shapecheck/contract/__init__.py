"""What a model accepts: binding sizes, ranges, pre-flight, sample inputs, and how that differs between two models."""
